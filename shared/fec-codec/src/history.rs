//! The sender's record of which source packets were lost.

use std::collections::VecDeque;
use std::time::Duration;

use crate::limits::HISTORY;
use crate::wire::{Feedback, REPORTED, widen};

/// The packet rate is averaged over this many of the latest packets.
const RATE_PACKETS: usize = 256;

struct Sent {
    /// When it was sent, in microseconds on the sender's clock.
    at: i64,
    lost: bool,
}

#[derive(Default)]
pub struct History {
    sent: VecDeque<Sent>,
    /// The sequence number of the next packet.
    pub next: i64,
    /// The receiver has reported on every packet before this sequence number.
    reported: i64,
    /// The packets from `reported` up to this sequence number are overdue, and count as lost.
    settled: i64,
}

impl History {
    fn oldest(&self) -> i64 {
        self.next - self.sent.len() as i64
    }

    pub fn add(&mut self, at: i64) {
        if self.sent.len() == 2 * HISTORY {
            self.sent.pop_front();
        }
        self.sent.push_back(Sent { at, lost: false });
        self.next += 1;
    }

    /// Applies the receiver's feedback. Returns false, and changes nothing, if later feedback has overtaken it or if it
    /// reports on packets that were never sent.
    pub fn learn(&mut self, feedback: &Feedback, clock: i64) -> bool {
        let next = widen(feedback.next, self.next);
        let settled_at = widen(feedback.settled_at, clock);
        if !(self.reported..=self.next).contains(&next) {
            return false;
        }
        self.reported = next;
        self.settled = next;
        let oldest = self.oldest();
        let start = self.oldest().max(next - REPORTED as i64);
        for (sequence, packet) in (start..).zip(self.sent.range_mut((start - oldest) as usize..)) {
            let bit = sequence as usize % REPORTED;
            if sequence < next {
                packet.lost = feedback.arrived[bit / 8] >> (bit % 8) & 1 == 0;
            } else if packet.at <= settled_at {
                // The packet is overdue. During a burst of loss, no later packet arrives to reveal the gap.
                packet.lost = true;
                self.settled = sequence + 1;
            } else {
                break;
            }
        }
        true
    }

    /// Returns whether each packet was lost, oldest first. Packets whose fate is still unknown are left out.
    pub fn losses(&self) -> impl DoubleEndedIterator<Item = bool> + Clone {
        let known = (self.settled - self.oldest()).max(0) as usize;
        self.sent.range(known.saturating_sub(HISTORY)..known).map(|packet| packet.lost)
    }

    /// Returns the number of packets whose fate is still unknown.
    pub fn unsettled(&self) -> usize {
        (self.next - self.settled) as usize
    }

    pub fn mean_interval(&self) -> Option<Duration> {
        let intervals = self.sent.len().checked_sub(1)?.min(RATE_PACKETS);
        let span = self.sent.back()?.at - self.sent[self.sent.len() - 1 - intervals].at;
        Duration::from_micros(span.max(1) as u64).checked_div(intervals as u32)
    }
}
