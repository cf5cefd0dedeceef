//! From logged decisions, simulated or real, to what PyTorch fits.

use std::collections::BTreeMap;

use braidcast_tracker::features::{CANDIDATES, of_candidate};
use braidcast_tracker::{Decision, SCHEMA, label_of};
use bytes::Bytes;
use fastrand::Rng;

use crate::torch::{Fitting, Tensor};

const BUFFER: usize = 100_000;
/// Stands for the QoE of a link that is not there, which has no logarithm. It also gives a transition in which
/// nothing changed some chance of being kept.
const FAINT: f32 = 0.02;

/// One peer's decision, and its next.
#[derive(Clone, Copy)]
pub struct Transition<'a>(pub &'a Decision, pub &'a Decision);

/// In the order of the later decision in `decisions`. Those of a release with other features are left out.
pub fn transitions(decisions: &[Decision]) -> Vec<Transition<'_>> {
    let usable = || decisions.iter().filter(|decision| decision.features().len() == SCHEMA.width);
    let by_report: BTreeMap<_, _> = usable().map(|decision| ((decision.peer, decision.report + 1), decision)).collect();
    let played = usable().filter(|after| after.qoe.is_some());
    played.filter_map(|after| Some(Transition(by_report.get(&(after.peer, after.report))?, after))).collect()
}

impl Transition<'_> {
    /// The square of the QoE that the link to a candidate went on to have: without the square, a slow link's share of
    /// very little is worth more than the chance of a fast one. It counts up to double where the other end needed it too.
    pub fn reward(self, place: usize) -> f32 {
        let their_qoe = of_candidate(&self.0.features().collect::<Vec<_>>(), place, "qoe");
        self.1.link_qoe(self.0.candidates[place]).unwrap_or(0.0).powi(2) * (1.0 - their_qoe / 2.0)
    }

    /// The paper's KL divergence between the links' QoE before and after, in the form for values that do not sum to 1.
    fn change(self) -> f32 {
        let Self(before, after) = self;
        let peers = after.links.iter().chain(before.links.iter().filter(|link| after.link_qoe(link.0).is_none()));
        let both = peers.map(|link| [before, after].map(|end| end.link_qoe(link.0).unwrap_or(0.0) + FAINT));
        both.map(|[old, new]| new * (new / old).ln() - new + old).sum()
    }
}

/// The buffer favours the transitions that changed most. Each is weighted by how unlikely it was to be kept, or the
/// critic would come to expect change.
pub fn fitting(transitions: &[Transition], steps: usize, seed: u64, initial: Option<Bytes>) -> Fitting {
    let priority = |transition: &Transition| (transition.change().max(0.0) + FAINT).sqrt();
    let scale = BUFFER as f32 / transitions.iter().map(priority).sum::<f32>();
    let mut random = Rng::with_seed(seed);
    let mut rows = BTreeMap::new();
    let mut features = Vec::new();
    let mut each = Vec::new();
    let mut chosen = Vec::new();
    let mut rewards = Vec::new();
    let mut places = Vec::new();
    for &transition @ Transition(before, after) in transitions {
        let kept = (priority(&transition) * scale).min(1.0);
        if random.f32() >= kept {
            continue;
        }
        for decision in [before, after] {
            let next = rows.len();
            each.push(
                *rows
                    .entry((decision.peer, decision.report))
                    .or_insert_with(|| (features.extend(decision.features()), next).1) as f32,
            );
        }
        each.extend([label_of(after.qoe.unwrap_or(0.0)) as f32, 1.0 / kept]);
        for place in 0..CANDIDATES {
            let peer = before.candidates.get(place).filter(|peer| after.link_qoe(**peer).is_some());
            chosen.push(before.chosen.contains(&place));
            rewards.push(peer.map_or(0.0, |_| transition.reward(place)));
            places
                .push(after.candidates.iter().position(|other| Some(other) == peer).map_or(-1.0, |later| later as f32));
        }
    }
    let tensors = vec![
        ("features", Tensor::Floats(features, SCHEMA.width)),
        ("steps", Tensor::Floats(each, 4)),
        ("chosen", Tensor::Flags(chosen, CANDIDATES)),
        ("rewards", Tensor::Floats(rewards, CANDIDATES)),
        ("places", Tensor::Floats(places, CANDIDATES)),
    ];
    Fitting { network: "tracker.gels.Gels", schema: &SCHEMA, tensors, steps, seed, initial }
}
