//! Reads a source's bytes. Every read is of a range, and fails if the file has been replaced.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use braidcast_jobs::{Progress, Source};
use braidcast_storage::{BlobReader, Result, StoreError};
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::runtime::Handle;

/// Its reads block, so it must be used outside the async runtime's threads.
pub struct SourceFile {
    pub source: Source,
    store: Arc<dyn BlobReader>,
    runtime: Handle,
    progress: Progress,
    bytes_read: AtomicU64,
    expected: [AtomicU64; 2],
    failure: OnceLock<StoreError>,
    /// The start and the bytes of the last read. They are often wanted again, because audio and video are interleaved.
    latest: Mutex<(u64, Bytes)>,
}

impl SourceFile {
    /// `store` is the library for a file, and the state for a live piece. A piece is small, so it is read whole at
    /// once.
    pub fn open(source: Source, store: Arc<dyn BlobReader>, progress: Progress) -> Result<Arc<Self>> {
        let runtime = Handle::current();
        let uploads = if let Source::Live(live) = &source { &live.uploads[..] } else { &[] };
        let reads = uploads.iter().map(|upload| store.read(&upload.blob, None, 0..upload.size));
        let whole = Bytes::from(runtime.block_on(try_join_all(reads))?.concat());
        let bytes_read = AtomicU64::new(whole.len() as u64);
        Ok(Arc::new(Self {
            source,
            store,
            runtime,
            progress,
            bytes_read,
            expected: Default::default(),
            failure: OnceLock::new(),
            latest: (0, whole).into(),
        }))
    }

    /// Opens another source in the same store.
    pub fn sibling(&self, source: Source) -> Result<Arc<Self>> {
        Self::open(source, self.store.clone(), self.progress.clone())
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let range = range.start..range.end.min(self.source.size());
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let mut latest = self.latest.lock().expect("reading does not panic");
        let held = range.start.checked_sub(latest.0).filter(|skip| *skip < latest.1.len() as u64);
        let held = held.map_or(Bytes::new(), |skip| {
            latest.1.slice(skip as usize..latest.1.len().min((range.end - latest.0) as usize))
        });
        let missing = range.start + held.len() as u64..range.end;
        if missing.is_empty() {
            return Ok(held);
        }
        let fetched = self.fetch(missing)?;
        *latest = (range.start, if held.is_empty() { fetched } else { [held, fetched].concat().into() });
        Ok(latest.1.clone())
    }

    fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let Source::File(file) = &self.source else { unreachable!("a live piece is held whole") };
        let read = self.runtime.block_on(self.store.read(&file.video, Some(&file.version), range));
        let bytes = read.map_err(|error| self.failure.get_or_init(|| error).clone())?;
        self.bytes_read.fetch_add(bytes.len() as u64, Relaxed);
        self.progress.advance();
        Ok(bytes)
    }

    /// Fails if any read has failed. Call it after demuxing, because a demuxer takes a failed read for damage or the
    /// end.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Announces that a range is about to be read, so that cursors fetch it in a few large reads.
    pub fn expect(&self, range: Range<u64>) {
        self.expected[0].store(range.start, Relaxed);
        self.expected[1].store(range.end, Relaxed);
    }

    pub fn expected(&self) -> Range<u64> {
        self.expected[0].load(Relaxed)..self.expected[1].load(Relaxed)
    }

    pub fn take_bytes_read(&self) -> u64 {
        self.bytes_read.swap(0, Relaxed)
    }
}
