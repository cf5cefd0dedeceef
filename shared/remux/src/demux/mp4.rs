//! Reads an MP4's packets by the table that the probe stored.

use std::collections::VecDeque;
use std::ops::Range;

use braidcast_media::Ticks;
use braidcast_media::packet_table::{self, PacketRow, ROWS_PER_PAGE, TablePages};
use braidcast_storage::{Result, StoreError};
use bytes::Bytes;

use super::packet::{MAX_READ_BYTES, ReadSource};

/// A reader takes a few packets past the last frame that it wants.
const SPARE_ROWS: usize = 8;

/// A page past the last one is empty.
pub fn read_page(source: &dyn ReadSource, table: &TablePages, page: usize) -> Result<Vec<PacketRow>> {
    let Some(range) = table.bytes_of(page) else { return Ok(Vec::new()) };
    let damaged = || StoreError::unavailable("a packet table in the cache is damaged");
    packet_table::read_page(&source.read_table(range)?).ok_or_else(damaged)
}

pub struct TablePackets {
    next_page: usize,
    rows: VecDeque<PacketRow>,
    fetched: Range<u64>,
    bytes: Bytes,
}

impl TablePackets {
    pub fn open(source: &dyn ReadSource, table: &TablePages, row: usize) -> Result<Self> {
        let page = row / ROWS_PER_PAGE;
        let rows = read_page(source, table, page)?.into_iter().skip(row % ROWS_PER_PAGE).collect();
        Ok(Self { next_page: page + 1, rows, fetched: 0..0, bytes: Bytes::new() })
    }

    /// Skips the audio packets that end before `pts`, as far as the current page goes.
    pub fn skip_to(&mut self, pts: Ticks) {
        self.rows.drain(..self.rows.partition_point(|row| row.pts <= pts).saturating_sub(1));
    }

    /// The caller means to read up to the time `until`, which decides how much is fetched at once.
    pub fn next(
        &mut self,
        source: &dyn ReadSource,
        table: &TablePages,
        until: Ticks,
    ) -> Result<Option<(PacketRow, Bytes)>> {
        loop {
            if self.rows.is_empty() {
                self.rows = read_page(source, table, self.next_page)?.into();
                self.next_page += 1;
            }
            let Some(row) = self.rows.pop_front() else { return Ok(None) };
            if row.position < self.fetched.start || row.bytes().end > self.fetched.end {
                self.fetched = self.span_from(&row, until);
                self.bytes = source.read_file(self.fetched.clone())?;
            }
            let start = (row.position - self.fetched.start) as usize;
            let range = start..start + row.size as usize;
            // A decoder would take an empty packet for the end of the stream.
            if !range.is_empty() && range.end <= self.bytes.len() {
                return Ok(Some((row, self.bytes.slice(range))));
            }
        }
    }

    /// The bytes of `first` and of the later rows that will be wanted too, as far as one read can cover them.
    fn span_from(&self, first: &PacketRow, until: Ticks) -> Range<u64> {
        let wanted = self.rows.partition_point(|row| row.dts <= until) + SPARE_ROWS;
        let within_reach =
            |row: &&PacketRow| row.position >= first.position && row.bytes().end - first.position <= MAX_READ_BYTES;
        let ends = self.rows.iter().take(wanted).take_while(within_reach).map(|row| row.bytes().end);
        first.position..ends.fold(first.bytes().end, u64::max)
    }
}
