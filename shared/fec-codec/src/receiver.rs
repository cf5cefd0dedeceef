//! The receiving end: it turns packets back into datagrams, and produces feedback for the sender.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::limits::{MAX_BLOCK, MAX_DELAY};
use crate::reporter::Reporter;
use crate::window::{Block, Window};
use crate::wire::{Packet, widen};

/// Packets of the previous stream are dropped as stragglers, unless the current stream has been silent this long.
const STRAGGLER_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Output {
    /// A datagram for the application. Datagrams come whole, in order and once.
    Datagram(Vec<u8>),
    /// A packet to send back to the sender.
    Feedback(Vec<u8>),
}

/// Counts of packets since the receiver was created.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct ReceiverCounts {
    pub received: u64,
    pub recovered: u64,
    pub lost: u64,
    /// Duplicates, and packets that came too late.
    pub surplus: u64,
    pub malformed: u64,
}

struct Stream {
    id: u32,
    previous_id: Option<u32>,
    last_heard: Instant,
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
    /// Takes a packet from the network. Returns true if it came from the current sender, in which case feedback should
    /// go to its source address.
    pub fn receive(&mut self, packet: &[u8], now: Instant) -> bool {
        let Some((id, packet @ (Packet::Source { sequence: number, .. } | Packet::Parity { first: number, .. }))) =
            Packet::read(packet)
        else {
            self.counts.malformed += 1;
            return false;
        };
        let stream = match &mut self.stream {
            Some(stream) if stream.id == id => stream,
            Some(stream) if stream.previous_id == Some(id) && now < stream.last_heard + STRAGGLER_PERIOD => {
                self.counts.surplus += 1;
                return false;
            }
            other => {
                let mut previous_id = None;
                if let Some(mut ended) = other.take() {
                    ended.window.flush(&mut self.ready, &mut self.counts);
                    previous_id = Some(ended.id);
                }
                // If the stream has only just begun, parity may still recover the packets before this one.
                let start = if (number as usize) < MAX_BLOCK { 0 } else { number.into() };
                let window = Window::new(start, now);
                let reporter = Reporter::new(start, now);
                other.insert(Stream { id, previous_id, last_heard: now, window, reporter })
            }
        };
        stream.last_heard = now;
        let number = widen(number, stream.window.next);
        stream.window.make_room(number, &mut self.ready, &mut self.counts);
        match packet {
            Packet::Source { max_delay_ms, piece, .. } => {
                stream.reporter.arrived(number, piece.sent_at, now);
                stream.window.max_delay = Duration::from_millis(max_delay_ms.into()).min(*MAX_DELAY.end());
                stream.window.add_source(number, piece, now, &mut self.counts);
            }
            Packet::Parity { sources, parities, index, shard, .. } => {
                let block = Block { first: number, sources, parities };
                stream.window.add_parity(block, (index, shard), &mut self.counts);
            }
            Packet::Feedback(_) => unreachable!("it was refused above"),
        }
        true
    }

    /// Returns the next datagram or feedback packet that is ready.
    pub fn poll(&mut self, now: Instant) -> Option<Output> {
        let stream = self.stream.as_mut()?;
        stream.window.release(now, &mut self.ready, &mut self.counts);
        if let Some(datagram) = self.ready.pop_front() {
            return Some(Output::Datagram(datagram));
        }
        let feedback = stream.reporter.poll(now)?;
        Some(Output::Feedback(Packet::Feedback(feedback).write(stream.id)))
    }

    /// Returns when to call [`Self::poll`] again if nothing arrives.
    pub fn deadline(&self) -> Option<Instant> {
        let stream = self.stream.as_ref()?;
        stream.window.deadline().into_iter().chain(stream.reporter.deadline()).min()
    }

    pub fn counts(&self) -> ReceiverCounts {
        self.counts
    }

    /// Returns the number of source and parity packets in memory.
    pub fn held(&self) -> usize {
        self.stream.as_ref().map_or(0, |stream| stream.window.held())
    }
}
