//! Builds the receiver's feedback: which source packets arrived, and how long they were queued.

use std::time::{Duration, Instant};

use crate::wire::{Feedback, REPORTED, widen};

const REPORT_EVERY: Duration = Duration::from_millis(15);
/// After this long without a packet the stream is taken to have stopped, and reports stop too.
const SILENCE: Duration = Duration::from_secs(2);
/// As in CoDel, a queue counts only if it delays every packet for two spans of this length. The burst of packets from
/// one video frame does not last that long.
const QUEUE_SPAN: Duration = Duration::from_millis(100);
/// A loss between two packets that were both queued this long counts as an overflow, even if the queue soon drains.
const OVERFLOW_MICROSECONDS: i64 = 30_000;
/// A packet is overdue once it is this much later than expected.
const JITTER_MICROSECONDS: i64 = 5000;
/// Two clocks may drift apart by one part in this many. The quickest transit time is forgotten at that rate.
const DRIFT: i64 = 10_000;

pub struct Reporter {
    began: Instant,
    /// One past the highest sequence number seen.
    next: i64,
    arrived: [u8; REPORTED / 8],
    /// The shortest time from sending to arrival so far, in microseconds. It includes the offset between the sender's
    /// clock and `slow_clock`.
    quickest_transit: Option<i64>,
    latest_queueing: i64,
    /// The least queueing delay in the current span, and in each of the two before it.
    span_minimums: [i64; 3],
    span_ends: Instant,
    /// The latest overflow is reported until this time.
    overflow_ends: Instant,
    /// The queueing delay at the latest overflow.
    overflow_queueing: i64,
    last_heard: Instant,
    /// When the next report is due.
    due: Instant,
    /// The number of packets that have arrived since the last report.
    unreported: usize,
}

impl Reporter {
    pub fn new(next: i64, now: Instant) -> Self {
        Self {
            began: now,
            next,
            arrived: [u8::MAX; REPORTED / 8],
            quickest_transit: None,
            latest_queueing: 0,
            span_minimums: [0; 3],
            span_ends: now,
            overflow_ends: now,
            overflow_queueing: 0,
            last_heard: now,
            due: now,
            unreported: 0,
        }
    }

    /// Returns our clock in microseconds, slowed by the most that it can drift. Drift then never looks like a queue.
    fn slow_clock(&self, now: Instant) -> i64 {
        let clock = (now - self.began).as_micros() as i64;
        clock - clock / DRIFT
    }

    fn mark(&mut self, sequence: i64, arrived: bool) {
        let bit = sequence.rem_euclid(REPORTED as i64) as usize;
        self.arrived[bit / 8] = self.arrived[bit / 8] & !(1 << (bit % 8)) | u8::from(arrived) << (bit % 8);
    }

    pub fn arrived(&mut self, sequence: i64, sent_at: u32, now: Instant) {
        for skipped in self.next.max(sequence - REPORTED as i64)..sequence {
            self.mark(skipped, false);
        }
        let follows_gap = sequence > self.next;
        self.next = self.next.max(sequence + 1);
        if self.next - sequence <= REPORTED as i64 {
            self.mark(sequence, true);
        }

        let clock = self.slow_clock(now);
        let transit = clock - widen(sent_at, clock - self.quickest_transit.unwrap_or(0));
        let quickest_transit = self.quickest_transit.map_or(transit, |quickest_transit| quickest_transit.min(transit));
        let around_gap = self.latest_queueing.min(transit - quickest_transit);
        if follows_gap && around_gap >= OVERFLOW_MICROSECONDS {
            self.overflow_ends = now + QUEUE_SPAN;
            self.overflow_queueing = around_gap;
            self.due = now;
        }
        self.quickest_transit = Some(quickest_transit);
        self.latest_queueing = transit - quickest_transit;
        if now >= self.span_ends {
            self.span_minimums = [i64::MAX, self.span_minimums[0], self.span_minimums[1]];
            self.span_ends = now + QUEUE_SPAN;
        }
        self.span_minimums[0] = self.span_minimums[0].min(self.latest_queueing);

        self.last_heard = now;
        self.unreported += 1;
        // A fast stream is reported on early, so that each packet appears in several reports.
        if self.unreported >= REPORTED / 4 {
            self.due = now;
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        (self.quickest_transit.is_some() && self.due < self.last_heard + SILENCE).then_some(self.due)
    }

    pub fn poll(&mut self, now: Instant) -> Option<Feedback> {
        if now < self.deadline()? {
            return None;
        }
        self.due = now + REPORT_EVERY;
        self.unreported = 0;
        let settled_at = self.slow_clock(now) - self.quickest_transit? - self.latest_queueing - JITTER_MICROSECONDS;
        let overflow_queueing = if now < self.overflow_ends { self.overflow_queueing } else { 0 };
        let standing_queueing = self.span_minimums.into_iter().min()?;
        let queueing_ms = (standing_queueing.max(overflow_queueing) / 1000).try_into().unwrap_or(u16::MAX);
        Some(Feedback { next: self.next as u32, settled_at: settled_at as u32, queueing_ms, arrived: self.arrived })
    }
}
