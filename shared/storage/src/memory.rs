//! A blob store and a record store in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{
    BlobInfo, BlobReader, Blobs, Created, Page, Record, RecordKey, Records, Result, Revision, StoreError, Swapped,
    WallTime,
};

/// Both stores in one, for simulations. No call ever waits.
#[derive(Default)]
pub struct Memory {
    blobs: Mutex<BTreeMap<String, (Bytes, String)>>,
    records: Mutex<BTreeMap<RecordKey, (Record, Option<WallTime>)>>,
}

fn lock<T>(map: &Mutex<T>) -> MutexGuard<'_, T> {
    map.lock().expect("nothing panics while holding it")
}

fn unless_expired((record, expires): &(Record, Option<WallTime>)) -> Option<Record> {
    expires.is_none_or(|at| at > WallTime::now()).then(|| record.clone())
}

impl Memory {
    pub fn record_keys(&self) -> Vec<RecordKey> {
        lock(&self.records).keys().cloned().collect()
    }

    fn write(&self, key: &RecordKey, expected: Option<Revision>, new: Option<(Record, Option<WallTime>)>) -> Swapped {
        let mut records = lock(&self.records);
        if records.get(key).and_then(unless_expired).map(|record| record.revision) != expected {
            return Swapped::Conflict;
        }
        match new {
            Some(new) => records.insert(key.clone(), new),
            None => records.remove(key),
        };
        Swapped::Done
    }
}

#[async_trait]
impl BlobReader for Memory {
    async fn head(&self, key: &str) -> Result<Option<BlobInfo>> {
        Ok(lock(&self.blobs)
            .get(key)
            .map(|(bytes, version)| BlobInfo { size: bytes.len() as u64, version: version.clone() }))
    }

    async fn read(&self, key: &str, pinned: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        let found =
            lock(&self.blobs).get(key).filter(|(_, version)| pinned.is_none_or(|pinned| pinned == version)).cloned();
        let (bytes, _) = found.ok_or_else(|| StoreError::Gone(key.into()))?;
        Ok(bytes.slice(bytes.len().min(range.start as usize)..bytes.len().min(range.end as usize)))
    }

    async fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Page<String>> {
        let wanted = |key: &&String| key.starts_with(prefix) && Some(key.as_str()) > after;
        let found = lock(&self.blobs).keys().filter(wanted).take(limit + 1).cloned().collect();
        Ok(Page::from_overfetched(found, limit, |key| key))
    }
}

#[async_trait]
impl Blobs for Memory {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(lock(&self.blobs).get(key).map(|(bytes, _)| bytes.clone()))
    }

    async fn create(&self, key: &str, bytes: Bytes) -> Result<Created> {
        let mut created = Created::Earlier;
        lock(&self.blobs).entry(key.into()).or_insert_with(|| {
            created = Created::Now;
            (bytes, Revision::random().0.to_string())
        });
        Ok(created)
    }

    async fn delete(&self, key: &str) -> Result<()> {
        lock(&self.blobs).remove(key);
        Ok(())
    }
}

#[async_trait]
impl Records for Memory {
    async fn get(&self, key: &RecordKey) -> Result<Option<Record>> {
        Ok(lock(&self.records).get(key).and_then(unless_expired))
    }

    async fn get_many(&self, keys: &[RecordKey]) -> Result<Vec<Record>> {
        let records = lock(&self.records);
        Ok(keys
            .iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(|key| unless_expired(records.get(key)?))
            .collect())
    }

    async fn swap_to(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        revision: Revision,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        Ok(self.write(key, expected, Some((Record { key: key.clone(), value, revision }, expires))))
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped> {
        Ok(self.write(key, Some(expected), None))
    }

    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>> {
        let start = RecordKey { partition: partition.into(), name: after.unwrap_or_default().into() };
        let records = lock(&self.records);
        let in_partition =
            records.range((Excluded(start), Unbounded)).take_while(|(key, _)| key.partition == partition);
        let found = in_partition.filter_map(|(_, stored)| unless_expired(stored)).take(limit + 1).collect();
        Ok(Page::from_overfetched(found, limit, |record| &record.key.name))
    }
}
