//! A log shows only how the links did that were chosen. So a model is judged by which of those it favours.

use std::collections::BTreeMap;

use anyhow::Result;
use braidcast_models::{Files, Model};
use braidcast_storage::WallTime;
use braidcast_tracker::features::{CANDIDATES, of_candidate};
use braidcast_tracker::{Decision, SCHEMA, label_of};

use super::{SHIPPED_WEIGHTS, Transition, fitting, transitions};
use crate::schedule::{Challenger, Lesson, Named, Recipe, TooLittle, split};
use crate::torch::weights_of;

pub struct Decisions {
    earlier: Vec<Decision>,
    later: Vec<Decision>,
}

/// Makes the greedy rule all but sure of its choice.
const GREED: f32 = 20.0;

impl Decisions {
    /// For each peer, the mean of `score` over its transitions, each given with its row of features.
    fn by_peer(&self, score: impl Fn(Transition, &[f32]) -> Result<f32>) -> Result<Vec<f64>> {
        let mut totals = BTreeMap::<u64, (f64, f64)>::new();
        for transition in transitions(&self.later) {
            let (sum, count) = totals.entry(transition.0.peer).or_default();
            *sum += f64::from(score(transition, &transition.0.features().collect::<Vec<_>>())?);
            *count += 1.0;
        }
        Ok(totals.into_values().map(|(sum, count)| sum / count).collect())
    }
}

/// Of one link that is drawn from the chosen ones by the softmax of `score`, as serving draws.
fn expected_reward(transition: Transition, score: impl Fn(usize) -> f32) -> f32 {
    let chosen = || transition.0.chosen.iter().copied();
    let best = chosen().map(&score).fold(f32::MIN, f32::max);
    let weight = |place| (score(place) - best).exp();
    chosen().map(|place| weight(place) * transition.reward(place)).sum::<f32>()
        / chosen().map(weight).sum::<f32>().max(1.0)
}

impl Lesson for Decisions {
    type Event = Decision;
    const MOST_EVENTS: usize = 100_000;
    const MEASURE: &str = "link reward";
    const CASES: &str = "peers";

    fn new(events: Vec<(WallTime, Decision)>, cut: WallTime) -> Result<Self, TooLittle> {
        let [earlier, later] = split(events.into_iter(), cut);
        TooLittle::unless("transitions", [&earlier, &later].map(|part| transitions(part).len()), [1000, 200])?;
        Ok(Self { earlier, later })
    }

    fn challenger(&self, champion: &Files, Recipe { steps, seed }: Recipe) -> Result<Challenger> {
        Ok(Challenger::ForPyTorch(fitting(
            &transitions(&self.earlier),
            steps,
            seed,
            Some(weights_of(champion, SHIPPED_WEIGHTS)),
        )))
    }

    fn scores(&self, model: &Files) -> Result<Vec<f64>> {
        let model = Model::load(&SCHEMA, &model.onnx)?;
        self.by_peer(|transition, row| model.run(row).map(|scores| expected_reward(transition, |place| scores[place])))
    }

    fn side_scores(&self, model: &Files) -> Result<Option<Named>> {
        let model = Model::load(&SCHEMA, &model.onnx)?;
        let chance = |Transition(_, after): Transition, row: &[f32]| {
            anyhow::Ok(model.run(row)?[CANDIDATES + label_of(after.qoe.unwrap_or(0.0))])
        };
        Ok(Some(("the forecast", self.by_peer(|transition, row| Ok(chance(transition, row)?.max(1e-6).ln()))?)))
    }

    fn baselines(&self) -> Result<[Named; 2]> {
        let greedy = |row: &[f32], place| {
            GREED * (of_candidate(row, place, "speed") + 0.2 * of_candidate(row, place, "shares_hint"))
        };
        Ok([
            (
                "the fastest link",
                self.by_peer(|transition, row| Ok(expected_reward(transition, |place| greedy(row, place))))?,
            ),
            ("any link", self.by_peer(|transition, _| Ok(expected_reward(transition, |_| 0.0)))?),
        ])
    }
}
