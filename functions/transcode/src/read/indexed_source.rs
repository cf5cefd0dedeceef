//! A source together with its index.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use braidcast_remux::ReadSource;
use braidcast_storage::Result;
use bytes::Bytes;

use super::source_file::SourceFile;
use crate::index::{Index, Landmark};

/// Reads a range of the blob that holds a source's packet tables.
pub type TableReader = Box<dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync>;

/// Its reads block the thread.
pub struct IndexedSource {
    pub file: Arc<SourceFile>,
    pub index: Index,
    table: TableReader,
    /// A skimmed file's landmarks. Each search adds to them, which shortens the next.
    pub(super) landmarks: Mutex<Vec<Landmark>>,
}

impl IndexedSource {
    pub fn new(file: Arc<SourceFile>, index: Index, table: TableReader) -> Self {
        let landmarks = index.skim.as_ref().map(|skim| skim.landmarks.clone()).unwrap_or_default();
        Self { file, index, table, landmarks: landmarks.into() }
    }
}

impl ReadSource for IndexedSource {
    fn read_file(&self, range: Range<u64>) -> Result<Bytes> {
        self.file.read(range)
    }

    fn read_table(&self, range: Range<u64>) -> Result<Bytes> {
        (self.table)(range)
    }
}
