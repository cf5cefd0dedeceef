//! Limits on jobs. `docs/limits.md` lists them all.

use std::time::Duration;

/// Wu, Denninnart and Amini Salehi found little gain in merging more, and each output's encoder takes memory.
pub const MAX_OUTPUTS_PER_JOB: usize = 5;

/// A viewer should get a first byte within this time, because p2p-media-loader waits only 3 s.
pub const PLAYBACK_DEADLINE: Duration = Duration::from_millis(2500);

/// After this many internal failures, waiters get 503 between attempts. Until then they keep waiting.
pub const QUIET_ATTEMPTS: u8 = 3;

/// The pause after a task's first internal failure. Each further pause is four times as long, up to the longest.
pub const FIRST_BACKOFF: Duration = Duration::from_millis(100);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// How long requests for an undecodable segment fail without a new attempt.
pub const VERDICT_MEMORY: Duration = Duration::from_secs(300);

/// How long requests for a missing or unreadable source fail without a new attempt. It is short, because the owner can
/// fix the cause at any moment.
pub const REFUSAL_MEMORY: Duration = Duration::from_secs(5);

/// A job that would queue for longer than this is refused at once, so that its viewer does not wait in vain.
pub const MAX_QUEUE_WAIT: Duration = Duration::from_secs(4);

/// This bounds the queue in a burst that comes before any job has been timed.
pub const MAX_QUEUED_PER_WORKER: usize = 16;
