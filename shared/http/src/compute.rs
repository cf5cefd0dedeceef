//! Work that needs a core for milliseconds or more.

use std::fmt::Display;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

use crate::Problem;
use crate::limits::{COMPUTING_PER_CORE, MAX_WAITING_TO_COMPUTE};

static ADMITTED: Semaphore = Semaphore::const_new(MAX_WAITING_TO_COMPUTE);
static RUNNING: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(COMPUTING_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from)));

/// Off the threads that answer requests, and never on so many that the stores, which share that pool, must wait.
pub async fn compute<T: Send + 'static, E: Display + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Problem> {
    let admitted =
        ADMITTED.try_acquire().map_err(|_| Problem::unavailable("too many requests are waiting for a core"))?;
    let permits = (admitted, RUNNING.acquire().await);
    // The permits go with the work, which a client's hanging up does not stop.
    let done = tokio::task::spawn_blocking(move || (work(), permits).0).await;
    done.map_err(Problem::unavailable)?.map_err(Problem::unavailable)
}
