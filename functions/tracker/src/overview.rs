//! A swarm at a glance, for the console.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use utoipa::ToSchema;

use crate::limits::ROUNDS_OF_SILENCE;
use crate::neighbourhood::round_of;
use crate::peer::Peer;
use crate::{LABELS, Link, label_of};

#[derive(Serialize, ToSchema)]
pub struct Overview {
    /// Those that still report. Of a very large swarm, a sample.
    peers: Vec<Shown>,
    /// Oldest first.
    rounds: Vec<Round>,
    peer_bytes: u64,
    origin_bytes: u64,
}

#[derive(Serialize, ToSchema)]
struct Shown {
    peer: String,
    label: Option<&'static str>,
    links: Vec<Link>,
}

#[derive(Serialize, ToSchema)]
struct Round {
    round: u32,
    /// How many viewers had each label, from bad to excellent.
    labels: [u32; 5],
}

impl Overview {
    pub(crate) fn of(peers: &[Peer]) -> Self {
        let names: HashMap<_, _> = peers.iter().map(|peer| (peer.key, &peer.name)).collect();
        let mut rounds = BTreeMap::<u32, [u32; 5]>::new();
        for (peer, ago) in peers.iter().flat_map(|peer| (0..peer.qoes.len()).map(move |ago| (peer, ago))) {
            if let Some(qoe) = peer.qoe(ago) {
                rounds.entry(peer.round.saturating_sub(ago as u32)).or_default()[label_of(qoe)] += 1;
            }
        }
        let shown = |peer: &Peer| {
            let links = peer
                .links
                .iter()
                .filter_map(|link| Some(Link { peer: names.get(&link.peer)?.to_string(), mbps: link.mbps }));
            Shown {
                peer: peer.name.clone(),
                label: peer.qoe(0).map(|qoe| LABELS[label_of(qoe)]),
                links: links.collect(),
            }
        };
        let now = round_of(peers.iter());
        let total = |of: fn(&Peer) -> u64| peers.iter().map(of).fold(0, u64::saturating_add);
        Self {
            peers: peers.iter().filter(|peer| peer.round.saturating_add(ROUNDS_OF_SILENCE) >= now).map(shown).collect(),
            rounds: rounds.into_iter().map(|(round, labels)| Round { round, labels }).collect(),
            peer_bytes: total(|peer| peer.peer_bytes),
            origin_bytes: total(|peer| peer.origin_bytes),
        }
    }
}
