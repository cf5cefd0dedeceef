//! Retrains the tracker's model from logged decisions. The log shows the results only of the links that were chosen. So
//! a model is judged by which of those links it favours.

use std::collections::BTreeMap;

use anyhow::Result;
use braidcast_models::{Files, Model};
use braidcast_storage::WallTime;
use braidcast_tracker::features::{CANDIDATES, of_candidate};
use braidcast_tracker::{Decision, SCHEMA, label_of};

use super::{SHIPPED_WEIGHTS, Transition, fitting, transitions};
use crate::schedule::{Challenger, FitSettings, NamedScores, RetrainingData, TooLittleData, split_at_time};
use crate::torch::weights_of;

pub struct LoggedDecisions {
    training: Vec<Decision>,
    held_out: Vec<Decision>,
}

/// The baseline's scores are multiplied by this, so that the softmax almost always picks the highest.
const GREEDY_SHARPNESS: f32 = 20.0;
/// The baseline adds this to the speed of a candidate that has the same network hint.
const HINT_BONUS: f32 = 0.2;

impl LoggedDecisions {
    /// Returns each peer's mean `score` over its held-out transitions. `score` is also given the features on which the
    /// decision was made.
    fn by_peer(&self, score: impl Fn(Transition, &[f32]) -> Result<f32>) -> Result<Vec<f64>> {
        let mut totals = BTreeMap::<u64, (f64, f64)>::new();
        for transition in transitions(&self.held_out) {
            let row: Vec<f32> = transition.before.features().collect();
            let (sum, count) = totals.entry(transition.before.peer).or_default();
            *sum += f64::from(score(transition, &row)?);
            *count += 1.0;
        }
        Ok(totals.into_values().map(|(sum, count)| sum / count).collect())
    }
}

/// Returns the expected reward of drawing one of the chosen links by the softmax of `score`, as the tracker does.
fn expected_reward(transition: Transition, score: impl Fn(usize) -> f32) -> f32 {
    let chosen = || transition.before.chosen.iter().copied();
    let best = chosen().map(&score).fold(f32::MIN, f32::max);
    let weight = |place| (score(place) - best).exp();
    chosen().map(|place| weight(place) * transition.reward(place)).sum::<f32>()
        / chosen().map(weight).sum::<f32>().max(1.0)
}

impl RetrainingData for LoggedDecisions {
    type Event = Decision;
    const MAX_EVENTS: usize = 100_000;
    const MEASURE: &str = "link reward";
    const CASES: &str = "peers";

    fn new(events: Vec<(WallTime, Decision)>, held_out_from: WallTime) -> Result<Self, TooLittleData> {
        let [training, held_out] = split_at_time(events.into_iter(), held_out_from);
        TooLittleData::check("transitions", [&training, &held_out].map(|part| transitions(part).len()), [1000, 200])?;
        Ok(Self { training, held_out })
    }

    fn challenger(&self, champion: &Files, FitSettings { steps, seed }: FitSettings) -> Result<Challenger> {
        let initial = weights_of(champion, SHIPPED_WEIGHTS);
        Ok(Challenger::ForPyTorch(fitting(&transitions(&self.training), steps, seed, Some(initial))))
    }

    fn scores(&self, model: &Files) -> Result<Vec<f64>> {
        let model = Model::load(&SCHEMA, &model.onnx)?;
        self.by_peer(|transition, row| model.run(row).map(|scores| expected_reward(transition, |place| scores[place])))
    }

    fn secondary_scores(&self, model: &Files) -> Result<Option<NamedScores>> {
        let model = Model::load(&SCHEMA, &model.onnx)?;
        let log_likelihood = |transition: Transition, row: &[f32]| {
            let label = label_of(transition.after.qoe.unwrap_or(0.0));
            let probability = model.run(row)?[CANDIDATES + label];
            anyhow::Ok(probability.max(1e-6).ln())
        };
        Ok(Some(("the forecast", self.by_peer(log_likelihood)?)))
    }

    fn baselines(&self) -> Result<[NamedScores; 2]> {
        let greedy = |row: &[f32], place| {
            GREEDY_SHARPNESS
                * (of_candidate(row, place, "speed") + HINT_BONUS * of_candidate(row, place, "shares_hint"))
        };
        let fastest = self.by_peer(|transition, row| Ok(expected_reward(transition, |place| greedy(row, place))))?;
        let any = self.by_peer(|transition, _| Ok(expected_reward(transition, |_| 0.0)))?;
        Ok([("the fastest link", fastest), ("any link", any)])
    }
}
