//! Builds the model's input: one row that describes the viewer, its links and its candidates. Peers are described by
//! measurements, never by identity. `models/tracker/gels.py` splits the row again by the prefixes of the feature names.

use braidcast_models::{Model, Schema, loads_as};
use ipnet::IpNet;

use crate::LABELS;
use crate::neighbourhood::Neighbourhood;
use crate::peer::{Contact, Peer};
use crate::report::{Report, mean};

/// A row has room for this many links and candidates. Unused room is filled with zeros.
pub const LINKS: usize = 8;
pub const CANDIDATES: usize = 32;

pub const VIEWER_FEATURES: usize = 22;
pub const LINK_FEATURES: usize = 7;
pub const CANDIDATE_FEATURES: usize = 26;

const FEATURES: [&str; VIEWER_FEATURES + LINK_FEATURES + CANDIDATE_FEATURES] = [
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
    width: VIEWER_FEATURES + LINKS * LINK_FEATURES + CANDIDATES * CANDIDATE_FEATURES,
    outputs: CANDIDATES + LABELS.len(),
    shipped: include_bytes!("../../../models/tracker/model.onnx"),
    loads: loads_as::<Model>,
};

/// Reads the feature `name` of the candidate at `index` from a row.
pub fn of_candidate(row: &[f32], index: usize, name: &str) -> f32 {
    let names = &FEATURES[VIEWER_FEATURES + LINK_FEATURES..];
    let feature = names.iter().position(|own| own.strip_prefix("candidate.") == Some(name));
    let start = VIEWER_FEATURES + LINKS * LINK_FEATURES + index * CANDIDATE_FEATURES;
    row[start + feature.expect("there is such a feature")]
}

/// Puts a speed on a log scale, on which 10 Mbit/s is 0.6. Speeds are capped at a gigabit.
fn scaled_speed(mbps: Option<f32>) -> f32 {
    mbps.unwrap_or(0.0).min(1000.0).ln_1p() / 4.0
}

fn scaled_count(count: usize) -> f32 {
    (count.min(50) as f32).ln_1p() / 2.0
}

/// Returns the peer's links as a share of the most that it accepts.
fn load(peer: &Peer) -> f32 {
    peer.links.len() as f32 / (2 * peer.slots.max(1)) as f32
}

fn fast_links(peer: &Peer) -> f32 {
    scaled_count(peer.links.iter().filter(|link| link.is_fast()).count())
}

fn best_speed(peer: &Peer) -> f32 {
    scaled_speed(peer.links.first().and_then(|link| link.mbps))
}

fn mean_speed(peer: &Peer, wanted: impl Fn(&Contact) -> bool) -> Option<f32> {
    let measured = peer.contacts().filter(|contact| contact.mbps.is_some() && wanted(contact));
    mean(measured.map(|contact| scaled_speed(contact.mbps)))
}

/// Counts the peer's contacts that gave the same network hint as it did.
fn hint_tries(peer: &Peer) -> f32 {
    scaled_count(peer.contacts().filter(|contact| contact.shares_hint).count())
}

/// Returns the share of the viewer's subnet prefix that the other peer's address matches.
fn shared_prefix(own: &Peer, other: &Peer) -> Option<f32> {
    let own = own.hint?.subnet?;
    let other = other.hint?.subnet?;
    let common = std::iter::successors(Some(own), IpNet::supernet).find(|wider| wider.contains(&other.addr()))?;
    Some(f32::from(common.prefix_len()) / f32::from(own.prefix_len().max(1)))
}

/// Returns a link's QoE: the viewer's QoE, times the link's share of the viewer's throughput.
pub(crate) fn link_qoe(own: &Peer, link: &Contact) -> f32 {
    let total: f32 = own.links.iter().filter_map(|link| link.mbps).sum();
    own.qoe(0).unwrap_or(0.0) * link.mbps.unwrap_or(0.0) / total.max(f32::MIN_POSITIVE)
}

/// Builds the row. `before` is the viewer's record before this report, and `own` is its record after it.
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
        row.extend::<[f32; LINK_FEATURES]>([
            1.0,
            link_qoe(own, link),
            scaled_speed(link.mbps),
            scaled_speed(before.link(link.peer).and_then(|link| link.mbps)),
            other.and_then(|other| other.qoe(0)).unwrap_or(0.0),
            other.map_or(0.0, load),
            f32::from(other.is_some_and(|other| other.wants.contains(&own.key))),
        ]);
    }
    row.resize(VIEWER_FEATURES + LINKS * LINK_FEATURES, 0.0);
    row.extend(candidates.iter().flat_map(|other| candidate(own, other, nearby)));
    row.resize(SCHEMA.width, 0.0);
    row
}

fn viewer(own: &Peer, report: &Report, nearby: &Neighbourhood) -> [f32; VIEWER_FEATURES] {
    let qualities = || report.qualities.iter().copied();
    // Each peer counts once, so that no single peer can dominate the mean.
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
        scaled_count(report.rebuffers as usize),
        scaled_count(own.reports.min(8) as usize),
        scaled_count(own.slots),
        load(own),
        best_speed(own),
        scaled_speed(Some(own.links.iter().filter_map(|link| link.mbps).sum())),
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

fn candidate(own: &Peer, other: &Peer, nearby: &Neighbourhood) -> [f32; CANDIDATE_FEATURES] {
    let contact = own.contact(other.key);
    let mut best_path = 0.0f32;
    let mut shared_fast = 0;
    let mut slow_for_our_fast = 0;
    // Look at the two-hop paths: `first` leads from the viewer to a contact, and `second` from there to the candidate.
    for first in own.contacts().filter(|first| first.mbps.is_some()) {
        // Only the peer in between can vouch for a path to the candidate. What the candidate itself reports can only
        // count against it.
        let vouched = nearby.known.get(&first.peer).and_then(|between| between.contact(other.key));
        if let Some(second) = vouched.filter(|second| second.mbps.is_some()) {
            best_path = best_path.max(scaled_speed(first.mbps).min(scaled_speed(second.mbps)));
            shared_fast += usize::from(first.is_fast() && second.is_fast());
        }
        let second = vouched.or(other.contact(first.peer)).filter(|second| second.mbps.is_some());
        slow_for_our_fast += usize::from(second.is_some_and(|second| second.is_fast() != first.is_fast()));
    }
    let difference =
        |of: &dyn Fn(&Peer) -> Option<f32>| of(own).zip(of(other)).map_or(0.5, |(ours, theirs)| (ours - theirs).abs());
    [
        1.0,
        f32::from(own.link(other.key).is_some()),
        scaled_speed(contact.and_then(|contact| contact.mbps)),
        f32::from(contact.is_some_and(|contact| contact.mbps.is_some())),
        f32::from(contact.is_some_and(|contact| contact.mbps.is_none())),
        f32::from(own.wants.contains(&other.key)),
        f32::from(other.wants.contains(&own.key) && own.link(other.key).is_some()),
        f32::from(own.shares_hint(other)),
        f32::from(other.hint.is_some()),
        shared_prefix(own, other).unwrap_or(0.0),
        best_path,
        scaled_count(shared_fast),
        scaled_count(slow_for_our_fast),
        load(other),
        other.commitments() as f32 / (2 * other.slots.max(1)) as f32,
        scaled_count(other.slots),
        other.qoe(0).unwrap_or(0.0),
        difference(&|peer| peer.qoe(0)),
        best_speed(other),
        fast_links(other),
        hint_tries(other),
        mean_speed(other, |contact| contact.shares_hint).unwrap_or(0.0),
        (4.0 * difference(&|peer| mean_speed(peer, |contact| !contact.is_fast()))).min(2.0),
        own.round.saturating_sub(other.round).min(4) as f32 / 2.0,
        // When a crowd joins, its earlier members have already been offered to more peers than their records show.
        mean(nearby.known.values().map(|third| f32::from(third.reported_at > other.reported_at))).unwrap_or(0.0),
        scaled_count(other.reports.min(8) as usize),
    ]
}
