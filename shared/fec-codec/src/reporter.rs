use std::time::{Duration, Instant};

use crate::wire::{Feedback, REPORTED, widen};

const REPORT_EVERY: Duration = Duration::from_millis(15);
/// After this long without a packet the stream is taken to have stopped, and reports stop too.
const SILENCE: Duration = Duration::from_secs(2);
/// A queue stands if no packet gets through quickly in two such spans, as in CoDel. One frame's burst does not.
const QUEUE_SPAN: Duration = Duration::from_millis(100);
/// A gap between two packets that both waited this long is a queue that overflowed, even if it drains in between.
const OVERFLOW_MICROSECONDS: i64 = 30_000;
const JITTER_MICROSECONDS: i64 = 5000;
/// The quickest transit is forgotten at the rate at which two clocks can drift apart, one part in this many.
const DRIFT: i64 = 10_000;

/// What a receiver tells the sender: which source packets came, and whether they were queued.
pub struct Reporter {
    began: Instant,
    next: i64,
    arrived: [u8; REPORTED / 8],
    /// The least of our clock less the sender's, in microseconds, with the drift allowed so far taken off.
    quickest: Option<i64>,
    latest_queueing: i64,
    /// The least queueing in the running span, and in the two before it.
    spans: [i64; 3],
    span_ends: Instant,
    /// Until when to report the latest overflow, and how long the queue then was.
    overflow: (Instant, i64),
    heard: Instant,
    due: Instant,
    unreported: usize,
}

impl Reporter {
    pub fn new(next: i64, now: Instant) -> Self {
        let arrived = [u8::MAX; REPORTED / 8];
        let spans = [0; 3];
        let began = now;
        let span_ends = now;
        let heard = now;
        let due = now;
        Self {
            began,
            next,
            arrived,
            quickest: None,
            latest_queueing: 0,
            spans,
            span_ends,
            overflow: (now, 0),
            heard,
            due,
            unreported: 0,
        }
    }

    fn slow_clock(&self, now: Instant) -> i64 {
        let clock = (now - self.began).as_micros() as i64;
        clock - clock / DRIFT
    }

    fn mark(&mut self, sequence: i64, arrived: bool) {
        let bit = sequence.rem_euclid(REPORTED as i64) as usize;
        self.arrived[bit / 8] = self.arrived[bit / 8] & !(1 << (bit % 8)) | u8::from(arrived) << (bit % 8);
    }

    pub fn arrived(&mut self, sequence: i64, sent_at: u32, now: Instant) {
        (self.next.max(sequence - REPORTED as i64)..sequence).for_each(|skipped| self.mark(skipped, false));
        let follows_gap = sequence > self.next;
        self.next = self.next.max(sequence + 1);
        if self.next - sequence <= REPORTED as i64 {
            self.mark(sequence, true);
        }

        let clock = self.slow_clock(now);
        let transit = clock - widen(sent_at, clock - self.quickest.unwrap_or(0));
        let quickest = self.quickest.map_or(transit, |quickest| quickest.min(transit));
        let around_gap = self.latest_queueing.min(transit - quickest);
        if follows_gap && around_gap >= OVERFLOW_MICROSECONDS {
            self.overflow = (now + QUEUE_SPAN, around_gap);
            self.due = now;
        }
        self.quickest = Some(quickest);
        self.latest_queueing = transit - quickest;
        if now >= self.span_ends {
            self.spans = [i64::MAX, self.spans[0], self.spans[1]];
            self.span_ends = now + QUEUE_SPAN;
        }
        self.spans[0] = self.spans[0].min(self.latest_queueing);

        self.heard = now;
        self.unreported += 1;
        if self.unreported >= REPORTED / 4 {
            self.due = now;
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        (self.quickest.is_some() && self.due < self.heard + SILENCE).then_some(self.due)
    }

    pub fn poll(&mut self, now: Instant) -> Option<Feedback> {
        self.deadline().filter(|due| *due <= now)?;
        self.due = now + REPORT_EVERY;
        self.unreported = 0;
        let settled_at = self.slow_clock(now) - self.quickest? - self.latest_queueing - JITTER_MICROSECONDS;
        let overflowed = if now < self.overflow.0 { self.overflow.1 } else { 0 };
        let queueing_ms = (self.spans.into_iter().min()?.max(overflowed) / 1000).try_into().unwrap_or(u16::MAX);
        Some(Feedback { next: self.next as u32, settled_at: settled_at as u32, queueing_ms, arrived: self.arrived })
    }
}
