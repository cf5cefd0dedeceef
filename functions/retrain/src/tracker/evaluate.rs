//! Policies on the same unseen events, and the forecast beside "the same label as last time".

use anyhow::Result;
use braidcast_models::Model;
use braidcast_tracker::{LABELS, SCHEMA, label_of};
use fastrand::Rng;
use rayon::prelude::*;

use super::event::Observation;
use super::{Event, Network, Policy, Rates, Rule, SINGLE_EVENT, train};

const GOOD: usize = 3;

/// One policy's reports, event by event.
pub struct Experience {
    pub policy: &'static str,
    events: Vec<Vec<Observation>>,
}

/// Each is one against the rest, and the mean over the labels that occur.
pub struct ForecastScores {
    pub auc: f64,
    pub micro_f1: f64,
    pub macro_f1: f64,
}

impl Experience {
    /// For each event, the share of these reports that are good or excellent.
    pub fn good_shares(&self, reports: std::ops::RangeInclusive<usize>) -> Vec<f64> {
        let share = |event: &Vec<Observation>| {
            let labels: Vec<_> =
                event.iter().filter(|seen| reports.contains(&seen.report)).map(|seen| label_of(seen.qoe)).collect();
            labels.iter().filter(|label| **label >= GOOD).count() as f64 / labels.len().max(1) as f64
        };
        self.events.iter().map(share).collect()
    }

    /// Of the label at a report: by the model, and by repeating the one before.
    pub fn forecasts(&self, report: usize) -> [ForecastScores; 2] {
        let seen = || self.events.iter().flatten().filter(|seen| seen.report == report);
        let repeated =
            |seen: &Observation| std::array::from_fn(|label| f32::from(seen.qoe_before.map(label_of) == Some(label)));
        let scored = |chances: &dyn Fn(&Observation) -> [f32; 5]| {
            scores(seen().map(|seen| (label_of(seen.qoe), chances(seen))).collect())
        };
        [scored(&|seen| seen.forecast.unwrap_or_default()), scored(&repeated)]
    }
}

fn scores(mut cases: Vec<(usize, [f32; 5])>) -> ForecastScores {
    let guess = |chances: &[f32; 5]| (0..LABELS.len()).max_by(|a, b| chances[*a].total_cmp(&chances[*b])).unwrap_or(0);
    let mut aucs = Vec::new();
    let mut f1s = Vec::new();
    let mut all_right = 0.0;
    for label in 0..LABELS.len() {
        let count = |wanted: &dyn Fn(bool, bool) -> bool| {
            cases.iter().filter(|case| wanted(case.0 == label, guess(&case.1) == label)).count() as f64
        };
        let actual = count(&|is, _| is);
        let guessed = count(&|_, said| said);
        let right = count(&|is, said| is && said);
        cases.sort_by(|a, b| a.1[label].total_cmp(&b.1[label]));
        let mut others_below = 0.0;
        let mut pairs_in_order = 0.0;
        for tied in cases.chunk_by(|a, b| a.1[label] == b.1[label]) {
            let own = tied.iter().filter(|case| case.0 == label).count() as f64;
            pairs_in_order += own * (others_below + (tied.len() as f64 - own) / 2.0);
            others_below += tied.len() as f64 - own;
        }
        all_right += right;
        if actual * others_below > 0.0 {
            aucs.push(pairs_in_order / (actual * others_below));
            f1s.push(2.0 * right / (actual + guessed));
        }
    }
    let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
    ForecastScores { auc: mean(aucs), micro_f1: all_right / cases.len() as f64, macro_f1: mean(f1s) }
}

/// Every third company has floors with slow links between them, which no training event has. The model comes last.
pub fn evaluate(
    onnx: &[u8],
    rates: Rates,
    events: usize,
    rounds: usize,
    seed: u64,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Vec<Experience>> {
    let mut random = Rng::with_seed(seed ^ 0x7e57_7e57);
    let networks: Vec<_> = (0..events)
        .map(|nth| (Network::random(rates, 800..=5000, nth % 3 == 2, &mut random), random.u64(..)))
        .collect();
    let experience = |policy, play: &(dyn Fn(&Network, u64) -> Result<Vec<Observation>> + Sync)| {
        let each = networks.par_iter().map(|(network, seed)| {
            progress(&format!("{policy}: {} viewers in {} offices", network.viewers, network.offices()));
            play(network, *seed)
        });
        Ok(Experience { policy, events: each.collect::<Result<_>>()? })
    };
    let by_rule = Rule::ALL.map(|(name, rule)| {
        experience(name, &|network, seed| {
            futures::executor::block_on(Event::new(network, seed).play(&Policy::Rule(rule), rounds))
        })
    });
    let learned = [("single-event model", SINGLE_EVENT), ("model", onnx)].map(|(name, onnx)| {
        experience(name, &|network, seed| Ok(train::play(network, &Model::load(&SCHEMA, onnx)?, seed, rounds, 0.0)?.0))
    });
    by_rule.into_iter().chain(learned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_those_worked_out_by_hand() {
        let case = |label, first: f32| (label, [first, 1.0 - first, 0.0, 0.0, 0.0]);
        let got = scores(vec![case(0, 0.9), case(0, 0.4), case(1, 0.4), case(1, 0.1)]);
        assert_eq!((got.auc, got.micro_f1), (0.875, 0.75));
        assert!((got.macro_f1 - (2.0 / 3.0 + 0.8) / 2.0).abs() < 1e-9);
    }
}
