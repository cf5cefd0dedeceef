//! Plays a seeded audience against each scheduling policy, on a simulated clock. The front, the batches and the
//! worker's protocol are the real ones. The videos and their costs are made up.

mod audience;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use braidcast_http::{Access, AccessSettings};
use braidcast_jobs::{BatchStore, Dispatcher, Timing};
use braidcast_media::Ladder;
use braidcast_merge::predictor::{Capacity, SCHEMA};
use braidcast_merge::{Front, FrontSetup, Policy};
use braidcast_models::{Current, Registry};
use braidcast_storage::{Memory, WallTime};
use tokio::time::Instant;

const TIMING: Timing =
    Timing { start_deadline: Duration::from_secs(2), lease: Duration::from_secs(3), stall: Duration::from_secs(15) };

pub struct Replayed {
    pub policy: &'static str,
    pub cpu_seconds: f64,
    /// The number of segments that viewers requested.
    pub segments: usize,
    /// The number of segments that missed the playback deadline.
    pub late: usize,
    pub mean_wait_seconds: f64,
    /// The CPU time spent on outputs that nobody requested.
    pub wasted_cpu_seconds: f64,
}

/// Compares never merging, always merging and the shipped predictor. Call it on a thread that has no Tokio runtime.
pub fn replay(viewers: usize, seed: u64) -> Vec<Replayed> {
    let predicted = || {
        let empty = Arc::new(Memory::default());
        Policy::Predicted(
            Arc::new(Current::new(Registry { schema: &SCHEMA, blobs: empty.clone(), records: empty })),
            Capacity::elastic(workers::CORES),
        )
    };
    let policies = [("never merge", Policy::NeverMerge), ("always merge", Policy::Simple), ("predictor", predicted())];
    let play = |(name, policy)| {
        fastrand::seed(seed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.expect("a runtime without I/O starts").block_on(play(name, policy, viewers, seed))
    };
    policies.map(play).into()
}

async fn play(name: &'static str, policy: Policy, viewers: usize, seed: u64) -> Replayed {
    let stores = Arc::new(Memory::default());
    let videos = audience::videos(seed);
    let began = Instant::now();
    let epoch = WallTime::now();
    let batches = BatchStore::with_clock(stores.clone(), TIMING, Arc::new(move || epoch + began.elapsed()));
    let fleet = workers::Fleet::new(batches.clone(), stores.clone(), videos.clone());
    let jobs = Dispatcher { batches, blobs: stores.clone(), launcher: Arc::new(fleet.clone()) };
    let access = Access::new(&AccessSettings::default()).expect("the defaults are valid");
    if let Policy::Predicted(model, _) = &policy {
        model.get().await;
    }
    let front = Front::new(FrontSetup {
        policy,
        ..FrontSetup::new(stores, jobs, access, Ladder::DEFAULT.parse().expect("it is valid"))
    });

    let visits = audience::visit(&front, &videos, viewers, seed).await;
    tokio::time::sleep(Duration::from_secs(120)).await;
    let spent = fleet.spent();
    let wasted = spent.iter().filter(|(blob, _)| !visits.asked_for.contains(blob));
    Replayed {
        policy: name,
        cpu_seconds: spent.iter().map(|(_, seconds)| seconds).sum(),
        segments: visits.segments,
        late: visits.late,
        mean_wait_seconds: visits.waited.as_secs_f64() / visits.segments as f64,
        wasted_cpu_seconds: wasted.fold(0.0, |sum, (_, seconds)| sum + seconds),
    }
}
