//! One row: the viewer, its links, and its candidates, each by what was measured and never by who it is.
//! `models/tracker/gels.py` takes the row apart again by the prefixes of these names.

use braidcast_models::{Model, Schema, loads_as};
use ipnet::IpNet;

use crate::LABELS;
use crate::neighbourhood::Neighbourhood;
use crate::peer::{Contact, Peer};
use crate::report::{Report, mean};

pub const LINKS: usize = 8;
pub const CANDIDATES: usize = 32;

pub const OF_VIEWER: usize = 22;
pub const OF_LINK: usize = 7;
pub const OF_CANDIDATE: usize = 26;

const FEATURES: [&str; OF_VIEWER + OF_LINK + OF_CANDIDATE] = [
    "viewer.has_played",
    "viewer.qoe",
    "viewer.qoe_before",
    "viewer.qoe_before_that",
    "viewer.mean_quality",
    "viewer.last_quality",
    "viewer.best_quality",
    "viewer.change",
    "viewer.rebuffers",
    "viewer.reports",
    "viewer.slots",
    "viewer.load",
    "viewer.best_speed",
    "viewer.total_speed",
    "viewer.fast_links",
    "viewer.has_hint",
    "viewer.hint_tries",
    "viewer.hint_speed",
    "viewer.other_speed",
    "viewer.hint_speed_nearby",
    "viewer.other_speed_nearby",
    "viewer.qoe_nearby",
    "link.present",
    "link.qoe",
    "link.speed",
    "link.speed_before",
    "link.their_qoe",
    "link.their_load",
    "link.is_kept_by_them",
    "candidate.present",
    "candidate.is_linked",
    "candidate.speed",
    "candidate.was_measured",
    "candidate.was_unreachable",
    "candidate.is_wanted",
    "candidate.wants_us",
    "candidate.shares_hint",
    "candidate.has_hint",
    "candidate.shared_prefix",
    "candidate.best_path",
    "candidate.shared_fast_neighbours",
    "candidate.slow_for_our_fast",
    "candidate.load",
    "candidate.commitments",
    "candidate.slots",
    "candidate.qoe",
    "candidate.qoe_apart",
    "candidate.best_speed",
    "candidate.fast_links",
    "candidate.hint_tries",
    "candidate.hint_speed",
    "candidate.slow_speed_apart",
    "candidate.lag",
    "candidate.reported_before",
    "candidate.reports",
];

/// The outputs are a score for each candidate, and then the chance of each label.
pub static SCHEMA: Schema = Schema {
    name: "tracker",
    features: &FEATURES,
    width: OF_VIEWER + LINKS * OF_LINK + CANDIDATES * OF_CANDIDATE,
    outputs: CANDIDATES + LABELS.len(),
    shipped: include_bytes!("../../../models/tracker/model.onnx"),
    loads: loads_as::<Model>,
};

/// One of a candidate's features in a row.
pub fn of_candidate(row: &[f32], place: usize, name: &str) -> f32 {
    let feature = FEATURES[OF_VIEWER + OF_LINK..].iter().position(|own| own.strip_prefix("candidate.") == Some(name));
    row[OF_VIEWER + LINKS * OF_LINK + place * OF_CANDIDATE + feature.expect("there is such a feature")]
}

/// 10 Mbit/s are 0.6, and a gigabit is the most.
fn speed(mbps: Option<f32>) -> f32 {
    mbps.unwrap_or(0.0).min(1000.0).ln_1p() / 4.0
}

fn few(count: usize) -> f32 {
    (count.min(50) as f32).ln_1p() / 2.0
}

fn load(peer: &Peer) -> f32 {
    peer.links.len() as f32 / (2 * peer.slots.max(1)) as f32
}

fn fast_links(peer: &Peer) -> f32 {
    few(peer.links.iter().filter(|link| link.is_fast()).count())
}

fn best_speed(peer: &Peer) -> f32 {
    speed(peer.links.first().and_then(|link| link.mbps))
}

fn mean_speed(peer: &Peer, wanted: impl Fn(&Contact) -> bool) -> Option<f32> {
    mean(peer.contacts().filter(|contact| contact.mbps.is_some() && wanted(contact)).map(|contact| speed(contact.mbps)))
}

fn hint_tries(peer: &Peer) -> f32 {
    few(peer.contacts().filter(|contact| contact.shares_hint).count())
}

/// The share of the first subnet's bits that the second has too.
fn shared_prefix(own: &Peer, other: &Peer) -> Option<f32> {
    let (own, other): (IpNet, IpNet) = (own.hint?.subnet?, other.hint?.subnet?);
    let common = std::iter::successors(Some(own), IpNet::supernet).find(|wider| wider.contains(&other.addr()))?;
    Some(f32::from(common.prefix_len()) / f32::from(own.prefix_len().max(1)))
}

/// A link's QoE is the viewer's, times that link's share of its throughput.
pub(crate) fn link_qoe(own: &Peer, link: &Contact) -> f32 {
    let total: f32 = own.links.iter().filter_map(|link| link.mbps).sum();
    own.qoe(0).unwrap_or(0.0) * link.mbps.unwrap_or(0.0) / total.max(f32::MIN_POSITIVE)
}

pub(crate) fn row(
    before: &Peer,
    own: &Peer,
    report: &Report,
    nearby: &Neighbourhood,
    candidates: &[&Peer],
) -> Vec<f32> {
    let mut row = Vec::from(viewer(own, report, nearby));
    for link in own.links.iter().take(LINKS) {
        let other = nearby.known.get(&link.peer);
        row.extend::<[f32; OF_LINK]>([
            1.0,
            link_qoe(own, link),
            speed(link.mbps),
            speed(before.link(link.peer).and_then(|link| link.mbps)),
            other.and_then(|other| other.qoe(0)).unwrap_or(0.0),
            other.map_or(0.0, load),
            f32::from(other.is_some_and(|other| other.wants.contains(&own.key))),
        ]);
    }
    row.resize(OF_VIEWER + LINKS * OF_LINK, 0.0);
    row.extend(candidates.iter().flat_map(|other| candidate(own, other, nearby)));
    row.resize(SCHEMA.width, 0.0);
    row
}

fn viewer(own: &Peer, report: &Report, nearby: &Neighbourhood) -> [f32; OF_VIEWER] {
    let qualities = || report.qualities.iter().copied();
    // Each peer counts once, so that none can shout.
    let among_others = |of: &dyn Fn(&Peer) -> Option<f32>| mean(nearby.known.values().filter_map(of)).unwrap_or(0.0);
    [
        f32::from(own.qoe(0).is_some()),
        own.qoe(0).unwrap_or(0.0),
        own.qoe(1).unwrap_or(0.0),
        own.qoe(2).unwrap_or(0.0),
        mean(qualities()).unwrap_or(0.0),
        qualities().next_back().unwrap_or(0.0),
        qualities().fold(0.0, f32::max),
        2.0 * report.mean_change(),
        few(report.rebuffers as usize),
        few(own.reports.min(8) as usize),
        few(own.slots),
        load(own),
        best_speed(own),
        speed(Some(own.links.iter().filter_map(|link| link.mbps).sum())),
        fast_links(own),
        f32::from(own.hint.is_some()),
        hint_tries(own),
        mean_speed(own, |contact| contact.shares_hint).unwrap_or(0.0),
        mean_speed(own, |contact| !contact.shares_hint).unwrap_or(0.0),
        among_others(&|peer| mean_speed(peer, |contact| contact.shares_hint)),
        among_others(&|peer| mean_speed(peer, |contact| !contact.shares_hint)),
        among_others(&|peer| peer.qoe(0)),
    ]
}

fn candidate(own: &Peer, other: &Peer, nearby: &Neighbourhood) -> [f32; OF_CANDIDATE] {
    let contact = own.contact(other.key);
    let mut best_path = 0.0f32;
    let mut shared_fast = 0;
    let mut slow_for_our_fast = 0;
    for first in own.contacts().filter(|first| first.mbps.is_some()) {
        // Only the peer in between can vouch for a candidate. The candidate's own word can only count against it.
        let vouched = nearby.known.get(&first.peer).and_then(|between| between.contact(other.key));
        if let Some(second) = vouched.filter(|second| second.mbps.is_some()) {
            best_path = best_path.max(speed(first.mbps).min(speed(second.mbps)));
            shared_fast += usize::from(first.is_fast() && second.is_fast());
        }
        let second = vouched.or(other.contact(first.peer)).filter(|second| second.mbps.is_some());
        slow_for_our_fast += usize::from(second.is_some_and(|second| second.is_fast() != first.is_fast()));
    }
    let apart =
        |of: &dyn Fn(&Peer) -> Option<f32>| of(own).zip(of(other)).map_or(0.5, |(ours, theirs)| (ours - theirs).abs());
    [
        1.0,
        f32::from(own.link(other.key).is_some()),
        speed(contact.and_then(|contact| contact.mbps)),
        f32::from(contact.is_some_and(|contact| contact.mbps.is_some())),
        f32::from(contact.is_some_and(|contact| contact.mbps.is_none())),
        f32::from(own.wants.contains(&other.key)),
        f32::from(other.wants.contains(&own.key) && own.link(other.key).is_some()),
        f32::from(own.shares_hint(other)),
        f32::from(other.hint.is_some()),
        shared_prefix(own, other).unwrap_or(0.0),
        best_path,
        few(shared_fast),
        few(slow_for_our_fast),
        load(other),
        other.commitments() as f32 / (2 * other.slots.max(1)) as f32,
        few(other.slots),
        other.qoe(0).unwrap_or(0.0),
        apart(&|peer| peer.qoe(0)),
        best_speed(other),
        fast_links(other),
        hint_tries(other),
        mean_speed(other, |contact| contact.shares_hint).unwrap_or(0.0),
        (4.0 * apart(&|peer| mean_speed(peer, |contact| !contact.is_fast()))).min(2.0),
        own.round.saturating_sub(other.round).min(4) as f32 / 2.0,
        // Whoever joined earlier in a crowd has been offered to more of it, which no record shows yet.
        mean(nearby.known.values().map(|third| f32::from(third.reported_at > other.reported_at))).unwrap_or(0.0),
        few(other.reports.min(8) as usize),
    ]
}
