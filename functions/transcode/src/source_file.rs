//! The only way that a source's bytes are read: by ranges, pinned to its version.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use braidcast_jobs::{Progress, Source};
use braidcast_storage::BlobReader;
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::runtime::Handle;

use crate::error::{Error, Result};
use crate::limits::MAX_FETCH_BYTES;
use crate::renumbering::{HEADER_BYTES, Renumbering};

/// A header or a seek's first look. On S3 a smaller read would take no less time.
const LEAST_FETCH_BYTES: u64 = 32 << 10;

/// Its reads block, so it is for threads outside the async runtime.
pub struct SourceFile {
    pub source: Source,
    store: Arc<dyn BlobReader>,
    runtime: Handle,
    progress: Progress,
    bytes_read: AtomicU64,
    expected: [AtomicU64; 2],
    failure: OnceLock<Error>,
    /// The last read and where it starts: a segment's sound and its pictures lie among each other.
    latest: Mutex<(u64, Bytes)>,
}

impl SourceFile {
    /// `store` is the library or, for a piece of a live stream, the state. A piece is small, and is read whole.
    pub fn open(source: Source, store: Arc<dyn BlobReader>, progress: Progress) -> Result<Arc<Self>> {
        let (runtime, uploads) = (Handle::current(), source.feed.iter().flat_map(|feed| &feed.uploads));
        let reads = uploads.map(|upload| store.read(&upload.key, None, 0..upload.size));
        let whole = Bytes::from(runtime.block_on(try_join_all(reads))?.concat());
        let (bytes_read, (expected, failure)) = (AtomicU64::new(whole.len() as u64), Default::default());
        Ok(Arc::new(Self {
            source,
            store,
            runtime,
            progress,
            bytes_read,
            expected,
            failure,
            latest: (0, whole).into(),
        }))
    }

    /// Another source in the same store.
    pub fn sibling(&self, source: Source) -> Result<Arc<Self>> {
        Self::open(source, self.store.clone(), self.progress.clone())
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let range = range.start..range.end.min(self.source.size);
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
        let read = self.runtime.block_on(self.store.read(&self.source.key, Some(&self.source.version), range));
        let bytes = read.map_err(|error| self.failure.get_or_init(|| error.into()).clone())?;
        self.bytes_read.fetch_add(bytes.len() as u64, Relaxed);
        self.progress.advance();
        Ok(bytes)
    }

    /// A demuxer takes a failed read for damage or the end. This says which it was, and must be asked.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Lets cursors fetch this range in few, large reads.
    pub fn expect(&self, range: Range<u64>) {
        self.expected[0].store(range.start, Relaxed);
        self.expected[1].store(range.end, Relaxed);
    }

    pub fn take_bytes_read(&self) -> u64 {
        self.bytes_read.swap(0, Relaxed)
    }

    pub fn cursor(self: &Arc<Self>) -> Cursor {
        Cursor {
            file: self.clone(),
            renumberings: Vec::new(),
            position: 0,
            buffer: Bytes::new(),
            buffer_start: 0,
            run_start: 0,
        }
    }
}

/// The file as a stream, with read-ahead.
pub struct Cursor {
    file: Arc<SourceFile>,
    renumberings: Vec<Renumbering>,
    position: u64,
    buffer: Bytes,
    buffer_start: u64,
    /// Where the reader last started to read in a row without that being expected.
    run_start: u64,
}

impl Cursor {
    pub fn renumbered(self, renumberings: &[Renumbering]) -> Self {
        Self { renumberings: renumberings.into(), ..self }
    }

    fn read_renumbered(&self, range: Range<u64>) -> Result<Bytes> {
        if self.renumberings.is_empty() || range.start >= self.file.source.size {
            return self.file.read(range);
        }
        // A header may lie across either end.
        let start = range.start.saturating_sub(HEADER_BYTES);
        let mut bytes = self.file.read(start..range.end + HEADER_BYTES)?.to_vec();
        self.renumberings.iter().for_each(|renumbering| renumbering.apply(start, &mut bytes));
        bytes.truncate((range.end - start) as usize);
        Ok(Bytes::from(bytes).slice((range.start - start) as usize..))
    }

    fn buffered(&self) -> Range<u64> {
        self.buffer_start..self.buffer_start + self.buffer.len() as u64
    }

    fn fetch(&mut self) -> Result<()> {
        self.file.check()?;
        let (at, expected) = (self.position, self.file.expected[0].load(Relaxed)..self.file.expected[1].load(Relaxed));
        if at != self.buffered().end || expected.contains(&self.buffer_start) {
            self.run_start = at;
        }
        // Guessing half as much again as has been read in a row wastes at most a third.
        let length = if expected.contains(&at) { expected.end - at } else { (at - self.run_start) / 2 };
        self.buffer = self.read_renumbered(at..at + length.clamp(LEAST_FETCH_BYTES, MAX_FETCH_BYTES))?;
        self.buffer_start = at;
        Ok(())
    }
}

impl Read for Cursor {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if !self.buffered().contains(&self.position) {
            self.fetch().map_err(io::Error::other)?;
        }
        let count = (&self.buffer[(self.position - self.buffer_start) as usize..]).read(into)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.file.source.size.checked_add_signed(by),
        };
        self.position =
            position.filter(|position| i64::try_from(*position).is_ok()).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
