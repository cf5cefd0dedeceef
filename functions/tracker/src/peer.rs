//! A peer's one record.

use std::net::IpAddr;
use std::time::UNIX_EPOCH;

use ipnet::IpNet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::limits::ROUNDS_OF_SILENCE;
use crate::report::{Report, USUAL_SLOTS};
use crate::settings::Role;

const FORMAT: u8 = 1;
/// With these the record stays within one of DynamoDB's write units.
const REMEMBERED_CONTACTS: usize = 24;
const REMEMBERED_REPORTS: usize = 40;

/// The paper's bound for a fast link.
pub const FAST_MBPS: f32 = 10.0;

/// Stands for a name, in fewer bytes.
pub type Key = u64;

pub fn key_of(name: &str) -> Key {
    Key::from_be_bytes(*Sha256::digest(name).first_chunk().expect("a hash is longer"))
}

/// A swarm's records last minutes, so one in another format is simply treated as missing.
pub fn from_record<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes.strip_prefix(&[FORMAT])?).ok()
}

pub fn to_record(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![FORMAT]).expect("plain data serializes")
}

pub fn hash_of(token: &str) -> [u8; 16] {
    *Sha256::digest(token).first_chunk().expect("a hash is longer")
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hint {
    pub key: Key,
    pub subnet: Option<IpNet>,
}

impl Hint {
    /// An address stands for its subnet. Any other text is a name for a place.
    pub fn of(text: &str) -> Option<Self> {
        let around = |address: IpAddr| IpNet::new(address, if address.is_ipv4() { 24 } else { 64 }).ok();
        let subnet = text.parse().ok().or_else(|| around(text.parse().ok()?)).map(|subnet: IpNet| subnet.trunc());
        (!text.is_empty())
            .then(|| Self { key: key_of(&subnet.map_or(text.into(), |subnet| subnet.to_string())), subnet })
    }
}

/// A peer that it is or was linked to, or could not reach.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    pub peer: Key,
    /// `None` if nothing has come over the link.
    pub mbps: Option<f32>,
    pub shares_hint: bool,
}

impl Contact {
    pub fn is_fast(&self) -> bool {
        self.mbps >= Some(FAST_MBPS)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub key: Key,
    pub token_hash: [u8; 16],
    pub hint: Option<Hint>,
    pub role: Role,
    pub slots: usize,
    pub reports: u32,
    /// The swarm's clock, as near as this peer knows it. It ticks with each report.
    pub round: u32,
    /// Microseconds, only to tell which of two reported last.
    pub reported_at: u64,
    /// In hundredths, for each of its latest reports, the latest last.
    pub qoes: Vec<Option<u8>>,
    /// The fastest first.
    pub links: Vec<Contact>,
    /// The latest first.
    pub former: Vec<Contact>,
    /// What it was last told to connect to.
    pub wants: Vec<Key>,
    pub peer_bytes: u64,
    pub origin_bytes: u64,
}

impl Peer {
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        from_record(bytes)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        to_record(self)
    }

    /// So many reports ago.
    pub fn qoe(&self, ago: usize) -> Option<f32> {
        Some(f32::from((*self.qoes.iter().nth_back(ago)?)?) / 100.0)
    }

    pub fn link(&self, peer: Key) -> Option<&Contact> {
        self.links.iter().find(|link| link.peer == peer)
    }

    pub fn contacts(&self) -> impl Iterator<Item = &Contact> {
        self.links.iter().chain(&self.former)
    }

    pub fn contact(&self, peer: Key) -> Option<&Contact> {
        self.contacts().find(|contact| contact.peer == peer)
    }

    /// The links that it can expect to hold next: those that it wants, and the fast ones, which the other end will.
    pub fn commitments(&self) -> usize {
        self.wants.len() + self.links.iter().filter(|link| link.is_fast() && !self.wants.contains(&link.peer)).count()
    }

    pub fn has_token(&self, token: &str) -> bool {
        self.token_hash == hash_of(token)
    }

    pub fn is_present_at(&self, round: u32) -> bool {
        self.round.saturating_add(ROUNDS_OF_SILENCE) >= round
    }

    pub fn is_full(&self) -> bool {
        self.commitments() >= 2 * self.slots
    }

    pub fn shares_hint(&self, other: &Self) -> bool {
        self.hint.is_some() && self.hint == other.hint
    }

    /// Its record once it has made `report`.
    pub fn after(&self, report: &Report) -> Self {
        let key = key_of(&report.peer);
        let slots = report.slots.unwrap_or(USUAL_SLOTS);
        let mut links: Vec<Contact> = Vec::new();
        for (peer, mbps) in report.links.iter().map(|link| (key_of(&link.peer), link.mbps)) {
            let known = self.contact(peer);
            if peer != key && links.iter().all(|link| link.peer != peer) {
                links.push(Contact { peer, mbps: mbps.or(known.and_then(|known| known.mbps)), shares_hint: false });
            }
        }
        links.sort_by(|a, b| b.mbps.unwrap_or(-1.0).total_cmp(&a.mbps.unwrap_or(-1.0)));
        links.truncate(2 * slots.max(1));

        let unreached = self.wants.iter().map(|&peer| Contact { peer, mbps: None, shares_hint: false });
        let mut former: Vec<Contact> = Vec::new();
        for contact in unreached.chain(self.contacts().copied()) {
            if links.iter().chain(&former).all(|other| other.peer != contact.peer) {
                former.push(contact);
            }
        }
        former.truncate(REMEMBERED_CONTACTS);
        let earlier = &self.qoes[self.qoes.len().saturating_sub(REMEMBERED_REPORTS - 1)..];
        Self {
            name: report.peer.clone(),
            key,
            hint: report.network.as_deref().map_or(self.hint, Hint::of),
            slots,
            reports: self.reports.saturating_add(1),
            round: self.round.saturating_add(1),
            reported_at: UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            qoes: [earlier, &[report.qoe().map(|qoe| (qoe * 100.0 + 0.01) as u8)]].concat(),
            links,
            former,
            wants: self.wants.clone(),
            peer_bytes: self.peer_bytes.saturating_add(report.peer_bytes),
            origin_bytes: self.origin_bytes.saturating_add(report.origin_bytes),
            ..*self
        }
    }
}
