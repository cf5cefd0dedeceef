//! A log shows only how the links did that were chosen. So a model is judged by the order in which it puts those.

use std::collections::BTreeMap;

use anyhow::Result;
use braidcast_models::{Files, Model};
use braidcast_storage::WallTime;
use braidcast_tracker::features::of_candidate;
use braidcast_tracker::{Decision, SCHEMA};

use super::{SHIPPED_WEIGHTS, fitting, transitions};
use crate::schedule::{Challenger, Lesson, Recipe, TooLittle, split};
use crate::torch::weights_of;

pub struct Decisions {
    earlier: Vec<Decision>,
    later: Vec<Decision>,
}

impl Decisions {
    /// For each peer, the mean QoE of its chosen links, each discounted by its rank under `scores`.
    fn ranked_qoe(&self, scores: impl Fn(&[f32], &[usize]) -> Result<Vec<f32>>) -> Result<Vec<f64>> {
        let mut by_peer = BTreeMap::<u64, (f64, f64)>::new();
        for transition in transitions(&self.later) {
            // In an order that does not tell which the serving model liked best.
            let mut chosen = transition.0.chosen.clone();
            chosen.sort_by_key(|place| transition.0.candidates[*place]);
            let mut ranked: Vec<_> =
                scores(&transition.0.features().collect::<Vec<_>>(), &chosen)?.into_iter().zip(chosen).collect();
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            let (sum, count) = by_peer.entry(transition.0.peer).or_default();
            *sum += ranked
                .iter()
                .zip(1..)
                .map(|((_, place), rank)| f64::from(transition.reward(*place)) / f64::from(rank))
                .sum::<f64>();
            *count += 1.0;
        }
        Ok(by_peer.into_values().map(|(sum, count)| sum / count).collect())
    }
}

impl Lesson for Decisions {
    type Event = Decision;
    const MOST_EVENTS: usize = 100_000;
    const MEASURE: &str = "ranked link QoE";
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
        self.ranked_qoe(|row, chosen| model.run(row).map(|scores| chosen.iter().map(|place| scores[*place]).collect()))
    }

    fn baselines(&self) -> Result<Vec<(&'static str, Vec<f64>)>> {
        let greedy =
            |row: &[f32], place| of_candidate(row, place, "speed") + 0.1 * of_candidate(row, place, "shares_hint");
        Ok(vec![(
            "the fastest link first",
            self.ranked_qoe(|row, chosen| Ok(chosen.iter().map(|place| greedy(row, *place)).collect()))?,
        )])
    }
}
