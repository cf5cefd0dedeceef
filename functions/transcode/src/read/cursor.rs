//! Presents a source as a stream of bytes, for a demuxer.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use braidcast_storage::Result;
use bytes::Bytes;

use super::source_file::SourceFile;
use crate::index::{HEADER_BYTES, Renumbering};
use crate::limits::MAX_FETCH_BYTES;

/// This is enough for a header, or for the first look after a seek. On S3 a smaller read would take just as long.
const LEAST_FETCH_BYTES: u64 = 32 << 10;

/// A seekable reader of a source, which fetches ahead of its position.
pub struct Cursor {
    file: Arc<SourceFile>,
    renumberings: Vec<Renumbering>,
    /// These bytes are shown in place of the file's own, from this position on.
    overlay: (u64, Vec<u8>),
    position: u64,
    buffer: Bytes,
    buffer_start: u64,
    /// The current run of consecutive reads began here. Expected ranges do not count.
    run_start: u64,
}

impl Cursor {
    pub fn new(file: &Arc<SourceFile>) -> Self {
        Self {
            file: file.clone(),
            renumberings: Vec::new(),
            overlay: (0, Vec::new()),
            position: 0,
            buffer: Bytes::new(),
            buffer_start: 0,
            run_start: 0,
        }
    }

    pub fn renumbered(self, renumberings: &[Renumbering]) -> Self {
        Self { renumberings: renumberings.into(), ..self }
    }

    pub fn overlaid(self, position: u64, bytes: Vec<u8>) -> Self {
        Self { overlay: (position, bytes), ..self }
    }

    fn read_renumbered(&self, range: Range<u64>) -> Result<Bytes> {
        if self.renumberings.is_empty() || range.start >= self.file.source.size() {
            return self.file.read(range);
        }
        // A packet's header may straddle either end of the range.
        let start = range.start.saturating_sub(HEADER_BYTES);
        let mut bytes = self.file.read(start..range.end + HEADER_BYTES)?.to_vec();
        for renumbering in &self.renumberings {
            renumbering.apply(start, &mut bytes);
        }
        bytes.truncate((range.end - start) as usize);
        Ok(Bytes::from(bytes).slice((range.start - start) as usize..))
    }

    fn buffered(&self) -> Range<u64> {
        self.buffer_start..self.buffer_start + self.buffer.len() as u64
    }

    fn fetch(&mut self) -> Result<()> {
        self.file.check()?;
        let at = self.position;
        let expected = self.file.expected();
        if at != self.buffered().end || expected.contains(&self.buffer_start) {
            self.run_start = at;
        }
        // Reading ahead by half of the current run wastes at most a third of the bytes.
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
        let (overlay_start, overlay) = &self.overlay;
        for (position, byte) in (*overlay_start..).zip(overlay) {
            if (self.position..self.position + count as u64).contains(&position) {
                into[(position - self.position) as usize] = *byte;
            }
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.file.source.size().checked_add_signed(by),
        };
        self.position =
            position.filter(|position| i64::try_from(*position).is_ok()).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
