//! The record that the tracker keeps for each peer.

use std::net::IpAddr;
use std::time::UNIX_EPOCH;

use ipnet::IpNet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::limits::ROUNDS_OF_SILENCE;
use crate::report::{DEFAULT_SLOTS, Report};
use crate::settings::Role;

const FORMAT: u8 = 1;
/// These two limits keep the record within one DynamoDB write unit.
const REMEMBERED_CONTACTS: usize = 24;
const REMEMBERED_REPORTS: usize = 40;

/// A link counts as fast from this speed on, as in the GELS paper that the model follows.
pub const FAST_MBPS: f32 = 10.0;

/// The hash of a name, which takes fewer bytes to store.
pub type Key = u64;

pub fn key_of(name: &str) -> Key {
    Key::from_be_bytes(*Sha256::digest(name).first_chunk().expect("a hash is longer"))
}

/// Decodes a record. One in another format is treated as missing, because a swarm's records last only minutes.
pub fn from_record<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes.strip_prefix(&[FORMAT])?).ok()
}

pub fn to_record(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![FORMAT]).expect("plain data serializes")
}

pub fn hash_token(token: &str) -> [u8; 16] {
    *Sha256::digest(token).first_chunk().expect("a hash is longer")
}

/// A peer's own claim about which network it is on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hint {
    pub key: Key,
    pub subnet: Option<IpNet>,
}

impl Hint {
    /// Parses a hint. An IP address stands for its /24 or /64 subnet. Text that is neither an address nor a subnet is
    /// the name of a place.
    pub fn of(text: &str) -> Option<Self> {
        if text.is_empty() {
            return None;
        }
        let subnet_of = |address: IpAddr| IpNet::new(address, if address.is_ipv4() { 24 } else { 64 }).ok();
        let subnet = text.parse().ok().or_else(|| subnet_of(text.parse().ok()?)).map(|subnet: IpNet| subnet.trunc());
        let canonical = subnet.map_or(text.into(), |subnet| subnet.to_string());
        Some(Self { key: key_of(&canonical), subnet })
    }
}

/// Another peer that this one is linked to, was linked to, or failed to reach.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    pub peer: Key,
    /// The measured speed, or `None` if nothing has come over the link.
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
    /// The number of peers that it asks to be given. It accepts twice as many links.
    pub slots: usize,
    /// The number of reports that it has made.
    pub reports: u32,
    /// The swarm's logical clock, as far as this peer knows it. It advances with each report.
    pub round: u32,
    /// The time of its last report, in Unix microseconds.
    pub reported_at: u64,
    /// The QoE of each recent report, in hundredths, oldest first.
    pub qoes: Vec<Option<u8>>,
    /// Its current links, fastest first.
    pub links: Vec<Contact>,
    /// Its closed and failed links, latest first.
    pub former: Vec<Contact>,
    /// The peers that it was last told to connect to.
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

    /// Returns its QoE `ago` reports before the latest.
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

    /// Returns how many links the peer can expect to hold next: those that it was told to open, plus its other fast
    /// links, which the far ends will keep.
    pub fn commitments(&self) -> usize {
        self.wants.len() + self.links.iter().filter(|link| link.is_fast() && !self.wants.contains(&link.peer)).count()
    }

    pub fn has_token(&self, token: &str) -> bool {
        self.token_hash == hash_token(token)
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

    /// Returns this record, updated with `report`.
    pub fn after(&self, report: &Report) -> Self {
        let key = key_of(&report.peer);
        let slots = report.slots.unwrap_or(DEFAULT_SLOTS);
        let mut links: Vec<Contact> = Vec::new();
        for (peer, mbps) in report.links.iter().map(|link| (key_of(&link.peer), link.mbps)) {
            let known = self.contact(peer);
            if peer != key && links.iter().all(|link| link.peer != peer) {
                links.push(Contact { peer, mbps: mbps.or(known.and_then(|known| known.mbps)), shares_hint: false });
            }
        }
        // Links that have not been measured sort last.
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
        let earlier_qoes = &self.qoes[self.qoes.len().saturating_sub(REMEMBERED_REPORTS - 1)..];
        // The small margin keeps a rounding error from costing a whole hundredth.
        let latest_qoe = report.qoe().map(|qoe| (qoe * 100.0 + 0.01) as u8);
        Self {
            name: report.peer.clone(),
            key,
            hint: report.network.as_deref().map_or(self.hint, Hint::of),
            slots,
            reports: self.reports.saturating_add(1),
            round: self.round.saturating_add(1),
            reported_at: UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            qoes: [earlier_qoes, &[latest_qoe]].concat(),
            links,
            former,
            wants: self.wants.clone(),
            peer_bytes: self.peer_bytes.saturating_add(report.peer_bytes),
            origin_bytes: self.origin_bytes.saturating_add(report.origin_bytes),
            ..*self
        }
    }
}
