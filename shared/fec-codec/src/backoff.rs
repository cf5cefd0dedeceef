//! Pauses parity while the path is congested.

use std::time::{Duration, Instant};

/// A queueing delay this long means congestion. It is more than a healthy link's jitter, and less than a full router
/// queue.
const STANDING_QUEUE_MS: u16 = 15;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// After a pause, parity ramps back up over this many times the pause's length.
const RAMP_UP_PAUSES: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const PAUSE_GROWTH: u32 = 4;

/// Stops parity while packets wait in a queue or overflow it. On such a path each parity packet would push out a source
/// packet.
#[derive(Default)]
pub struct Backoff {
    pause: Duration,
    /// When the latest pause ends, or ended.
    until: Option<Instant>,
    /// The number of parity packets that may be sent while parity ramps back up.
    allowance: f32,
}

impl Backoff {
    /// Starts or extends a pause if the receiver reports a queue. The pause grows if the queue returns soon after the
    /// last pause ended.
    pub fn observe(&mut self, queueing_ms: u16, now: Instant) {
        if queueing_ms < STANDING_QUEUE_MS {
            return;
        }
        self.pause = match self.until {
            Some(until) if now < until => self.pause,
            Some(until) if now < until + LONGEST_PAUSE => (self.pause * PAUSE_GROWTH).min(LONGEST_PAUSE),
            _ => SHORTEST_PAUSE,
        };
        self.until = Some(now + self.pause);
    }

    /// Returns how many of the `wanted` parity packets may be sent for a block that has earned `earned` of them. After
    /// a pause, parity ramps up slowly, so that a queue is noticed before it overflows. Spending all the saved credit
    /// at once would fill the queue instantly.
    pub fn allows(&mut self, wanted: usize, earned: f32, now: Instant) -> usize {
        let progress = self.until.map(|until| (now - until).div_duration_f32(self.pause * RAMP_UP_PAUSES));
        let Some(progress) = progress.filter(|progress| *progress < 1.0) else { return wanted };
        self.allowance = (self.allowance + earned * progress).min(earned + 1.0);
        let count = wanted.min(self.allowance as usize);
        self.allowance -= count as f32;
        count
    }

    pub fn is_paused(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }
}
