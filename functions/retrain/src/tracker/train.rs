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
/// The same model, fitted to one event alone.
pub const SINGLE_EVENT: &[u8] = include_bytes!("../../../../models/tracker/single-event.onnx");

const ROUNDS: usize = 8;
/// Many small events teach more for their cost than a few large ones.
const VIEWERS: std::ops::RangeInclusive<usize> = 800..=1600;
const DECISIONS_PER_PASS: f64 = 100_000.0;

/// Plays an event through the tracker itself, on a store in memory, and reads back what that logged.
pub(super) fn play(
    network: &Network,
    model: &Model,
    seed: u64,
    rounds: usize,
    logged: f64,
) -> Result<(Vec<Observation>, Vec<Decision>)> {
    let store = Arc::new(Memory::default());
    let began = WallTime::now();
    let tracker = Tracker::new(
        TrackerSettings { peers_logged: logged, ..TrackerSettings::default() },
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

/// By turns, Rust plays events with the latest model and PyTorch fits what they logged.
pub struct Training<'a> {
    pub rates: Rates,
    pub python: &'a Python,
    pub passes: usize,
    /// In each pass. With one, every pass plays the same company.
    pub events: usize,
    /// In each pass.
    pub steps: usize,
    pub seed: u64,
}

impl Training<'_> {
    /// Without a `start`, the first pass is played by a model that knows nothing.
    pub fn run(&self, start: Option<Files>, progress: &(dyn Fn(&str) + Sync)) -> Result<Fitted> {
        let mut weights = start.as_ref().map(|files| weights_of(files, SHIPPED_WEIGHTS));
        let mut onnx = start.map_or_else(|| crate::onnx::indifferent_model(&SCHEMA).into(), |files| files.onnx);
        let mut random = Rng::with_seed(self.seed);
        let mut decisions = Vec::new();
        let mut fitted = None::<Fitted>;
        for pass in 1..=self.passes {
            let seeds: Vec<u64> = (0..self.events).map(|_| random.u64(..)).collect();
            let play_one = |(nth, seed): (usize, u64)| {
                progress(&format!("pass {pass} of {}: playing event {} of {}", self.passes, nth + 1, self.events));
                let mut company = Rng::with_seed(if self.events == 1 { self.seed } else { !seed });
                let network = Network::random(self.rates, VIEWERS, false, &mut company);
                let logged = DECISIONS_PER_PASS / (self.events * network.viewers * ROUNDS) as f64;
                Ok(play(&network, &Model::load(&SCHEMA, &onnx)?, seed, ROUNDS, logged)?.1)
            };
            // Half of what was played before stays, so that the critic remembers what bad choices lead to.
            decisions.retain(|decision: &Decision| decision.peer >> pass & 1 == 0);
            decisions.extend(
                seeds.into_par_iter().enumerate().map(play_one).collect::<Result<Vec<_>>>()?.into_iter().flatten(),
            );
            let mut latest =
                self.python.fit(fitting(&transitions(&decisions), self.steps, random.u64(..1 << 62), weights))?;
            latest.seconds += fitted.map_or(0.0, |earlier| earlier.seconds);
            onnx = latest.files.onnx.clone();
            weights = Some(weights_of(&latest.files, SHIPPED_WEIGHTS));
            fitted = Some(latest);
        }
        Ok(fitted.expect("there is at least one pass"))
    }
}
