use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{Page, Result};

/// Everything under this prefix can be made again, so it may be evicted.
pub const CACHE_PREFIX: &str = "cache/";
/// This part of the cache costs far more to make again, so it is kept for longer.
pub const BEST_PREFIX: &str = "best/";

const KEYS_PER_PAGE: usize = 1000;
const DELETES_AT_ONCE: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BlobInfo {
    pub size: u64,
    /// The version changes whenever the bytes do.
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Created {
    Now,
    Earlier,
}

/// Read-only access to blobs. It is the only access that we have to the library.
#[async_trait]
pub trait BlobReader: Send + Sync {
    async fn head(&self, key: &str) -> Result<Option<BlobInfo>>;

    /// Reads the part of `range` that lies inside the blob. Fails with `Gone` if the blob is missing or not at
    /// `version`.
    async fn read(&self, key: &str, version: Option<&str>, range: Range<u64>) -> Result<Bytes>;

    /// Lists the keys that start with `prefix` and sort after `after`.
    async fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Page<String>>;

    async fn list_all(&self, prefix: &str) -> Result<Vec<String>> {
        let mut page = self.list(prefix, None, KEYS_PER_PAGE).await?;
        while let Some(after) = page.next {
            let more = self.list(prefix, Some(&after), KEYS_PER_PAGE).await?;
            page.items.extend(more.items);
            page.next = more.next;
        }
        Ok(page.items)
    }
}

/// Write-once blobs: a reader sees all of one or none of it.
#[async_trait]
pub trait Blobs: BlobReader {
    async fn get(&self, key: &str) -> Result<Option<Bytes>>;

    /// Reads like [`BlobReader::read`] with no version, and also records a use of the blob for eviction, as `get` does.
    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        self.read(key, None, range).await
    }

    /// If the key exists, its bytes are kept. A blob outside the cache survives a power cut once this returns.
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Created>;

    /// Deleting a missing blob succeeds.
    async fn delete(&self, key: &str) -> Result<()>;

    async fn delete_all(&self, keys: &[String]) -> Result<()> {
        let deletes: Vec<_> = keys.iter().map(|key| self.delete(key)).collect();
        stream::iter(deletes).buffer_unordered(DELETES_AT_ONCE).try_collect().await
    }

    /// Deletes every blob under `folder`, which ends in a slash, and returns how many there were.
    async fn delete_under(&self, folder: &str) -> Result<usize> {
        let mut deleted = 0;
        let mut after = None;
        // It goes page by page, so that a call that runs out of time has still made progress.
        loop {
            let page = self.list(folder, after.as_deref(), KEYS_PER_PAGE).await?;
            self.delete_all(&page.items).await?;
            deleted += page.items.len();
            after = page.next;
            if after.is_none() {
                return Ok(deleted);
            }
        }
    }

    /// Evicts cached blobs until an upload of `bytes` fits. Fails with `Full` if the upload would use the disk's
    /// reserve.
    async fn make_room(&self, _bytes: u64) -> Result<()> {
        Ok(())
    }

    /// Returns a URL at which a client can fetch the blob straight from the store, if the store offers one.
    async fn download_url(&self, _key: &str) -> Result<Option<String>> {
        Ok(None)
    }
}
