//! A source with its index, from the cache or from a fresh probe.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use braidcast_jobs::{Role, Source};
use braidcast_storage::{Blobs, StoreError};
use bytes::Bytes;
use tokio::runtime::Handle;

use crate::error::Result;
use crate::index::{Index, TrackId, TrackIndex};
use crate::probe::{index_piece, probe};
use crate::source_file::SourceFile;

const INDEX_BLOB: &str = "index";
const TABLE_BLOB: &str = "table";

/// Its methods block.
pub struct Indexed {
    pub file: Arc<SourceFile>,
    pub index: Index,
    cache: Arc<dyn Blobs>,
    /// Held by the worker that made it, so that even a cache too small for it cannot stop playback.
    table: OnceLock<Bytes>,
}

impl Indexed {
    /// The index is cache like any segment: where it has been evicted, the source is probed again.
    pub fn open(file: Arc<SourceFile>, cache: Arc<dyn Blobs>) -> Result<Self> {
        let (index, table) = match file.source.feed.as_deref().map(|feed| &feed.role) {
            // Surveying a piece takes less time than storing what was found would.
            Some(Role::Piece { opening, place }) => {
                let opening = match stored_index(opening, &*cache)? {
                    Some(index) => index,
                    None => probe_and_store(&file.sibling(opening.clone())?, &*cache)?.0,
                };
                index_piece(&file, &opening, place).map(|(index, table)| (index, Bytes::from(table).into()))?
            }
            _ => match stored_index(&file.source, &*cache)? {
                Some(index) => (index, OnceLock::new()),
                None => probe_and_store(&file, &*cache).map(|(index, table)| (index, table.into()))?,
            },
        };
        Ok(Self { file, index, cache, table })
    }

    pub fn track(&self, id: TrackId) -> &TrackIndex {
        match id {
            TrackId::Video => &self.index.video.as_ref().expect("only sources with pictures get here").track,
            TrackId::Audio(number) => &self.index.audio[usize::from(number)].track,
        }
    }

    pub fn read_table(&self, range: Range<u64>) -> Result<Bytes> {
        let table = match self.table.get() {
            Some(table) => table,
            None => match Handle::current()
                .block_on(self.cache.get_range(&self.file.source.blob_key(TABLE_BLOB), range.clone()))
            {
                Err(StoreError::Gone(_)) => {
                    let (_, table) = probe_and_store(&self.file, &*self.cache)?;
                    self.table.get_or_init(|| table)
                }
                page => return Ok(page?),
            },
        };
        Ok(table.slice(range.start as usize..range.end as usize))
    }
}

fn stored_index(source: &Source, cache: &dyn Blobs) -> Result<Option<Index>> {
    let stored = Handle::current().block_on(cache.get(&source.blob_key(INDEX_BLOB)))?;
    Ok(stored.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
}

fn probe_and_store(file: &Arc<SourceFile>, cache: &dyn Blobs) -> Result<(Index, Bytes)> {
    let probed = probe(file);
    // A store that failed must not be taken for a broken file.
    file.check()?;
    let (index, table) = probed.map(|(index, table)| (index, Bytes::from(table)))?;
    let (index_key, table_key) = (file.source.blob_key(INDEX_BLOB), file.source.blob_key(TABLE_BLOB));
    let store_index = cache.create(&index_key, postcard::to_stdvec(&index).expect("plain data serializes").into());
    Handle::current().block_on(async { tokio::try_join!(store_index, cache.create(&table_key, table.clone())) })?;
    Ok((index, table))
}
