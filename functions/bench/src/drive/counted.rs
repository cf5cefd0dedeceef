use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use braidcast_storage::{Memory, Page, Record, RecordKey, Records, Result, Revision, Swapped, WallTime};

/// Records in memory, with a count of what is done to them.
#[derive(Default)]
pub struct Counted(Memory, Mutex<Counts>);

#[derive(Default)]
pub struct Counts {
    /// A query that finds nothing counts as one.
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
        self.writes.iter().for_each(|(key, count)| *totals.entry(&key.partition).or_default() += count);
        totals.into_values().max().unwrap_or(0)
    }
}

impl Counted {
    /// Since the last time.
    pub fn take(&self) -> Counts {
        std::mem::take(&mut self.counts())
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.1.lock().expect("counting does not panic")
    }
}

#[async_trait]
impl Records for Counted {
    async fn get(&self, key: &RecordKey) -> Result<Option<Record>> {
        self.counts().read += 1;
        self.0.get(key).await
    }

    async fn get_many(&self, keys: &[RecordKey]) -> Result<Vec<Record>> {
        self.counts().read += keys.len();
        self.0.get_many(keys).await
    }

    async fn swap(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        *self.counts().writes.entry(key.clone()).or_default() += 1;
        self.0.swap(key, expected, value, expires).await
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped> {
        *self.counts().writes.entry(key.clone()).or_default() += 1;
        Records::delete(&self.0, key, expected).await
    }

    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>> {
        let page = self.0.query(partition, after, limit).await?;
        self.counts().read += page.items.len().max(1);
        Ok(page)
    }
}
