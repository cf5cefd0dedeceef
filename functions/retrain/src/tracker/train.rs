//! Trains the tracker's model on simulated events.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use braidcast_models::{Files, Model};
use braidcast_storage::{EventLog, Memory, WallTime};
use braidcast_tracker::{Decision, SCHEMA, Tracker, TrackerSettings};
use fastrand::Rng;
use rayon::prelude::*;

use super::event::Observation;
use super::{Event, Network, Policy, Rates, fitting, transitions};
use crate::torch::{Fitted, Python, weights_of};

pub const SHIPPED_WEIGHTS: &[u8] = include_bytes!("../../../../models/tracker/weights.pt");
/// A baseline: the same network, fitted to a single event.
pub const SINGLE_EVENT: &[u8] = include_bytes!("../../../../models/tracker/single-event.onnx");

const ROUNDS: usize = 8;
/// For the same cost, many small events teach more than a few large ones.
const VIEWERS: std::ops::RangeInclusive<usize> = 800..=1600;
const DECISIONS_PER_PASS: f64 = 100_000.0;

/// Plays an event through the real tracker, on an in-memory store. Returns what the viewers experienced, and the
/// decisions that the tracker logged for `logged_share` of them.
pub(super) fn play(
    network: &Network,
    model: &Model,
    seed: u64,
    rounds: usize,
    logged_share: f64,
) -> Result<(Vec<Observation>, Vec<Decision>)> {
    let store = Arc::new(Memory::default());
    let began = WallTime::now();
    let tracker = Tracker::new(
        TrackerSettings { peers_logged: logged_share, ..TrackerSettings::default() },
        store.clone(),
        store.clone(),
    );
    futures::executor::block_on(async {
        let observations = Event::new(network, seed).play(&Policy::Learned(&tracker, model), rounds).await?;
        let logged = EventLog(store).read::<Decision>(began..WallTime::now() + Duration::from_secs(1)).await?;
        let mut decisions: Vec<_> = logged.into_iter().map(|(_, decision)| decision).collect();
        decisions.sort_by_key(|decision| (decision.report, decision.peer));
        Ok((observations, decisions))
    })
}

/// In each pass, Rust plays events with the latest model, and then PyTorch fits the model to the logged decisions.
pub struct Training<'a> {
    pub rates: Rates,
    pub python: &'a Python,
    pub passes: usize,
    /// The number of events in each pass. If it is 1, every pass plays the same company.
    pub events: usize,
    /// The number of training batches in each pass.
    pub steps: usize,
    pub seed: u64,
}

impl Training<'_> {
    /// Without a `start`, the first pass is played by a model that scores all candidates alike.
    pub fn run(&self, start: Option<Files>, progress: &(dyn Fn(&str) + Sync)) -> Result<Fitted> {
        let mut weights = start.as_ref().map(|files| weights_of(files, SHIPPED_WEIGHTS));
        let mut onnx = start.map_or_else(|| crate::onnx::zero_model(&SCHEMA).into(), |files| files.onnx);
        let mut random = Rng::with_seed(self.seed);
        let mut decisions = Vec::new();
        let mut fitted = None::<Fitted>;
        for pass in 1..=self.passes {
            let seeds: Vec<u64> = (0..self.events).map(|_| random.u64(..)).collect();
            let play_one = |(nth, seed): (usize, u64)| {
                progress(&format!("pass {pass} of {}: playing event {} of {}", self.passes, nth + 1, self.events));
                let mut company = Rng::with_seed(if self.events == 1 { self.seed } else { !seed });
                let network = Network::random(self.rates, VIEWERS, false, &mut company);
                let logged_share = DECISIONS_PER_PASS / (self.events * network.viewers * ROUNDS) as f64;
                let (_, decisions) = play(&network, &Model::load(&SCHEMA, &onnx)?, seed, ROUNDS, logged_share)?;
                Ok(decisions)
            };
            // The earlier decisions of half the peers are kept, so that the critic remembers what bad choices lead to.
            decisions.retain(|decision: &Decision| decision.peer >> pass & 1 == 0);
            let played: Vec<_> = seeds.into_par_iter().enumerate().map(play_one).collect::<Result<_>>()?;
            decisions.extend(played.into_iter().flatten());
            let fitting_seed = random.u64(..1 << 62);
            let mut latest = self.python.fit(fitting(&transitions(&decisions), self.steps, fitting_seed, weights))?;
            latest.seconds += fitted.map_or(0.0, |earlier| earlier.seconds);
            onnx = latest.files.onnx.clone();
            weights = Some(weights_of(&latest.files, SHIPPED_WEIGHTS));
            fitted = Some(latest);
        }
        Ok(fitted.expect("there is at least one pass"))
    }
}
