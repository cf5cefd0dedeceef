use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::limits::{MAX_BLOCK, MAX_DELAY};
use crate::reporter::Reporter;
use crate::window::Window;
use crate::wire::{Packet, widen};

/// For this long after the present stream was last heard, packets of the one before are only stragglers.
const STRAGGLERS: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Output {
    /// For the application: whole, in order, and once.
    Datagram(Vec<u8>),
    /// To go back to the sender.
    Feedback(Vec<u8>),
}

/// Of packets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct ReceiverCounts {
    pub received: u64,
    pub recovered: u64,
    pub lost: u64,
    /// Duplicates, and those that came too late.
    pub surplus: u64,
    pub malformed: u64,
}

struct Stream {
    id: u32,
    previous_id: Option<u32>,
    heard: Instant,
    window: Window,
    reporter: Reporter,
}

/// The far end of one [`crate::Sender`] at a time.
#[derive(Default)]
pub struct Receiver {
    stream: Option<Stream>,
    ready: VecDeque<Vec<u8>>,
    counts: ReceiverCounts,
}

impl Receiver {
    /// Returns whether the packet is the sender's, and so whether feedback should go to where it came from.
    pub fn receive(&mut self, packet: &[u8], now: Instant) -> bool {
        let Some((id, packet @ (Packet::Source { sequence: number, .. } | Packet::Parity { first: number, .. }))) =
            Packet::read(packet)
        else {
            self.counts.malformed += 1;
            return false;
        };
        let stream = match &mut self.stream {
            Some(stream) if stream.id == id => stream,
            Some(stream) if stream.previous_id == Some(id) && now < stream.heard + STRAGGLERS => {
                self.counts.surplus += 1;
                return false;
            }
            other => {
                let previous_id = other.take().map(|mut ended| {
                    ended.window.flush(&mut self.ready, &mut self.counts);
                    ended.id
                });
                // Near its start, what came before the first packet may yet be recovered.
                let start = if (number as usize) < MAX_BLOCK { 0 } else { number.into() };
                let window = Window::new(start, now);
                let reporter = Reporter::new(start, now);
                other.insert(Stream { id, previous_id, heard: now, window, reporter })
            }
        };
        stream.heard = now;
        let number = widen(number, stream.window.next);
        stream.window.make_room(number, &mut self.ready, &mut self.counts);
        match packet {
            Packet::Source { max_delay_ms, piece, .. } => {
                stream.reporter.arrived(number, piece.sent_at, now);
                stream.window.max_delay = Duration::from_millis(max_delay_ms.into()).min(*MAX_DELAY.end());
                stream.window.add_source(number, piece, now, &mut self.counts);
            }
            Packet::Parity { sources, parities, index, shard, .. } => {
                stream.window.add_parity((number, sources, parities), (index, shard), &mut self.counts);
            }
            Packet::Feedback(_) => unreachable!("it was refused above"),
        }
        true
    }

    pub fn poll(&mut self, now: Instant) -> Option<Output> {
        let stream = self.stream.as_mut()?;
        stream.window.release(now, &mut self.ready, &mut self.counts);
        let feedback = || Some(Output::Feedback(Packet::Feedback(stream.reporter.poll(now)?).write(stream.id)));
        self.ready.pop_front().map(Output::Datagram).or_else(feedback)
    }

    /// When to call [`Self::poll`] if nothing arrives.
    pub fn deadline(&self) -> Option<Instant> {
        let stream = self.stream.as_ref()?;
        stream.window.deadline().into_iter().chain(stream.reporter.deadline()).min()
    }

    pub fn counts(&self) -> ReceiverCounts {
        self.counts
    }

    /// Source and parity packets in memory.
    pub fn held(&self) -> usize {
        self.stream.as_ref().map_or(0, |stream| stream.window.held())
    }
}
