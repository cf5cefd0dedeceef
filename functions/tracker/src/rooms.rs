//! Who is listening for offers. A room is one info hash within a swarm: for a player, one quality or sound track.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::mpsc::Sender;

use crate::limits::REPORT_SECONDS;
use crate::peer::{Key, Peer};
use crate::settings::Role;

/// By then a peer that reports would have told of a new link.
const REPORTED_WITHIN: Duration = Duration::from_secs(2 * REPORT_SECONDS as u64);
/// Of a large room, only so many are looked at for a spare offer.
const LOOKED_AT: usize = 24;

pub struct Member {
    pub outbox: Sender<Value>,
    pub role: Role,
    pub slots: usize,
    /// Those with whom it has exchanged an offer and an answer, and when.
    links: HashMap<Key, Instant>,
    /// Those who have an offer of its latest announcement, and so may answer.
    offered: Vec<Key>,
    place: usize,
}

#[derive(Default)]
pub struct Room {
    members: HashMap<Key, Member>,
    /// For drawing one at random.
    order: Vec<Key>,
}

impl Room {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn member(&self, key: Key) -> Option<&Member> {
        self.members.get(&key)
    }

    /// `own` is its record. One that reports for itself is believed about which of its links are left.
    pub fn enter(&mut self, own: &Peer, reports_itself: bool, outbox: &Sender<Value>) {
        let member = self.members.entry(own.key).or_insert_with(|| {
            self.order.push(own.key);
            let outbox = outbox.clone();
            let links = HashMap::new();
            let place = self.order.len() - 1;
            Member { outbox, role: own.role, slots: own.slots, links, offered: Vec::new(), place }
        });
        member.role = own.role;
        member.slots = own.slots;
        let is_over = |other: &Key, since: &mut Instant| {
            reports_itself && own.link(*other).is_none() && since.elapsed() > REPORTED_WITHIN
        };
        let over: Vec<Key> = member.links.extract_if(is_over).map(|(other, _)| other).collect();
        self.unlink(own.key, over);
    }

    pub fn leave(&mut self, key: Key) {
        let Some(member) = self.members.remove(&key) else { return };
        self.order.swap_remove(member.place);
        if let Some(moved) = self.order.get(member.place).and_then(|moved| self.members.get_mut(moved)) {
            moved.place = member.place;
        }
        self.unlink(key, member.links.into_keys());
    }

    fn unlink(&mut self, key: Key, others: impl IntoIterator<Item = Key>) {
        for other in others {
            self.members.get_mut(&other).map(|other| other.links.remove(&key));
        }
    }

    /// Who gets its offers: those that the model chose, and then, if too few of them are in this room, whoever has
    /// not proved slow.
    pub fn addressees(&mut self, own: &Peer, reports_itself: bool, offers: usize) -> Vec<Key> {
        let Some(member) = self.members.get(&own.key).filter(|member| member.role != Role::Alone) else {
            return Vec::new();
        };
        let can_take = |key: &Key| {
            let has_room = |other: &Member| other.role == Role::Shares && other.links.len() < 2 * other.slots;
            *key != own.key && !member.links.contains_key(key) && self.members.get(key).is_some_and(has_room)
        };
        // A stock player never closes a link, so it gets no more once its slots are taken.
        let free = (if reports_itself { 2 } else { 1 } * own.slots).saturating_sub(member.links.len()).min(offers);
        let mut chosen: Vec<Key> = own.wants.iter().copied().filter(can_take).take(free).collect();
        let count = self.order.len();
        let lacking = own.slots.saturating_sub(member.links.len() + chosen.len());
        let from_anywhere =
            self.order.iter().copied().cycle().skip(fastrand::usize(..count)).take(count.min(LOOKED_AT));
        let is_slow =
            |key: &Key| own.former.iter().any(|known| known.peer == *key && known.mbps.is_some() && !known.is_fast());
        let spare: Vec<Key> =
            from_anywhere.filter(|key| can_take(key) && !is_slow(key) && !chosen.contains(key)).collect();
        chosen.extend(spare.into_iter().take(lacking.min(free - chosen.len())));
        self.members.get_mut(&own.key).expect("it was just read").offered.clone_from(&chosen);
        chosen
    }

    /// The member that made the offer, if `from` was given one.
    pub fn answered(&mut self, from: Key, to: Key) -> Option<&Member> {
        let offered = &mut self.members.get_mut(&to)?.offered;
        offered.swap_remove(offered.iter().position(|key| *key == from)?);
        self.members.get_mut(&from)?.links.insert(to, Instant::now());
        let offerer = self.members.get_mut(&to)?;
        offerer.links.insert(from, Instant::now());
        Some(offerer)
    }
}
