//! Where each packet of an MP4 lies.
//!
//! FFmpeg reads an MP4's whole index to open it: megabytes for a film, and more than the segment that a job wants.
//! So the probe stores that index again in small pages, and a job reads one page and then just its own packets.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::ffmpeg::{IndexEntry, Stamp};

pub const ROWS_PER_PAGE: usize = 1024;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Row {
    pub position: u64,
    pub size: u32,
    pub dts: i64,
    pub pts: i64,
    pub key: bool,
    pub hidden: bool,
}

impl Row {
    /// For a packet that is shown `lead` after it is decoded.
    pub fn of(entry: IndexEntry, lead: i64) -> Self {
        let IndexEntry { position, timestamp, size, key, hidden } = entry;
        Self { position, size, dts: timestamp, pts: timestamp.saturating_add(lead), key, hidden }
    }

    pub fn bytes(&self) -> Range<u64> {
        self.position..self.position + u64::from(self.size)
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { pts: Some(self.pts), dts: Some(self.dts), duration: 0, key: self.key, hidden: self.hidden }
    }
}

/// A row as its differences from the one before, which postcard's varints make small.
type Packed = (i64, u32, i64, i64, u8);

/// Where one track's pages start in the table's blob, and where the last ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct TablePages(Vec<u64>);

impl TablePages {
    /// Appends the rows to `blob`.
    pub fn write(rows: &[Row], blob: &mut Vec<u8>) -> Self {
        let mut offsets = vec![blob.len() as u64];
        for page in rows.chunks(ROWS_PER_PAGE) {
            let pack = |(row, last): (&Row, &Row)| -> Packed {
                let gap = row.position.wrapping_sub(last.bytes().end) as i64;
                let flags = u8::from(row.key) | u8::from(row.hidden) << 1;
                (gap, row.size, row.dts.wrapping_sub(last.dts), row.pts.wrapping_sub(row.dts), flags)
            };
            let packed: Vec<Packed> = page.iter().zip([Row::default()].iter().chain(page)).map(pack).collect();
            *blob = postcard::to_extend(&packed, std::mem::take(blob)).expect("plain data serializes");
            offsets.push(blob.len() as u64);
        }
        Self(offsets)
    }

    pub fn page_count(&self) -> usize {
        self.0.len() - 1
    }

    /// `None` past the last page.
    pub fn bytes_of(&self, page: usize) -> Option<Range<u64>> {
        Some(*self.0.get(page)?..*self.0.get(page + 1)?)
    }
}

pub fn read_page(bytes: &[u8]) -> Option<Vec<Row>> {
    let unpack = |last: &mut Row, (gap, size, step, lead, flags): Packed| {
        let (position, dts) = (last.bytes().end.wrapping_add_signed(gap), last.dts.wrapping_add(step));
        *last = Row { position, size, dts, pts: dts.wrapping_add(lead), key: flags & 1 != 0, hidden: flags & 2 != 0 };
        Some(*last)
    };
    Some(postcard::from_bytes::<Vec<Packed>>(bytes).ok()?.into_iter().scan(Row::default(), unpack).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_page_reads_back_alone() {
        let mut random = fastrand::Rng::with_seed(3);
        let row = |_| Row {
            position: random.u64(..1 << 40),
            size: random.u32(..),
            dts: random.i64(..),
            pts: random.i64(..),
            key: random.bool(),
            hidden: random.bool(),
        };
        let (rows, mut blob) = ((0..2500).map(row).collect::<Vec<_>>(), vec![9; 7]);
        let pages = TablePages::write(&rows, &mut blob);
        for (page, expected) in rows.chunks(ROWS_PER_PAGE).enumerate() {
            let Range { start, end } = pages.bytes_of(page).unwrap();
            assert_eq!(read_page(&blob[start as usize..end as usize]).unwrap(), expected);
        }
        assert_eq!(pages.bytes_of(3), None);
    }
}
