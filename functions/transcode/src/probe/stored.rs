//! Keeps a source's index in the cache, and probes the source again if the cache has dropped it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use braidcast_jobs::{JobInput, Role, Source};
use braidcast_media::Output;
use braidcast_storage::{Blobs, StoreError};
use bytes::Bytes;
use tokio::runtime::Handle;

use super::describe::probe;
use super::piece::index_piece;
use crate::error::{Error, Result};
use crate::index::Index;
use crate::read::{IndexedSource, SourceFile, TableReader};

const INDEX_BLOB: &str = "index";

pub fn open_indexed(file: Arc<SourceFile>, cache: Arc<dyn Blobs>) -> Result<IndexedSource> {
    let (index, table) = match file.source.role() {
        // Surveying a live piece takes less time than storing its index would.
        Some(Role::Piece { first, position }) => {
            let first = match stored_index(first, &*cache)? {
                Some(index) => index,
                None => probe_and_store(&file.sibling(first.clone())?, &*cache)?.0,
            };
            let (index, table) = index_piece(&file, &first, position)?;
            (index, OnceLock::from(Bytes::from(table)))
        }
        _ => match stored_index(&file.source, &*cache)? {
            Some(index) => (index, OnceLock::new()),
            None => probe_and_store(&file, &*cache).map(|(index, table)| (index, table.into()))?,
        },
    };
    Ok(IndexedSource::new(file.clone(), index, table_reader(file, cache, table)))
}

/// A worker that has built the table keeps it in `held`, so that playback goes on even if the cache is too small for it.
fn table_reader(file: Arc<SourceFile>, cache: Arc<dyn Blobs>, held: OnceLock<Bytes>) -> TableReader {
    Box::new(move |range: Range<u64>| {
        let slice = |table: &Bytes| table.slice(range.start as usize..range.end.min(table.len() as u64) as usize);
        if let Some(table) = held.get() {
            return Ok(slice(table));
        }
        match Handle::current().block_on(cache.get_range(&table_key(&file.source), range.clone())) {
            Err(StoreError::Gone(_)) => {
                let (_, table) = probe_and_store(&file, &*cache).map_err(as_store_error)?;
                Ok(slice(held.get_or_init(|| table)))
            }
            page => page,
        }
    })
}

/// The front reads the table too, as the output of a task.
fn table_key(source: &Source) -> String {
    JobInput::whole(source).blob_key(&Output::PacketTable)
}

/// The file has been probed before, so a failure this time is not the file's fault.
fn as_store_error(error: Error) -> StoreError {
    if let Error::Store(error) = error { error } else { StoreError::unavailable(error) }
}

fn stored_index(source: &Source, cache: &dyn Blobs) -> Result<Option<Index>> {
    let stored = Handle::current().block_on(cache.get(&source.blob_key(INDEX_BLOB)))?;
    Ok(stored.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
}

fn probe_and_store(file: &Arc<SourceFile>, cache: &dyn Blobs) -> Result<(Index, Bytes)> {
    let probed = probe(file);
    // A failure of the store must not be taken for a broken file.
    file.check()?;
    let (index, table) = probed?;
    let table = Bytes::from(table);
    let index_key = file.source.blob_key(INDEX_BLOB);
    let table_key = table_key(&file.source);
    let store_index = cache.create(&index_key, postcard::to_stdvec(&index).expect("plain data serializes").into());
    Handle::current().block_on(async { tokio::try_join!(store_index, cache.create(&table_key, table.clone())) })?;
    Ok((index, table))
}
