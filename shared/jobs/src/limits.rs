//! Limits on jobs. `docs/limits.md` lists them all.

use std::time::Duration;

/// Wu, Denninnart and Amini Salehi found little gain in merging more, and each output's encoder takes memory.
pub const MAX_OUTPUTS_PER_JOB: usize = 5;

/// When a viewer should have a first byte: p2p-media-loader waits 3 s.
pub const PLAYBACK_DEADLINE: Duration = Duration::from_millis(2500);

/// After this many failures of ours, waiters get 503 between attempts. Before, they simply wait.
pub const QUIET_ATTEMPTS: u8 = 3;

/// The pause after our first failure at a task. Each further pause is four times as long, up to the longest.
pub const FIRST_BACKOFF: Duration = Duration::from_millis(100);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// How long a segment that cannot be decoded is answered from the record.
pub const VERDICT_MEMORY: Duration = Duration::from_secs(300);

/// The same for a source that is gone or may not be read. Its owner can mend that at any moment.
pub const REFUSAL_MEMORY: Duration = Duration::from_secs(5);

/// A job that would wait longer than this for a worker process is refused at once, and not after its viewer has waited.
pub const MAX_QUEUE_WAIT: Duration = Duration::from_secs(4);

/// For a burst that comes before the jobs' length is known.
pub const MAX_QUEUED_PER_WORKER: usize = 16;
