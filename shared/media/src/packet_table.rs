//! Where each packet of an MP4 lies.
//!
//! FFmpeg reads an MP4's whole index to open it, and a film's index is larger than a segment. So the probe stores a
//! copy of the index in small pages. A job reads one page, and then only its own packets.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Ticks;

pub const ROWS_PER_PAGE: usize = 1024;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PacketRow {
    pub position: u64,
    pub size: u32,
    pub dts: Ticks,
    pub pts: Ticks,
    pub key: bool,
    /// An edit list hides this frame. It is decoded because other frames refer to it, but it is never shown.
    pub hidden: bool,
}

impl PacketRow {
    pub fn bytes(&self) -> Range<u64> {
        self.position..self.position.saturating_add(self.size.into())
    }
}

/// A row is stored as its differences from the row before, because postcard stores small numbers in few bytes.
type Packed = (i64, u32, i64, i64, u8);

/// The offsets in the table's blob at which one track's pages start, and then the offset at which the last page ends.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TablePages(Vec<u64>);

impl TablePages {
    /// Appends the rows to `blob`.
    pub fn write(rows: &[PacketRow], blob: &mut Vec<u8>) -> Self {
        let mut offsets = vec![blob.len() as u64];
        for page in rows.chunks(ROWS_PER_PAGE) {
            let pack = |(row, last): (&PacketRow, &PacketRow)| -> Packed {
                let gap = row.position.wrapping_sub(last.bytes().end) as i64;
                let flags = u8::from(row.key) | u8::from(row.hidden) << 1;
                (gap, row.size, row.dts.0.wrapping_sub(last.dts.0), row.pts.0.wrapping_sub(row.dts.0), flags)
            };
            let packed: Vec<Packed> = page.iter().zip([PacketRow::default()].iter().chain(page)).map(pack).collect();
            *blob = postcard::to_extend(&packed, std::mem::take(blob)).expect("plain data serializes");
            offsets.push(blob.len() as u64);
        }
        Self(offsets)
    }

    pub fn page_count(&self) -> usize {
        self.0.len() - 1
    }

    /// Returns `None` past the last page.
    pub fn bytes_of(&self, page: usize) -> Option<Range<u64>> {
        Some(*self.0.get(page)?..*self.0.get(page + 1)?)
    }
}

pub fn read_page(bytes: &[u8]) -> Option<Vec<PacketRow>> {
    let unpack = |last: &mut PacketRow, (gap, size, step, lead, flags): Packed| {
        let position = last.bytes().end.wrapping_add_signed(gap);
        let dts = Ticks(last.dts.0.wrapping_add(step));
        let pts = Ticks(dts.0.wrapping_add(lead));
        *last = PacketRow { position, size, dts, pts, key: flags & 1 != 0, hidden: flags & 2 != 0 };
        Some(*last)
    };
    Some(postcard::from_bytes::<Vec<Packed>>(bytes).ok()?.into_iter().scan(PacketRow::default(), unpack).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_page_reads_back_alone() {
        let mut random = fastrand::Rng::with_seed(3);
        let row = |_| PacketRow {
            position: random.u64(..1 << 40),
            size: random.u32(..),
            dts: Ticks(random.i64(..)),
            pts: Ticks(random.i64(..)),
            key: random.bool(),
            hidden: random.bool(),
        };
        let rows = (0..2500).map(row).collect::<Vec<_>>();
        let mut blob = vec![9; 7];
        let pages = TablePages::write(&rows, &mut blob);
        for (page, expected) in rows.chunks(ROWS_PER_PAGE).enumerate() {
            let Range { start, end } = pages.bytes_of(page).unwrap();
            assert_eq!(read_page(&blob[start as usize..end as usize]).unwrap(), expected);
        }
        assert_eq!(pages.bytes_of(3), None);
    }
}
