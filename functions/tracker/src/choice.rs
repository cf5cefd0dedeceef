//! Turns the model's scores into the list of peers that a viewer should connect to.

use fastrand::Rng;

use crate::peer::{Contact, FAST_MBPS, Peer};
use crate::{LABELS, label_of};

/// The chance that a viewer with excellent playback gives up its least promising link to try a new peer.
const EXPLORATION_CHANCE: f32 = 0.05;
/// A link stands out if it is this many times as fast as the viewer's median link.
const STANDOUT_FACTOR: f32 = 2.0;
/// A viewer that has found no fast link after this many reports probably has no peers nearby.
const SEARCHING_REPORTS: u32 = 10;

/// Returns the indices of the chosen candidates.
///
/// They are drawn without replacement from the softmax of their scores. A few fixed rules then override the draw.
pub fn choose(own: &Peer, candidates: &[&Peer], scores: &[f32], random: &mut Rng) -> Vec<usize> {
    let drawn = noisy_scores(own, candidates, scores, random);
    let is_excellent = own.qoe(0).map(label_of) == Some(LABELS.len() - 1);

    // Two kinds of candidate would waste a slot, so they go last whatever the model says. A link that is known to be
    // ordinary cannot improve playback. A link that the other end is about to open will exist anyway.
    let standout_mbps = standout_mbps(own);
    let is_ordinary = |peer: &Peer| measured_mbps(own, peer).is_some_and(|mbps| mbps < standout_mbps);
    let is_incoming = |peer: &Peer| peer.wants.contains(&own.key) && own.link(peer.key).is_none();
    let is_wasted = |index: usize| (!is_excellent && is_ordinary(candidates[index])) || is_incoming(candidates[index]);
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    order.sort_by(|a, b| is_wasted(*a).cmp(&is_wasted(*b)).then(drawn[*b].total_cmp(&drawn[*a])));

    if is_excellent {
        lend_spare_slots(own, candidates, &mut order);
    }

    // If the viewer is already linked to everyone chosen, its last slot may go to a new peer instead.
    let first_new = order.iter().position(|index| own.link(candidates[*index].key).is_none());
    if let Some(first_new) = first_new
        && own.slots > 1
        && first_new >= own.slots
        && (!is_excellent || random.f32() < EXPLORATION_CHANCE)
    {
        order.swap(own.slots - 1, first_new);
    }
    order.truncate(own.slots);
    order
}

fn measured_mbps(own: &Peer, other: &Peer) -> Option<f32> {
    own.contact(other.key)?.mbps
}

/// Adds Gumbel noise to the scores. Sorting by the result then samples from their softmax.
///
/// A stranger is a candidate that the viewer has never measured. Its noise is not random: the more recently it
/// reported, the more it gets. That order is unrelated to location, and it passes over peers that have left. It also
/// gives every peer an equal turn at being offered, so that few of them fill up.
fn noisy_scores(own: &Peer, candidates: &[&Peer], scores: &[f32], random: &mut Rng) -> Vec<f32> {
    let strangers = || candidates.iter().filter(|peer| measured_mbps(own, peer).is_none());
    let mut uniform = |peer: &Peer| {
        if measured_mbps(own, peer).is_some() {
            return random.f32().max(f32::MIN_POSITIVE);
        }
        let reported_earlier = strangers().filter(|other| other.reported_at < peer.reported_at).count();
        (reported_earlier as f32 + 0.5) / strangers().count() as f32
    };
    candidates.iter().zip(scores).map(|(peer, score)| score - (-uniform(peer).ln()).ln()).collect()
}

/// Returns the speed below which a link is merely ordinary for this viewer.
fn standout_mbps(own: &Peer) -> f32 {
    let mut speeds: Vec<f32> = own.contacts().filter_map(|contact| contact.mbps).collect();
    speeds.sort_by(f32::total_cmp);
    let median = speeds.get(speeds.len().saturating_sub(1) / 2);
    median.map_or(0.0, |median| FAST_MBPS.min(STANDOUT_FACTOR * median))
}

/// Gives up to half of the viewer's slots to peers that have no fast link yet, since this viewer may be their first.
/// The viewer keeps all its own fast links, and lends nothing if it has none.
fn lend_spare_slots(own: &Peer, candidates: &[&Peer], order: &mut [usize]) {
    let is_own_fast_link = |index: &usize| {
        let key = candidates[*index].key;
        own.wants.contains(&key) && own.link(key).is_some_and(Contact::is_fast)
    };
    let is_searching = |peer: &Peer| {
        let has_fast_link = peer.links.iter().any(Contact::is_fast);
        measured_mbps(own, peer).is_none() && peer.reports <= SEARCHING_REPORTS && !has_fast_link
    };
    let fast_links = order.iter().filter(|index| is_own_fast_link(index)).count();
    if fast_links == 0 {
        return;
    }
    order.sort_by_key(|index| !is_own_fast_link(index));
    let kept_slots = fast_links.max(own.slots.div_ceil(2)).min(order.len());
    order[kept_slots..].sort_by_key(|index| !is_searching(candidates[*index]));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Chooses among five candidates, which reported in turn. The viewer has three slots, and links to the first
    /// candidates at the speeds in `mbps`.
    fn choices(qoe: u8, mbps: &[f32], scores: [f32; 5], random: &mut Rng) -> Vec<usize> {
        let links = mbps.iter().zip(0..).map(|(mbps, peer)| Contact { peer, mbps: Some(*mbps), shares_hint: false });
        let own = Peer { slots: 3, qoes: vec![Some(qoe)], links: links.collect(), ..Peer::default() };
        let others = [0, 1, 2, 3, 4].map(|key| Peer { key, reported_at: key, ..Peer::default() });
        choose(&own, &others.each_ref(), &scores, random)
    }

    #[test]
    fn the_best_are_kept_and_a_viewer_below_excellent_goes_on_looking() {
        let scores = [90.0, 60.0, 30.0, -30.0, 0.0];
        let mut random = Rng::with_seed(1);
        assert_eq!(choices(50, &[50.0; 3], scores, &mut random), [0, 1, 4]);
        assert_eq!(choices(50, &[4.0, 1.0, 1.0], scores, &mut random), [0, 4, 3]);
        let explored = (0..1000).filter(|_| choices(90, &[50.0; 3], scores, &mut random) != [0, 1, 2]).count();
        assert!((25..80).contains(&explored), "{explored}");
    }

    #[test]
    fn of_strangers_who_score_alike_the_latest_to_report_are_chosen() {
        assert_eq!(choices(0, &[], [0.0; 5], &mut Rng::with_seed(1)), [4, 3, 2]);
    }

    #[test]
    fn an_excellent_viewer_lends_spare_slots_to_those_who_are_still_searching() {
        let fast = |peer| vec![Contact { peer, mbps: Some(50.0), shares_hint: false }];
        let own = Peer { slots: 4, qoes: vec![Some(90)], links: fast(0), wants: vec![0], ..Peer::default() };
        let others = [0, 1, 2, 3, 4].map(|key| Peer {
            key,
            links: if key < 4 { fast(9) } else { Vec::new() },
            ..Peer::default()
        });
        assert_eq!(
            choose(&own, &others.each_ref(), &[0.0, 90.0, 60.0, 30.0, -30.0], &mut Rng::with_seed(1)),
            [0, 1, 4, 2]
        );
    }
}
