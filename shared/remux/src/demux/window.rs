//! Moves forwards through a file, and fetches it in large reads.

use braidcast_storage::Result;
use bytes::{Buf, Bytes};

use super::packet::{MAX_READ_BYTES, Reach, ReadSource};

/// This much is read beyond the expected end, because the last packets usually lie just past it.
const SPARE_BYTES: u64 = 128 << 10;

pub struct Window<'a> {
    source: &'a dyn ReadSource,
    reach: Reach,
    position: u64,
    /// The file's bytes from `position` on, as far as they have been fetched.
    buffer: Bytes,
    has_fetched_the_end: bool,
}

impl<'a> Window<'a> {
    pub fn new(source: &'a dyn ReadSource, position: u64, reach: Reach) -> Self {
        Self { source, reach, position, buffer: Bytes::new(), has_fetched_the_end: false }
    }

    /// Returns the number of bytes that are left before the limit.
    pub fn room(&self) -> u64 {
        self.reach.limit.saturating_sub(self.position)
    }

    /// Returns all that is buffered. That is at least `count` bytes, unless the file ends sooner.
    pub fn peek(&mut self, count: usize) -> Result<&Bytes> {
        if self.buffer.len() < count && !self.has_fetched_the_end {
            // Past the expected end, each read is as long as the overshoot so far.
            let guess = self.reach.expected_end.abs_diff(self.position).saturating_add(SPARE_BYTES);
            let length = guess.min(MAX_READ_BYTES).max(count as u64);
            self.buffer = self.source.read_file(self.position..self.position.saturating_add(length))?;
            self.has_fetched_the_end = (self.buffer.len() as u64) < length;
        }
        Ok(&self.buffer)
    }

    /// Returns `None` if the file ends first.
    pub fn take(&mut self, count: usize) -> Result<Option<Bytes>> {
        let buffer = self.peek(count)?;
        let taken = (buffer.len() >= count).then(|| buffer.slice(..count));
        self.skip(count as u64);
        Ok(taken)
    }

    pub fn skip(&mut self, count: u64) {
        self.position = self.position.saturating_add(count);
        self.buffer.advance(count.min(self.buffer.len() as u64) as usize);
    }
}

#[cfg(test)]
pub mod tests {
    use std::ops::Range;

    use braidcast_media::Ticks;

    use super::*;

    pub struct InMemory(pub Bytes);

    impl ReadSource for InMemory {
        fn read_file(&self, range: Range<u64>) -> Result<Bytes> {
            let within = |at: u64| at.min(self.0.len() as u64) as usize;
            Ok(self.0.slice(within(range.start)..within(range.end)))
        }

        fn read_table(&self, _: Range<u64>) -> Result<Bytes> {
            unreachable!("only an MP4 has a table")
        }
    }

    pub fn whole(file: &InMemory) -> Window<'_> {
        Window::new(file, 0, Reach { until: Ticks::MAX, expected_end: 0, limit: u64::MAX })
    }
}
