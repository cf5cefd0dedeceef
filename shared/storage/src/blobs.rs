use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Page, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BlobInfo {
    pub size: u64,
    /// Changes whenever the bytes do.
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Created {
    Now,
    Earlier,
}

/// All that can be done to the library.
#[async_trait]
pub trait BlobReader: Send + Sync {
    async fn head(&self, key: &str) -> Result<Option<BlobInfo>>;

    /// The part of `range` that lies inside the blob. Fails with `Gone` if the blob is missing or not at `version`.
    async fn read(&self, key: &str, version: Option<&str>, range: Range<u64>) -> Result<Bytes>;

    /// The keys that start with `prefix` and sort after `after`.
    async fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Page<String>>;

    async fn list_all(&self, prefix: &str) -> Result<Vec<String>> {
        let mut page = self.list(prefix, None, 1000).await?;
        while let Some(after) = page.next {
            let more = self.list(prefix, Some(&after), 1000).await?;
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

    /// As [`BlobReader::read`] of any version, but it counts as a use of the blob, as `get` does.
    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        self.read(key, None, range).await
    }

    /// The first writer's bytes stay.
    async fn create(&self, key: &str, bytes: Bytes) -> Result<Created>;

    /// Deleting a missing blob succeeds.
    async fn delete(&self, key: &str) -> Result<()>;

    /// An address at which a client can fetch the blob without us, if the store has such a thing.
    async fn download_url(&self, _key: &str) -> Result<Option<String>> {
        Ok(None)
    }
}
