use std::time::{Duration, Instant};

/// Above the jitter of a healthy link, and below the length of a router's queue.
const STANDING_QUEUE_MS: u16 = 15;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// Parity takes so many pauses to come back in full.
const RETURN_PAUSES: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Stops parity while packets stand in a queue or overflow it: there each parity packet would push a source packet out.
#[derive(Default)]
pub struct Backoff {
    pause: Duration,
    until: Option<Instant>,
    /// Parity packets that may be sent while it comes back.
    allowance: f32,
}

impl Backoff {
    /// The pause grows fourfold whenever the queue comes back soon after parity has.
    pub fn observe(&mut self, queueing_ms: u16, now: Instant) {
        if queueing_ms < STANDING_QUEUE_MS {
            return;
        }
        self.pause = match self.until {
            Some(until) if now < until => self.pause,
            Some(until) if now < until + LONGEST_PAUSE => (self.pause * 4).min(LONGEST_PAUSE),
            _ => SHORTEST_PAUSE,
        };
        self.until = Some(now + self.pause);
    }

    /// How many of `wanted` packets may go, for a block that has earned `earned`. After a pause parity comes back
    /// slowly, so that a queue is noticed before it overflows: all the savings at once would fill it in an instant.
    pub fn allows(&mut self, wanted: usize, earned: f32, now: Instant) -> usize {
        let progress = self.until.map(|until| (now - until).div_duration_f32(self.pause * RETURN_PAUSES));
        let Some(progress) = progress.filter(|progress| *progress < 1.0) else { return wanted };
        self.allowance = (self.allowance + earned * progress).min(earned + 1.0);
        let count = wanted.min(self.allowance as usize);
        self.allowance -= count as f32;
        count
    }

    pub fn holds(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }
}
