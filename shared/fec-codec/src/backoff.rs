use std::time::{Duration, Instant};

/// Above the jitter of a healthy link, and below the length of a router's queue.
const STANDING_QUEUE_MS: u16 = 15;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// Stops parity while packets stand in a queue: there each parity packet would push a source packet out.
#[derive(Default)]
pub struct Backoff {
    pause: Duration,
    until: Option<Instant>,
}

impl Backoff {
    /// The pause doubles whenever the queue comes back soon after parity has.
    pub fn observe(&mut self, queueing_ms: u16, now: Instant) {
        if queueing_ms < STANDING_QUEUE_MS {
            return;
        }
        self.pause = match self.until {
            Some(until) if now < until => self.pause,
            Some(until) if now < until + LONGEST_PAUSE => (self.pause * 2).min(LONGEST_PAUSE),
            _ => SHORTEST_PAUSE,
        };
        self.until = Some(now + self.pause);
    }

    pub fn holds(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }
}
