//! From the model's scores to a list.

use fastrand::Rng;

use crate::peer::{Contact, FAST_MBPS, Peer};
use crate::{LABELS, label_of};

/// The chance that a viewer who is doing well gives up its least promising link to try another.
const CURIOSITY: f32 = 0.05;
/// Of a viewer's median link, what another must reach to stand out.
const BETTER: f32 = 2.0;

/// A viewer who has found nobody by then is probably alone where it is.
const SEARCHING_REPORTS: u32 = 10;

/// Places among the candidates, drawn without replacement from the softmax of their scores.
pub fn choose(own: &Peer, candidates: &[&Peer], scores: &[f32], random: &mut Rng) -> Vec<usize> {
    let measured = |peer: &Peer| own.contact(peer.key)?.mbps;
    // For strangers, how lately they reported stands in for chance. It has nothing to do with where they are, it
    // passes over those who have left, and it gives each the same turn at being offered, so that few fill up.
    let strangers = || candidates.iter().filter(|peer| measured(peer).is_none());
    let mut luck = |peer: &Peer| match measured(peer) {
        Some(_) => random.f32().max(f32::MIN_POSITIVE),
        None => {
            (strangers().filter(|other| other.reported_at < peer.reported_at).count() as f32 + 0.5)
                / strangers().count() as f32
        }
    };
    let drawn: Vec<f32> = candidates.iter().zip(scores).map(|(peer, score)| score - (-luck(peer).ln()).ln()).collect();

    // Whatever a model says, a viewer who is not doing well spends no slot on a link that is known to be ordinary.
    let mut speeds: Vec<f32> = own.contacts().filter_map(|contact| contact.mbps).collect();
    speeds.sort_by(f32::total_cmp);
    let enough = speeds.get(speeds.len().saturating_sub(1) / 2).map_or(0.0, |median| FAST_MBPS.min(BETTER * median));
    let is_content = own.qoe(0).map(label_of) == Some(LABELS.len() - 1);
    let is_useless = |place: usize| !is_content && measured(candidates[place]).is_some_and(|mbps| mbps < enough);
    // Nor does anyone on a link that the other end is about to open.
    let is_coming =
        |place: usize| candidates[place].wants.contains(&own.key) && own.link(candidates[place].key).is_none();
    let is_wasted = |place: usize| is_useless(place) || is_coming(place);
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    order.sort_by(|a, b| is_wasted(*a).cmp(&is_wasted(*b)).then(drawn[*b].total_cmp(&drawn[*a])));

    // One who is doing well lends up to half of its slots to those who have no fast link yet, since each link that it
    // tries for them may be their first. It gives up no fast link for that.
    let is_held = |place: &usize| {
        own.wants.contains(&candidates[*place].key) && own.link(candidates[*place].key).is_some_and(Contact::is_fast)
    };
    let is_searching = |peer: &Peer| {
        measured(peer).is_none() && peer.reports <= SEARCHING_REPORTS && !peer.links.iter().any(Contact::is_fast)
    };
    if is_content && order.iter().any(is_held) {
        order.sort_by_key(|place| !is_held(place));
        let for_itself =
            order.iter().filter(|place| is_held(place)).count().max(own.slots.div_ceil(2)).min(order.len());
        order[for_itself..].sort_by_key(|place| !is_searching(candidates[*place]));
    }

    let first_new = order.iter().position(|place| own.link(candidates[*place].key).is_none());
    if let Some(first_new) = first_new.filter(|at| own.slots > 1 && *at >= own.slots)
        && (!is_content || random.f32() < CURIOSITY)
    {
        order.swap(own.slots - 1, first_new);
    }
    order.truncate(own.slots);
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With three slots, links to the first peers, and five candidates who reported in turn.
    fn choices(qoe: u8, mbps: &[f32], scores: [f32; 5], random: &mut Rng) -> Vec<usize> {
        let links = mbps.iter().zip(0..).map(|(mbps, peer)| Contact { peer, mbps: Some(*mbps), shares_hint: false });
        let own = Peer { slots: 3, qoes: vec![Some(qoe)], links: links.collect(), ..Peer::default() };
        let others = [0, 1, 2, 3, 4].map(|key| Peer { key, reported_at: key, ..Peer::default() });
        choose(&own, &others.each_ref(), &scores, random)
    }

    #[test]
    fn the_best_are_kept_and_a_discontented_viewer_goes_on_looking() {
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
    fn a_contented_viewer_lends_spare_slots_to_those_who_are_still_searching() {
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
