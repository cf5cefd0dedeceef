//! A source together with its index.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::source_file::SourceFile;
use crate::error::{Error, Result};
use crate::index::{Index, PacketRow, TablePages, read_page};

/// Reads a range of the blob that holds a source's packet tables.
pub type TableReader = Box<dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync>;

/// Its reads block the thread.
pub struct IndexedSource {
    pub file: Arc<SourceFile>,
    pub index: Index,
    pub read_table: TableReader,
}

impl IndexedSource {
    /// A page past the last one is empty.
    pub fn page_of(&self, table: &TablePages, page: usize) -> Result<Vec<PacketRow>> {
        let Some(range) = table.bytes_of(page) else { return Ok(Vec::new()) };
        let damaged = || Error::internal("its packet table in the cache is damaged");
        read_page(&(self.read_table)(range)?).ok_or_else(damaged)
    }
}
