//! What the replays share: a real front on stores in memory, with a simulated clock.

use std::sync::Arc;

use braidcast_http::{Access, AccessSettings};
use braidcast_jobs::{BatchStore, Dispatcher, Launcher, Timing};
use braidcast_media::Ladder;
use braidcast_merge::predictor::{Capacity, SCHEMA};
use braidcast_merge::{FrontSetup, Policy};
use braidcast_models::{Current, Registry};
use braidcast_storage::{Memory, WallTime};
use tokio::time::Instant;

/// A worker has as many cores as on Lambda, and a job keeps most of them busy.
const CORES: usize = 2;
pub const BUSY_CORES: f64 = 1.7;

/// Call it on a thread that has no Tokio runtime.
pub fn run<T>(seed: u64, simulation: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O starts").block_on(simulation)
}

/// The policy with the shipped model.
pub fn predicted() -> Policy {
    let empty = Arc::new(Memory::default());
    let registry = Registry { schema: &SCHEMA, blobs: empty.clone(), records: empty };
    Policy::Predicted(Arc::new(Current::new(registry)), Capacity::elastic(CORES))
}

pub fn batches(stores: Arc<Memory>, timing: Timing) -> BatchStore {
    let began = Instant::now();
    let epoch = WallTime::now();
    BatchStore::with_clock(stores, timing, Arc::new(move || epoch + began.elapsed()))
}

pub async fn front_setup(
    stores: Arc<Memory>,
    batches: BatchStore,
    launcher: Arc<dyn Launcher>,
    policy: Policy,
) -> FrontSetup {
    if let Policy::Predicted(model, _) = &policy {
        model.get().await;
    }
    let jobs = Dispatcher { batches, blobs: stores.clone(), launcher };
    let access = Access::new(&AccessSettings::default()).expect("the defaults are valid");
    FrontSetup { policy, ..FrontSetup::new(stores, jobs, access, Ladder::DEFAULT.parse().expect("it is valid")) }
}
