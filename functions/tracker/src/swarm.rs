//! A swarm in the store. There is no list of its peers, which every join would have to write.

use braidcast_storage::{Record, RecordKey, Records, Result, Revision, Swapped, WallTime};
use fastrand::Rng;
use futures::future::try_join_all;

use crate::limits::RECORD_LIFETIME;
use crate::peer::{Hint, Key, Peer, from_record, key_of, to_record};

/// DynamoDB takes 1,000 writes a second to a partition, so these serve 120,000 peers.
const SHARDS: u64 = 8;
/// For each hint, so many records point to peers that gave it lately.
const SEATS: u64 = 64;

#[derive(Clone, Copy)]
pub struct Swarm<'a> {
    records: &'a dyn Records,
    pub key: Key,
}

/// Who sits in a seat, and since which round.
fn sitting_in(seat: &Record) -> Option<(Key, u32)> {
    from_record(&seat.value)
}

fn name(key: Key) -> String {
    format!("{key:016x}")
}

impl<'a> Swarm<'a> {
    pub fn new(records: &'a dyn Records, name: &str) -> Self {
        Self { records, key: key_of(name) }
    }

    fn shard(&self, number: u64) -> String {
        format!("swarms/{:016x}/{}", self.key, number % SHARDS)
    }

    fn seats(&self, hint: Hint) -> String {
        format!("swarms/{:016x}/hints/{:016x}", self.key, hint.key)
    }

    fn record_key(&self, peer: Key) -> RecordKey {
        RecordKey { partition: self.shard(peer), name: name(peer) }
    }

    pub async fn get(&self, peer: Key) -> Result<Option<(Peer, Revision)>> {
        let record = self.records.get(&self.record_key(peer)).await?;
        Ok(record.map(|record| (Peer::from_bytes(&record.value).unwrap_or_default(), record.revision)))
    }

    pub async fn get_many(&self, peers: &[Key]) -> Result<Vec<Peer>> {
        let keys: Vec<_> = peers.iter().map(|peer| self.record_key(*peer)).collect();
        Ok(if keys.is_empty() { Vec::new() } else { peers_in(self.records.get_many(&keys).await?) })
    }

    pub async fn write(&self, peer: &Peer, expected: Option<Revision>) -> Result<Swapped> {
        self.records
            .swap(&self.record_key(peer.key), expected, peer.to_bytes(), Some(WallTime::now() + RECORD_LIFETIME))
            .await
    }

    pub async fn remove(&self, peer: Key) -> Result<()> {
        self.records.remove(&self.record_key(peer)).await
    }

    /// Records are named by hash, so those that follow any point are a fair sample. A large swarm takes one query, and
    /// the smallest goes once round the shards.
    pub async fn sample(&self, count: usize, random: &mut Rng) -> Result<Vec<Peer>> {
        let first = random.u64(..SHARDS);
        let start = name(random.u64(..));
        let mut found = Vec::new();
        for turn in 0..=SHARDS {
            if found.len() < count {
                let after = (turn == 0).then_some(start.as_str());
                found.extend(self.records.query(&self.shard(first + turn), after, count - found.len()).await?.items);
            }
        }
        Ok(peers_in(found))
    }

    /// Up to `limit`, evenly from all shards.
    pub async fn list(&self, limit: usize) -> Result<Vec<Peer>> {
        let read = async |shard| self.records.query_up_to(&self.shard(shard), limit / SHARDS as usize).await;
        Ok(peers_in(try_join_all((0..SHARDS).map(read)).await?.concat()))
    }

    pub async fn with_hint(&self, hint: Hint, count: usize, random: &mut Rng) -> Result<Vec<Key>> {
        let seats = self.seats(hint);
        let mut found = self.records.query(&seats, Some(&name(random.u64(..SEATS))), count).await?.items;
        if found.len() < count {
            found.extend(self.records.query(&seats, None, count - found.len()).await?.items);
        }
        Ok(found.iter().filter_map(|seat| Some(sitting_in(seat)?.0)).collect())
    }

    /// A peer can only ever take one seat. Newcomers always do, so that a crowd does not all find the same few.
    pub async fn take_seat(&self, peer: &Peer, hint: Hint) -> Result<()> {
        let key = RecordKey { partition: self.seats(hint), name: name(peer.key / SHARDS % SEATS) };
        let seat = self.records.get(&key).await?;
        let sitting = seat.as_ref().and_then(sitting_in);
        if peer.reports == 1 || sitting.is_none_or(|(_, round)| round < peer.round) {
            let value = to_record(&(peer.key, peer.round));
            // Whoever won a race for it will do as well.
            let _ = self
                .records
                .swap(&key, seat.map(|seat| seat.revision), value, Some(WallTime::now() + RECORD_LIFETIME))
                .await?;
        }
        Ok(())
    }
}

fn peers_in(records: Vec<Record>) -> Vec<Peer> {
    records.iter().filter_map(|record| Peer::from_bytes(&record.value)).collect()
}
