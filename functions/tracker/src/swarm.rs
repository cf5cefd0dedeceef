//! Stores a swarm's records. There is no list of the peers, because every peer that joined would have to write to it.

use braidcast_storage::{Record, RecordKey, Records, Result, Revision, Swapped, WallTime};
use fastrand::Rng;
use futures::future::try_join_all;

use crate::limits::RECORD_LIFETIME;
use crate::peer::{Hint, Key, Peer, from_record, key_of, to_record};

/// DynamoDB takes 1,000 writes a second to a partition, so this many partitions serve 120,000 peers.
const SHARDS: u64 = 8;
/// Each network hint has this many seats. A seat is a record that points to a peer that recently gave the hint.
const SEATS: u64 = 64;

#[derive(Clone, Copy)]
pub struct Swarm<'a> {
    records: &'a dyn Records,
    pub key: Key,
}

/// Returns the peer in a seat, and the round in which it took the seat.
fn occupant_of(seat: &Record) -> Option<(Key, u32)> {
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
        let expires = WallTime::now() + RECORD_LIFETIME;
        self.records.swap(&self.record_key(peer.key), expected, peer.to_bytes(), Some(expires)).await
    }

    pub async fn remove(&self, peer: Key) -> Result<()> {
        self.records.remove(&self.record_key(peer)).await
    }

    /// Returns a random sample of the peers. Records are named by hash, so those that follow any point are a fair
    /// sample. A large swarm takes one query, and a small one may take a query for every shard.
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

    /// Returns up to `limit` peers, taken evenly from all shards.
    pub async fn list(&self, limit: usize) -> Result<Vec<Peer>> {
        let read = async |shard| self.records.query_up_to(&self.shard(shard), limit / SHARDS as usize).await;
        Ok(peers_in(try_join_all((0..SHARDS).map(read)).await?.concat()))
    }

    /// Returns up to `count` peers that recently gave this hint, starting from a random seat.
    pub async fn with_hint(&self, hint: Hint, count: usize, random: &mut Rng) -> Result<Vec<Key>> {
        let seats = self.seats(hint);
        let mut found = self.records.query(&seats, Some(&name(random.u64(..SEATS))), count).await?.items;
        if found.len() < count {
            found.extend(self.records.query(&seats, None, count - found.len()).await?.items);
        }
        Ok(found.iter().filter_map(|seat| Some(occupant_of(seat)?.0)).collect())
    }

    /// Lists a peer under its hint. Its key decides which seat it gets, so it can never hold two. A newcomer always
    /// takes its seat, so that the members of a crowd do not all find the same few peers.
    pub async fn take_seat(&self, peer: &Peer, hint: Hint) -> Result<()> {
        let key = RecordKey { partition: self.seats(hint), name: name(peer.key / SHARDS % SEATS) };
        let seat = self.records.get(&key).await?;
        let occupant = seat.as_ref().and_then(occupant_of);
        if peer.reports == 1 || occupant.is_none_or(|(_, round)| round < peer.round) {
            let value = to_record(&(peer.key, peer.round));
            let expires = WallTime::now() + RECORD_LIFETIME;
            // A conflict does not matter: the peer that won the seat is just as useful.
            let _ = self.records.swap(&key, seat.map(|seat| seat.revision), value, Some(expires)).await?;
        }
        Ok(())
    }
}

fn peers_in(records: Vec<Record>) -> Vec<Peer> {
    records.iter().filter_map(|record| Peer::from_bytes(&record.value)).collect()
}
