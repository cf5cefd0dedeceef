//! Limits on jobs. `docs/limits.md` lists them all.

use std::time::Duration;

/// Wu, Denninnart and Amini Salehi found little gain in merging more, and each output's encoder takes memory.
pub const MAX_OUTPUTS_PER_JOB: usize = 5;

/// The first attempt may fail for a companion's sake and the second by bad luck.
pub const MAX_ATTEMPTS: u8 = 3;

/// How long a source that broke the worker is answered from the record.
pub const FAILURE_MEMORY: Duration = Duration::from_secs(300);

/// The same for a store's outage, which should not be made to outlast itself.
pub const OUTAGE_MEMORY: Duration = Duration::from_secs(5);

/// A job that would wait longer than this for a worker process is refused at once, and not after its viewer has waited.
pub const MAX_QUEUE_WAIT: Duration = Duration::from_secs(4);

/// For a burst that comes before the jobs' length is known.
pub const MAX_QUEUED_PER_WORKER: usize = 16;
