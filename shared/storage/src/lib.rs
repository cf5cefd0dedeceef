//! The blob store and the record store that functions share, with an embedded implementation of each.

mod ballast;
mod blobs;
mod cdn;
mod disk;
mod events;
mod eviction;
mod folder;
mod listing;
mod memory;
mod records;
mod sqlite;
mod time;
mod update;
mod versioned;
mod writing;

pub use blobs::{BEST_PREFIX, BlobInfo, BlobReader, Blobs, CACHE_PREFIX, Created};
pub use cdn::{Cdn, NoCdn};
pub use disk::DiskSpace;
pub use events::{EVENT_RETENTION, Event, EventLog};
pub use folder::Folder;
pub use memory::Memory;
pub use records::{Record, RecordKey, Records, Revision, Swapped};
pub use sqlite::Sqlite;
pub use time::WallTime;
pub use update::{Seen, Write, update, update_from};
pub use versioned::Versioned;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// The blob, or the version that was asked for, no longer exists.
    #[error("{0} was replaced or deleted")]
    Gone(String),
    /// Asking again will not help.
    #[error("{key} {reason}")]
    Refused { key: String, reason: &'static str },
    /// Deleting still works, and makes room.
    #[error("the disk that holds the state is full: delete recordings, or free some space on it")]
    Full,
    /// Asking again may help.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}

impl StoreError {
    pub fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::unavailable(error),
        }
    }
}

/// One page of a listing, in byte order of the keys. A page may be short or empty without being the last.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The key to continue after, or `None` on the last page.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// Makes a page from up to `limit + 1` items. The extra item only shows that there are more.
    fn from_overfetched(mut items: Vec<T>, limit: usize, key: impl Fn(&T) -> &str) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        let next = if has_more { items.last().map(|item| key(item).to_owned()) } else { None };
        Self { items, next }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(StoreError::unavailable)?
}
