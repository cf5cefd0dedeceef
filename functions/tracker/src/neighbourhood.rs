//! Reads the few peer records that one decision needs. Their number does not grow with the swarm.

use std::collections::BTreeMap;

use braidcast_storage::Result;
use fastrand::Rng;

use crate::features::CANDIDATES;
use crate::peer::{Key, Peer};
use crate::settings::Role;
use crate::swarm::Swarm;

/// The peers to sample at random. A viewer without a hint samples `PEERS_BY_HINT` more.
const RANDOM_PEERS: usize = 14;
/// The extra peers to sample when more than three quarters of the first sample have left.
const RESAMPLED_PEERS: usize = 100;
/// The peers to look up that gave the same network hint as the viewer.
const PEERS_BY_HINT: usize = 8;
/// The peers to take from the contacts of the viewer's links.
const TWO_HOP_PEERS: usize = 8;
/// Two-hop peers are looked for behind this many of the viewer's fastest links.
const LINKS_FOLLOWED: usize = 3;
/// The peers to take from the viewer's former fast links.
const FORMER_PEERS: usize = 2;

pub struct Neighbourhood {
    /// Every record that was read, except the viewer's own.
    pub known: BTreeMap<Key, Peer>,
    /// Possible candidates. Those from the most promising sources come first, since not all may fit.
    found: Vec<Key>,
}

/// Estimates the swarm's current round from some of its peers.
///
/// Peers that have left lag behind, so it takes a round near the highest. It skips the very highest, which could belong
/// to a peer that reports too often.
pub fn swarm_round<'a>(peers: impl Iterator<Item = &'a Peer>) -> u32 {
    let mut rounds: Vec<u32> = peers.map(|peer| peer.round).collect();
    rounds.sort_unstable_by(|a, b| b.cmp(a));
    let upper_quartile = (rounds.len() / 4).max(1);
    rounds.get(upper_quartile).or(rounds.first()).copied().unwrap_or(0)
}

/// Returns the peers that the viewer's fastest links know and the viewer does not, the most promising first.
fn two_hop_peers(own: &Peer, known: &BTreeMap<Key, Peer>, random: &mut Rng) -> Vec<Key> {
    let mut paths: Vec<(f32, Key)> = Vec::new();
    for link in own.links.iter().take(LINKS_FOLLOWED) {
        let Some(first_mbps) = link.mbps else { continue };
        let Some(between) = known.get(&link.peer) else { continue };
        for next in between.contacts().filter(|next| own.contact(next.peer).is_none()) {
            let Some(second_mbps) = next.mbps else { continue };
            // A path is only as fast as the hop that the viewer measured, whatever the peer in between claims.
            let path_mbps = first_mbps.min(second_mbps);
            paths.push((path_mbps * (1.0 + random.f32()), next.peer));
        }
    }
    paths.sort_by(|a, b| b.0.total_cmp(&a.0));
    paths.into_iter().map(|(_, peer)| peer).filter(|peer| *peer != own.key).take(TWO_HOP_PEERS).collect()
}

impl Neighbourhood {
    pub async fn read(swarm: Swarm<'_>, own: &Peer, random: &mut Rng) -> Result<Self> {
        let mut found: Vec<Key> = own.links.iter().map(|link| link.peer).collect();
        let mut for_sample = random.fork();
        let mut for_hint = random.fork();
        let hinted = async {
            let Some(hint) = own.hint else { return Ok(Vec::new()) };
            swarm.with_hint(hint, PEERS_BY_HINT, &mut for_hint).await
        };
        let sample_size = if own.hint.is_some() { RANDOM_PEERS } else { RANDOM_PEERS + PEERS_BY_HINT };
        let sample = swarm.sample(sample_size.max(2 * own.slots), &mut for_sample);
        let (linked, mut strangers, hinted) = futures::try_join!(swarm.get_many(&found), sample, hinted)?;
        let has_left = |peer: &Peer| !peer.is_present_at(own.round);
        if strangers.iter().filter(|peer| has_left(peer)).count() * 4 > strangers.len() * 3 {
            strangers.extend(swarm.sample(RESAMPLED_PEERS, random).await?.into_iter().filter(|peer| !has_left(peer)));
        }
        let stranger_keys: Vec<Key> = strangers.iter().map(|peer| peer.key).collect();
        let mut known: BTreeMap<_, _> = linked.into_iter().chain(strangers).map(|peer| (peer.key, peer)).collect();

        let formerly_fast = own.former.iter().filter(|contact| contact.is_fast());
        found.extend(formerly_fast.take(FORMER_PEERS).map(|contact| contact.peer));
        found.extend(two_hop_peers(own, &known, random));
        found.extend(hinted);
        let unread: Vec<Key> =
            found[own.links.len()..].iter().copied().filter(|peer| !known.contains_key(peer)).collect();
        known.extend(swarm.get_many(&unread).await?.into_iter().map(|peer| (peer.key, peer)));
        known.remove(&own.key);
        found.extend(stranger_keys);
        Ok(Self { known, found })
    }

    /// Returns the peers that `own` may be told to connect to.
    pub fn candidates(&self, own: &Peer) -> Vec<&Peer> {
        if own.role == Role::Alone {
            return Vec::new();
        }
        let may_link = |peer: &Peer| own.link(peer.key).is_some() || (!peer.is_full() && peer.is_present_at(own.round));
        let mut candidates: Vec<&Peer> = Vec::new();
        for peer in self.found.iter().filter_map(|key| self.known.get(key)) {
            if peer.role == Role::Shares && may_link(peer) && candidates.iter().all(|other| other.key != peer.key) {
                candidates.push(peer);
            }
        }
        // Existing links take at most half of the list. The slowest make way for strangers.
        let linked = candidates.iter().take_while(|peer| own.link(peer.key).is_some()).count();
        candidates.drain(linked.min(CANDIDATES / 2)..linked);
        candidates.truncate(CANDIDATES);
        candidates
    }
}
