//! Turns logged decisions, simulated or real, into the tensors that PyTorch fits.

use std::collections::BTreeMap;

use braidcast_tracker::features::{CANDIDATES, of_candidate};
use braidcast_tracker::{Decision, SCHEMA, label_of};
use bytes::Bytes;
use fastrand::Rng;

use crate::torch::{Fitting, Tensor};

const BUFFER_SIZE: usize = 100_000;
/// This is added to each link's QoE, because a missing link has a QoE of 0, which has no logarithm. It is also added to
/// each priority, so that a transition in which nothing changed may still be kept.
const SMOOTHING: f32 = 0.02;

/// Two consecutive decisions for one peer. The second shows what came of the first.
#[derive(Clone, Copy)]
pub struct Transition<'a> {
    pub before: &'a Decision,
    pub after: &'a Decision,
}

/// Pairs each decision with the one before it, keeping the order of `decisions`. It skips decisions that were logged by
/// a release with other features.
pub fn transitions(decisions: &[Decision]) -> Vec<Transition<'_>> {
    let usable = || decisions.iter().filter(|decision| decision.features().len() == SCHEMA.width);
    let by_next_report: BTreeMap<_, _> =
        usable().map(|decision| ((decision.peer, decision.report + 1), decision)).collect();
    let played = usable().filter(|after| after.qoe.is_some());
    played
        .filter_map(|after| Some(Transition { before: by_next_report.get(&(after.peer, after.report))?, after }))
        .collect()
}

impl Transition<'_> {
    /// Returns the reward for linking to the candidate at `place`: the square of the QoE that the link went on to have.
    ///
    /// Without the square, a slow link that reliably gives a little would be worth more than a chance of a fast one.
    /// The reward is up to twice as high if the candidate's own QoE was poor, because it needed the link too.
    pub fn reward(self, place: usize) -> f32 {
        let their_qoe = of_candidate(&self.before.features().collect::<Vec<_>>(), place, "qoe");
        let link_qoe = self.after.link_qoe(self.before.candidates[place]).unwrap_or(0.0);
        link_qoe.powi(2) * (1.0 - their_qoe / 2.0)
    }

    /// Measures how much the links' QoE changed. This is the GELS paper's KL divergence, in the generalised form for
    /// values that do not sum to 1.
    fn change(self) -> f32 {
        let Self { before, after } = self;
        let peers = after.links.iter().chain(before.links.iter().filter(|link| after.link_qoe(link.0).is_none()));
        let both = peers.map(|link| [before, after].map(|end| end.link_qoe(link.0).unwrap_or(0.0) + SMOOTHING));
        both.map(|[old, new]| new * (new / old).ln() - new + old).sum()
    }
}

/// Samples about `BUFFER_SIZE` transitions at most, favouring those that changed most. Each is weighted by the inverse
/// of its probability of being kept. Otherwise the critic would learn to expect change.
pub fn fitting(transitions: &[Transition], steps: usize, seed: u64, initial: Option<Bytes>) -> Fitting {
    let priority = |transition: &Transition| (transition.change().max(0.0) + SMOOTHING).sqrt();
    let scale = BUFFER_SIZE as f32 / transitions.iter().map(priority).sum::<f32>();
    let mut random = Rng::with_seed(seed);
    let mut feature_rows = BTreeMap::new();
    let mut features = Vec::new();
    let mut transition_rows = Vec::new();
    let mut chosen = Vec::new();
    let mut rewards = Vec::new();
    let mut next_places = Vec::new();
    for &transition @ Transition { before, after } in transitions {
        let keep_probability = (priority(&transition) * scale).min(1.0);
        if random.f32() >= keep_probability {
            continue;
        }
        for decision in [before, after] {
            // A decision can end one transition and begin another, but its features are stored once.
            let next_row = feature_rows.len();
            let row = *feature_rows.entry((decision.peer, decision.report)).or_insert(next_row);
            if row == next_row {
                features.extend(decision.features());
            }
            transition_rows.push(row as f32);
        }
        transition_rows.extend([label_of(after.qoe.unwrap_or(0.0)) as f32, 1.0 / keep_probability]);
        for place in 0..CANDIDATES {
            let linked_peer = before.candidates.get(place).filter(|peer| after.link_qoe(**peer).is_some());
            chosen.push(before.chosen.contains(&place));
            rewards.push(if linked_peer.is_some() { transition.reward(place) } else { 0.0 });
            let next_place = after.candidates.iter().position(|other| Some(other) == linked_peer);
            next_places.push(next_place.map_or(-1.0, |place| place as f32));
        }
    }
    // `models/tracker/gels.py` describes each of these.
    let tensors = vec![
        ("features", Tensor::Floats(features, SCHEMA.width)),
        ("transitions", Tensor::Floats(transition_rows, 4)),
        ("chosen", Tensor::Flags(chosen, CANDIDATES)),
        ("rewards", Tensor::Floats(rewards, CANDIDATES)),
        ("next_places", Tensor::Floats(next_places, CANDIDATES)),
    ];
    Fitting { network: "tracker.gels.Gels", schema: &SCHEMA, tensors, steps, seed, initial }
}
