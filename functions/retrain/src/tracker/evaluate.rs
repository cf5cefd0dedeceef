//! Compares policies on the same unseen events. Also compares the model's forecast with repeating the last label.

use anyhow::Result;
use braidcast_models::Model;
use braidcast_tracker::{LABELS, SCHEMA, label_of};
use fastrand::Rng;
use rayon::prelude::*;

use super::event::Observation;
use super::{Event, Network, Policy, Rates, Rule, SINGLE_EVENT, train};

/// The index of "good" in [`LABELS`].
const GOOD: usize = 3;

/// One policy's reports, event by event.
pub struct PolicyResults {
    pub policy: &'static str,
    events: Vec<Vec<Observation>>,
}

/// Each label is scored against all the others. The AUC and the macro-F1 are means over the labels that occur.
pub struct ForecastScores {
    pub auc: f64,
    pub micro_f1: f64,
    pub macro_f1: f64,
}

impl PolicyResults {
    /// Returns, for each event, the share of reports that are good or excellent. It counts only the reports whose
    /// number is in `reports`.
    pub fn good_shares(&self, reports: std::ops::RangeInclusive<usize>) -> Vec<f64> {
        let share = |event: &Vec<Observation>| {
            let labels: Vec<_> = event
                .iter()
                .filter(|observation| reports.contains(&observation.report))
                .map(|observation| label_of(observation.qoe))
                .collect();
            labels.iter().filter(|label| **label >= GOOD).count() as f64 / labels.len().max(1) as f64
        };
        self.events.iter().map(share).collect()
    }

    /// Scores two forecasts of the label in each viewer's `report`-th report: the model's, and a repeat of the previous
    /// label.
    pub fn forecasts(&self, report: usize) -> [ForecastScores; 2] {
        let observations = || self.events.iter().flatten().filter(|observation| observation.report == report);
        let repeated = |observation: &Observation| {
            std::array::from_fn(|label| f32::from(observation.qoe_before.map(label_of) == Some(label)))
        };
        let scored = |chances: &dyn Fn(&Observation) -> [f32; 5]| {
            scores(observations().map(|observation| (label_of(observation.qoe), chances(observation))).collect())
        };
        [scored(&|observation| observation.forecast.unwrap_or_default()), scored(&repeated)]
    }
}

/// Each case is the true label and the forecast probability of every label.
fn scores(mut cases: Vec<(usize, [f32; 5])>) -> ForecastScores {
    let predict =
        |chances: &[f32; 5]| (0..LABELS.len()).max_by(|a, b| chances[*a].total_cmp(&chances[*b])).unwrap_or(0);
    let mut aucs = Vec::new();
    let mut f1s = Vec::new();
    let mut all_correct = 0.0;
    for label in 0..LABELS.len() {
        let count = |wanted: &dyn Fn(bool, bool) -> bool| {
            cases.iter().filter(|case| wanted(case.0 == label, predict(&case.1) == label)).count() as f64
        };
        let actual = count(&|is_actual, _| is_actual);
        let predicted = count(&|_, is_predicted| is_predicted);
        let correct = count(&|is_actual, is_predicted| is_actual && is_predicted);
        // The AUC is the share of pairs of a positive and a negative case that are in order. A tie counts half.
        cases.sort_by(|a, b| a.1[label].total_cmp(&b.1[label]));
        let mut negatives_below = 0.0;
        let mut pairs_in_order = 0.0;
        for tied in cases.chunk_by(|a, b| a.1[label] == b.1[label]) {
            let positives = tied.iter().filter(|case| case.0 == label).count() as f64;
            pairs_in_order += positives * (negatives_below + (tied.len() as f64 - positives) / 2.0);
            negatives_below += tied.len() as f64 - positives;
        }
        all_correct += correct;
        if actual * negatives_below > 0.0 {
            aucs.push(pairs_in_order / (actual * negatives_below));
            f1s.push(2.0 * correct / (actual + predicted));
        }
    }
    let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
    ForecastScores { auc: mean(aucs), micro_f1: all_correct / cases.len() as f64, macro_f1: mean(f1s) }
}

/// Plays the same events under every policy. The result for `onnx` comes last. Every third company has floors with slow
/// links between them, which no training event has.
pub fn evaluate(
    onnx: &[u8],
    rates: Rates,
    events: usize,
    rounds: usize,
    seed: u64,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Vec<PolicyResults>> {
    // The seed is changed so that these events differ from those that training draws with the same seed.
    let mut random = Rng::with_seed(seed ^ 0x7e57_7e57);
    let networks: Vec<_> = (0..events)
        .map(|nth| (Network::random(rates, 800..=5000, nth % 3 == 2, &mut random), random.u64(..)))
        .collect();
    let play_all = |policy, play: &(dyn Fn(&Network, u64) -> Result<Vec<Observation>> + Sync)| {
        let each = networks.par_iter().map(|(network, seed)| {
            progress(&format!("{policy}: {} viewers in {} offices", network.viewers, network.offices()));
            play(network, *seed)
        });
        Ok(PolicyResults { policy, events: each.collect::<Result<_>>()? })
    };
    let by_rule = Rule::ALL.map(|(name, rule)| {
        play_all(name, &|network, seed| {
            futures::executor::block_on(Event::new(network, seed).play(&Policy::Rule(rule), rounds))
        })
    });
    let learned = [("single-event model", SINGLE_EVENT), ("model", onnx)].map(|(name, onnx)| {
        play_all(name, &|network, seed| Ok(train::play(network, &Model::load(&SCHEMA, onnx)?, seed, rounds, 0.0)?.0))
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
