//! Plays a seeded audience against each scheduling policy, on a simulated clock. The front, the batches and the
//! worker's protocol are the real ones. The videos and their costs are made up.

mod audience;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use braidcast_jobs::Timing;
use braidcast_merge::{Front, Policy};
use braidcast_storage::Memory;

use super::simulation;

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
    let policies =
        [("never merge", Policy::NeverMerge), ("always merge", Policy::Simple), ("predictor", simulation::predicted())];
    policies.map(|(name, policy)| simulation::run(seed, play(name, policy, viewers, seed))).into()
}

async fn play(name: &'static str, policy: Policy, viewers: usize, seed: u64) -> Replayed {
    let stores = Arc::new(Memory::default());
    let videos = audience::videos(seed);
    let batches = simulation::batches(stores.clone(), TIMING);
    let fleet = workers::Fleet::new(batches.clone(), stores.clone(), videos.clone());
    let front = Front::new(simulation::front_setup(stores, batches, Arc::new(fleet.clone()), policy).await);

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
