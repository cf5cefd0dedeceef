//! Tracks which peers are listening for WebRTC offers. A room is one info hash within a swarm. A player uses one for
//! each rendition.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::mpsc::Sender;

use crate::limits::REPORT_SECONDS;
use crate::peer::{Key, Peer};
use crate::settings::Role;

/// A peer that makes its own reports will have mentioned a new link within this time.
const REPORTED_WITHIN: Duration = Duration::from_secs(2 * REPORT_SECONDS as u64);
/// The search for someone to take a spare offer looks at no more than this many members.
const MAX_MEMBERS_SCANNED: usize = 24;

pub struct Member {
    pub outbox: Sender<Value>,
    pub role: Role,
    pub slots: usize,
    /// The members with which it has exchanged an offer and an answer, and when it did so.
    links: HashMap<Key, Instant>,
    /// The members that got an offer from its latest announcement. Only they may answer.
    offered: Vec<Key>,
    /// Its index in the room's `order`.
    position: usize,
}

#[derive(Default)]
pub struct Room {
    members: HashMap<Key, Member>,
    /// The members' keys in a list, so that one can be drawn at random.
    order: Vec<Key>,
}

impl Room {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn member(&self, key: Key) -> Option<&Member> {
        self.members.get(&key)
    }

    /// Adds or updates the member whose record is `own`. If it makes its own reports, the links that it no longer
    /// reports are dropped.
    pub fn enter(&mut self, own: &Peer, reports_itself: bool, outbox: &Sender<Value>) {
        let member = self.members.entry(own.key).or_insert_with(|| {
            self.order.push(own.key);
            Member {
                outbox: outbox.clone(),
                role: own.role,
                slots: own.slots,
                links: HashMap::new(),
                offered: Vec::new(),
                position: self.order.len() - 1,
            }
        });
        member.role = own.role;
        member.slots = own.slots;
        let is_closed = |other: &Key, since: &mut Instant| {
            reports_itself && own.link(*other).is_none() && since.elapsed() > REPORTED_WITHIN
        };
        let closed: Vec<Key> = member.links.extract_if(is_closed).map(|(other, _)| other).collect();
        self.unlink(own.key, closed);
    }

    pub fn leave(&mut self, key: Key) {
        let Some(member) = self.members.remove(&key) else { return };
        self.order.swap_remove(member.position);
        if let Some(moved) = self.order.get(member.position).and_then(|moved| self.members.get_mut(moved)) {
            moved.position = member.position;
        }
        self.unlink(key, member.links.into_keys());
    }

    fn unlink(&mut self, key: Key, others: impl IntoIterator<Item = Key>) {
        for other in others {
            if let Some(other) = self.members.get_mut(&other) {
                other.links.remove(&key);
            }
        }
    }

    /// Chooses the members that get this peer's offers. The model's choices come first. If too few of them are in this
    /// room, any member that has not proved slow will do.
    pub fn offer_recipients(&mut self, own: &Peer, reports_itself: bool, offers: usize) -> Vec<Key> {
        let Some(member) = self.members.get(&own.key).filter(|member| member.role != Role::Alone) else {
            return Vec::new();
        };
        let can_take = |key: &Key| {
            let has_room = |other: &Member| other.role == Role::Shares && other.links.len() < 2 * other.slots;
            *key != own.key && !member.links.contains_key(key) && self.members.get(key).is_some_and(has_room)
        };
        // A stock player, which makes no reports, never closes a link. So it gets no more once its slots are taken.
        let max_links = if reports_itself { 2 * own.slots } else { own.slots };
        let free = max_links.saturating_sub(member.links.len()).min(offers);
        let mut chosen: Vec<Key> = own.wants.iter().copied().filter(can_take).take(free).collect();
        let count = self.order.len();
        let lacking = own.slots.saturating_sub(member.links.len() + chosen.len());
        let from_random_start =
            self.order.iter().copied().cycle().skip(fastrand::usize(..count)).take(count.min(MAX_MEMBERS_SCANNED));
        let is_slow =
            |key: &Key| own.former.iter().any(|known| known.peer == *key && known.mbps.is_some() && !known.is_fast());
        let spare: Vec<Key> =
            from_random_start.filter(|key| can_take(key) && !is_slow(key) && !chosen.contains(key)).collect();
        chosen.extend(spare.into_iter().take(lacking.min(free - chosen.len())));
        self.members.get_mut(&own.key).expect("it was just read").offered.clone_from(&chosen);
        chosen
    }

    /// Links the two members and returns `to`, provided that `from` was sent one of its offers.
    pub fn answered(&mut self, from: Key, to: Key) -> Option<&Member> {
        let offered = &mut self.members.get_mut(&to)?.offered;
        offered.swap_remove(offered.iter().position(|key| *key == from)?);
        self.members.get_mut(&from)?.links.insert(to, Instant::now());
        let offerer = self.members.get_mut(&to)?;
        offerer.links.insert(from, Instant::now());
        Some(offerer)
    }
}
