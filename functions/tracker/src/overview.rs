//! A summary of a swarm, for the console.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use utoipa::ToSchema;

use crate::neighbourhood::swarm_round;
use crate::peer::{Contact, Peer};
use crate::{LABELS, Link, label_of};

#[derive(Serialize, ToSchema)]
pub struct Overview {
    /// The peers that still report. For a very large swarm this is a sample.
    peers: Vec<Shown>,
    /// The viewers' labels in each recent round of reports, oldest first.
    rounds: Vec<Round>,
    peer_bytes: u64,
    origin_bytes: u64,
}

/// One peer of the swarm.
#[derive(Serialize, ToSchema)]
struct Shown {
    peer: String,
    /// The label of its latest report, from `bad` to `excellent`. Null if it played nothing.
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
        for peer in peers {
            for ago in 0..peer.qoes.len() {
                if let Some(qoe) = peer.qoe(ago) {
                    let round = peer.round.saturating_sub(ago as u32);
                    rounds.entry(round).or_default()[label_of(qoe)] += 1;
                }
            }
        }
        let named_link = |link: &Contact| Some(Link { peer: names.get(&link.peer)?.to_string(), mbps: link.mbps });
        let shown = |peer: &Peer| Shown {
            peer: peer.name.clone(),
            label: peer.qoe(0).map(|qoe| LABELS[label_of(qoe)]),
            links: peer.links.iter().filter_map(named_link).collect(),
        };
        let now = swarm_round(peers.iter());
        let total = |of: fn(&Peer) -> u64| peers.iter().map(of).fold(0, u64::saturating_add);
        Self {
            peers: peers.iter().filter(|peer| peer.is_present_at(now)).map(shown).collect(),
            rounds: rounds.into_iter().map(|(round, labels)| Round { round, labels }).collect(),
            peer_bytes: total(|peer| peer.peer_bytes),
            origin_bytes: total(|peer| peer.origin_bytes),
        }
    }
}
