//! The interface of the record store.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{Page, Result, WallTime, Write, update};

pub(crate) const RECORDS_PER_PAGE: usize = 1000;
const REMOVALS_AT_ONCE: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RecordKey {
    pub partition: String,
    pub name: String,
}

impl RecordKey {
    pub fn new(partition: impl Into<String>, name: impl Into<String>) -> Self {
        Self { partition: partition.into(), name: name.into() }
    }
}

/// A revision is random and not a counter, so that a record that was deleted and made again never looks unchanged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Revision(pub i64);

impl Revision {
    pub fn random() -> Self {
        Self(fastrand::i64(0..))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub key: RecordKey,
    pub value: Vec<u8>,
    pub revision: Revision,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Swapped {
    Done,
    /// The record is not at the expected revision. A store that retries may also report this for a write that landed.
    Conflict,
}

/// Small values that change. Reads see every finished write, and an expired record counts as absent.
#[async_trait]
pub trait Records: Send + Sync {
    async fn get(&self, key: &RecordKey) -> Result<Option<Record>>;

    /// Returns the records that exist, each once, in any order.
    async fn get_many(&self, keys: &[RecordKey]) -> Result<Vec<Record>>;

    /// Writes if the record is at `expected`, where `None` expects no record. A full disk refuses only new records.
    async fn swap(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        self.swap_to(key, expected, Revision::random(), value, expires).await
    }

    /// Swaps as `swap` does, for a writer that needs to know the new `revision`. That must be random.
    async fn swap_to(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        revision: Revision,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped>;

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped>;

    /// Returns the records of a partition whose names sort after `after`.
    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>>;

    /// Returns once all finished writes would survive a power cut. They survive a crash of the program even without
    /// this.
    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Does what `sync` does, and also erases every copy of a deleted record from the store's files.
    async fn scrub(&self) -> Result<()> {
        self.sync().await
    }

    /// Returns the first `limit` records of a partition, reading as many pages as that takes.
    async fn query_up_to(&self, partition: &str, limit: usize) -> Result<Vec<Record>> {
        let mut page = self.query(partition, None, limit.min(RECORDS_PER_PAGE)).await?;
        while let Some(after) = page.next
            && page.items.len() < limit
        {
            let more = self.query(partition, Some(&after), (limit - page.items.len()).min(RECORDS_PER_PAGE)).await?;
            page.items.extend(more.items);
            page.next = more.next;
        }
        Ok(page.items)
    }

    /// Writes over whatever is there.
    async fn put(&self, key: &RecordKey, value: Vec<u8>, expires: Option<WallTime>) -> Result<()> {
        update(self, key, |_| Ok((Write::Put { value: value.clone(), expires }, ()))).await
    }

    /// Deletes whatever is there.
    async fn remove(&self, key: &RecordKey) -> Result<()> {
        update(self, key, |_| Ok((Write::Delete, ()))).await
    }

    async fn remove_all(&self, keys: &[RecordKey]) -> Result<()> {
        let removals: Vec<_> = keys.iter().map(|key| self.remove(key)).collect();
        stream::iter(removals).buffer_unordered(REMOVALS_AT_ONCE).try_collect().await
    }

    /// Deletes every record of a partition, and returns how many there were.
    async fn clear(&self, partition: &str) -> Result<usize> {
        let records = self.query_up_to(partition, usize::MAX).await?;
        let keys: Vec<RecordKey> = records.into_iter().map(|record| record.key).collect();
        self.remove_all(&keys).await?;
        Ok(keys.len())
    }
}
