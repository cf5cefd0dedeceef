//! Runs CPU-bound work that takes milliseconds or more.

use std::fmt::Display;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

use crate::Problem;
use crate::limits::{COMPUTATIONS_PER_CORE, MAX_WAITING_TO_COMPUTE};

static ADMITTED: Semaphore = Semaphore::const_new(MAX_WAITING_TO_COMPUTE);
static RUNNING: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(COMPUTATIONS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from))
});

/// Runs `work` on the blocking pool, away from the threads that answer requests. The stores use that pool too, so only
/// a limited number of these run at once.
pub async fn compute<T: Send + 'static, E: Display + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Problem> {
    let admitted =
        ADMITTED.try_acquire().map_err(|_| Problem::unavailable("too many requests are waiting for a core"))?;
    let running = RUNNING.acquire().await;
    // The work keeps the permits, because it runs on even if the client hangs up.
    let task = tokio::task::spawn_blocking(move || {
        let result = work();
        drop(admitted);
        drop(running);
        result
    });
    let done = task.await;
    done.map_err(Problem::unavailable)?.map_err(Problem::unavailable)
}
