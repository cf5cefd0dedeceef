//! A record store that counts its reads and writes.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use braidcast_storage::{Memory, Page, Record, RecordKey, Records, Result, Revision, Swapped, WallTime};

#[derive(Default)]
pub struct Counted {
    store: Memory,
    counts: Mutex<Counts>,
}

#[derive(Default)]
pub struct Counts {
    /// The records read. A query that finds nothing counts as one.
    pub read: usize,
    writes: HashMap<RecordKey, usize>,
}

impl Counts {
    pub fn written(&self) -> usize {
        self.writes.values().sum()
    }

    pub fn most_to_a_key(&self) -> usize {
        self.writes.values().copied().max().unwrap_or(0)
    }

    pub fn most_to_a_partition(&self) -> usize {
        let mut totals = HashMap::<&str, usize>::new();
        for (key, count) in &self.writes {
            *totals.entry(&key.partition).or_default() += count;
        }
        totals.into_values().max().unwrap_or(0)
    }
}

impl Counted {
    /// Returns the counts since the previous call, and resets them.
    pub fn take(&self) -> Counts {
        std::mem::take(&mut self.counts())
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().expect("counting does not panic")
    }
}

#[async_trait]
impl Records for Counted {
    async fn get(&self, key: &RecordKey) -> Result<Option<Record>> {
        self.counts().read += 1;
        self.store.get(key).await
    }

    async fn get_many(&self, keys: &[RecordKey]) -> Result<Vec<Record>> {
        self.counts().read += keys.len();
        self.store.get_many(keys).await
    }

    async fn swap_to(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        revision: Revision,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        *self.counts().writes.entry(key.clone()).or_default() += 1;
        self.store.swap_to(key, expected, revision, value, expires).await
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped> {
        *self.counts().writes.entry(key.clone()).or_default() += 1;
        Records::delete(&self.store, key, expected).await
    }

    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>> {
        let page = self.store.query(partition, after, limit).await?;
        self.counts().read += page.items.len().max(1);
        Ok(page)
    }
}
