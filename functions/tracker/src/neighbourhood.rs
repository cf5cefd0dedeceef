//! The few records that one decision rests on, however large the swarm.

use std::collections::BTreeMap;

use braidcast_storage::Result;
use fastrand::Rng;

use crate::features::CANDIDATES;

use crate::peer::{Key, Peer};
use crate::settings::Role;
use crate::swarm::Swarm;

/// Without a hint there is room for more, and more need of them.
const AT_RANDOM: usize = 14;
/// More, when most of those turn out to have left.
const AFTER_AN_EXODUS: usize = 100;
const WITH_THE_HINT: usize = 8;
const THROUGH_LINKS: usize = 8;
const FROM_THE_PAST: usize = 2;
/// Of a peer's links, the fastest are looked through.
const LINKS_FOLLOWED: usize = 3;

pub struct Neighbourhood {
    pub known: BTreeMap<Key, Peer>,
    /// In the order of how promising their source is, since not all may fit.
    found: Vec<Key>,
}

/// A swarm's round, by some of its peers. Those who left lag behind, so it is taken from near the top, but never from
/// the very top, where one peer that reports in a hurry would be.
pub fn round_of<'a>(peers: impl Iterator<Item = &'a Peer>) -> u32 {
    let mut rounds: Vec<u32> = peers.map(|peer| peer.round).collect();
    rounds.sort_unstable_by(|a, b| b.cmp(a));
    rounds.get((rounds.len() / 4).max(1)).or(rounds.first()).copied().unwrap_or(0)
}

impl Neighbourhood {
    pub async fn read(swarm: Swarm<'_>, own: &Peer, random: &mut Rng) -> Result<Self> {
        let mut found: Vec<Key> = own.links.iter().map(|link| link.peer).collect();
        let mut for_sample = random.fork();
        let mut for_hint = random.fork();
        let hinted = async {
            let Some(hint) = own.hint else { return Ok(Vec::new()) };
            swarm.with_hint(hint, WITH_THE_HINT, &mut for_hint).await
        };
        let sample =
            swarm.sample((AT_RANDOM + own.hint.map_or(WITH_THE_HINT, |_| 0)).max(2 * own.slots), &mut for_sample);
        let (linked, mut strangers, hinted) = futures::try_join!(swarm.get_many(&found), sample, hinted)?;
        let has_left = |peer: &Peer| !peer.is_present_at(own.round);
        if strangers.iter().filter(|peer| has_left(peer)).count() * 4 > strangers.len() * 3 {
            strangers.extend(swarm.sample(AFTER_AN_EXODUS, random).await?.into_iter().filter(|peer| !has_left(peer)));
        }
        let stranger_keys: Vec<Key> = strangers.iter().map(|peer| peer.key).collect();
        let mut known: BTreeMap<_, _> = linked.into_iter().chain(strangers).map(|peer| (peer.key, peer)).collect();

        // A peer's word on others counts only as far as our own measurement of that peer.
        let mut paths: Vec<(f32, Key)> = Vec::new();
        for link in own.links.iter().take(LINKS_FOLLOWED) {
            let onward = known
                .get(&link.peer)
                .into_iter()
                .flat_map(Peer::contacts)
                .filter(|next| own.contact(next.peer).is_none());
            paths
                .extend(onward.filter_map(|next| Some((link.mbps?.min(next.mbps?) * (1.0 + random.f32()), next.peer))));
        }
        paths.sort_by(|a, b| b.0.total_cmp(&a.0));
        found.extend(
            own.former.iter().filter(|contact| contact.is_fast()).take(FROM_THE_PAST).map(|contact| contact.peer),
        );
        found.extend(paths.into_iter().map(|(_, peer)| peer).filter(|peer| *peer != own.key).take(THROUGH_LINKS));
        found.extend(hinted);
        let unread: Vec<Key> =
            found[own.links.len()..].iter().copied().filter(|peer| !known.contains_key(peer)).collect();
        known.extend(swarm.get_many(&unread).await?.into_iter().map(|peer| (peer.key, peer)));
        known.remove(&own.key);
        found.extend(stranger_keys);
        Ok(Self { known, found })
    }

    /// Those that `own` may be told to connect to.
    pub fn candidates(&self, own: &Peer) -> Vec<&Peer> {
        let may_link = |peer: &Peer| own.link(peer.key).is_some() || (!peer.is_full() && peer.is_present_at(own.round));
        let mut candidates: Vec<&Peer> = Vec::new();
        for peer in self.found.iter().filter_map(|key| self.known.get(key)).filter(|_| own.role != Role::Alone) {
            if peer.role == Role::Shares && may_link(peer) && candidates.iter().all(|other| other.key != peer.key) {
                candidates.push(peer);
            }
        }
        // With very many slots, the slowest links make way for strangers.
        let linked = candidates.iter().take_while(|peer| own.link(peer.key).is_some()).count();
        candidates.drain(linked.min(CANDIDATES / 2)..linked);
        candidates.truncate(CANDIDATES);
        candidates
    }
}
