//! One track's packets, from any of its entries on.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::ffmpeg::{Container, Demuxer, Packet, Stamp};
use crate::index::{TrackId, TrackIndex, WayIn};
use crate::indexed::Indexed;
use crate::limits::MAX_FETCH_BYTES;
use crate::table::{ROWS_PER_PAGE, Row, TablePages, read_page};

/// A decoder takes a few packets past the last picture that is wanted from it.
const SPARE_ROWS: usize = 8;
const FLV_HEADERS_WITHIN: usize = 100;
const INTERLEAVED_SECONDS: f64 = 10.0;

pub struct Packets {
    source: Arc<Indexed>,
    id: TrackId,
    from: Supply,
    /// How far the caller means to read, which decides how much is fetched at once.
    until: i64,
    /// For the first packet.
    palette: Option<Arc<[u8]>>,
}

enum Supply {
    Table { next_page: usize, rows: VecDeque<Row>, fetched: Range<u64>, bytes: Bytes },
    Demuxer { demuxer: Demuxer, position: u64 },
}

impl Packets {
    pub fn enter(source: &Arc<Indexed>, id: TrackId, entry: usize, until: i64) -> Result<Self> {
        let track = source.track(id);
        let from = match (&track.table, track.entries[entry].way_in) {
            (Some(table), way_in) => {
                let row = if let WayIn::Row(row) = way_in { row as usize } else { 0 };
                let page = row / ROWS_PER_PAGE;
                let rows = page_of(source, table, page)?.into_iter().skip(row % ROWS_PER_PAGE).collect();
                Supply::Table { next_page: page + 1, rows, fetched: 0..0, bytes: Bytes::new() }
            }
            (None, way_in) => {
                let demuxer = demuxer_at(source, track, entry, until);
                source.file.check()?;
                Supply::Demuxer { demuxer: demuxer?, position: way_in.position().unwrap_or(0) }
            }
        };
        Ok(Self { source: source.clone(), id, from, until, palette: track.palette_at(entry) })
    }

    /// Passes over sound before `pts`, where that saves reading it.
    pub fn skip_to(&mut self, pts: i64) {
        if let Supply::Table { rows, .. } = &mut self.from {
            rows.drain(..rows.partition_point(|row| row.pts <= pts).saturating_sub(1));
        }
    }

    pub fn read_on_until(&mut self, until: i64) {
        self.until = until;
    }

    pub fn next(&mut self) -> Result<Option<Packet>> {
        let (source, track) = (&self.source, self.source.track(self.id));
        match &mut self.from {
            Supply::Table { next_page, rows, fetched, bytes } => loop {
                if rows.is_empty() {
                    *rows = page_of(source, track.table.as_ref().expect("it was entered by one"), *next_page)?.into();
                    *next_page += 1;
                }
                let Some(row) = rows.pop_front() else { return Ok(None) };
                if row.position < fetched.start || row.bytes().end > fetched.end {
                    *fetched = span(&row, rows, self.until);
                    *bytes = source.file.read(fetched.clone())?;
                }
                let start = (row.position - fetched.start) as usize;
                // To a decoder an empty packet means the end.
                if let Some(data) = bytes.get(start..start + row.size as usize).filter(|data| !data.is_empty()) {
                    return Ok(Some(Packet::new(data, row.stamp())));
                }
            },
            Supply::Demuxer { demuxer, position } => {
                // Sound may end long before the file does, and is never stored far from its pictures.
                let beyond = self.until.saturating_add(track.format.time_base.nearest_tick(INTERLEAVED_SECONDS));
                let last =
                    track.entries.get(track.entry_before(|pts| pts < beyond) + 1).filter(|_| self.id != TrackId::Video);
                let last = last.and_then(|entry| entry.way_in.position()).unwrap_or(u64::MAX);
                let near = std::iter::from_fn(|| demuxer.read().filter(|(_, packet)| packet.position() <= Some(last)));
                let found = { near }.find(|(name, _)| *name == track.name);
                source.file.check()?;
                let Some((_, mut packet)) = found else { return Ok(None) };
                *position = packet.position().unwrap_or(*position);
                if let Some(jump) = track.jumps.iter().rfind(|jump| jump.position <= *position) {
                    packet.set_stamp(shifted(packet.stamp(), jump.offset));
                }
                if let Some(palette) = self.palette.take().filter(|_| packet.palette().is_none()) {
                    packet.set_palette(&palette);
                }
                Ok(Some(packet))
            }
        }
    }
}

pub fn shifted(stamp: Stamp, by: i64) -> Stamp {
    Stamp { pts: stamp.pts.map(|pts| pts + by), dts: stamp.dts.map(|dts| dts + by), ..stamp }
}

/// Empty past the last.
pub fn page_of(source: &Indexed, table: &TablePages, page: usize) -> Result<Vec<Row>> {
    let Some(range) = table.bytes_of(page) else { return Ok(Vec::new()) };
    let damaged = || Error::internal("its packet table in the cache is damaged");
    read_page(&source.read_table(range)?).ok_or_else(damaged)
}

/// The bytes of `first` and of the rows after it that will be wanted too, as far as one read can cover them.
fn span(first: &Row, later: &VecDeque<Row>, until: i64) -> Range<u64> {
    let wanted = later.partition_point(|row| row.dts <= until) + SPARE_ROWS;
    let within_reach =
        |row: &&Row| row.position >= first.position && row.bytes().end - first.position <= MAX_FETCH_BYTES;
    let ends = later.iter().take(wanted).take_while(within_reach).map(|row| row.bytes().end);
    first.position..ends.fold(first.bytes().end, u64::max)
}

pub fn demuxer_at(source: &Indexed, track: &TrackIndex, entry: usize, until: i64) -> Result<Demuxer> {
    let (index, way_in) = (&source.index, track.entries[entry].way_in);
    let open = || {
        source.file.expect(0..0);
        let mut demuxer = Demuxer::open(source.file.cursor().renumbered(&index.renumberings), Some(&index.demuxer))?;
        // Only these take their timestamps from what this finds out.
        if index.container == Container::Other {
            demuxer.find_streams()?;
        }
        Ok::<_, Error>(demuxer)
    };
    let mut demuxer = open()?;
    if matches!(way_in, WayIn::Byte(_)) {
        // FLV has its codec headers before the first packets, and FFmpeg unwraps MPEG's 33-bit clock from the first
        // timestamp that it sees, which must be the one that the probe saw.
        let packets = if index.container == Container::Flv { FLV_HEADERS_WITHIN } else { 1 };
        std::iter::from_fn(|| demuxer.read()).take(packets).find(|(name, _)| *name == track.name);
    }
    let later = &track.entries[entry + 1..];
    if let Some(end) = later.iter().find(|entry| entry.pts >= until).and_then(|entry| entry.way_in.position()) {
        source.file.expect(way_in.position().unwrap_or(0)..end);
    }
    let entered = match way_in {
        WayIn::Start | WayIn::Row(_) => true,
        WayIn::Byte(position) => demuxer.seek_to_byte(position),
        WayIn::Seek { stream, timestamp, .. } => {
            // With the next entry too, or the demuxer reads on to make sure that there is no better one.
            for way_in in [way_in].into_iter().chain(later.first().map(|next| next.way_in)) {
                if let WayIn::Seek { stream, timestamp, position: Some(position) } = way_in {
                    demuxer.remind(stream, position, timestamp);
                }
            }
            demuxer.seek(stream, timestamp)
        }
    };
    // From the start is slow, but right.
    if entered { Ok(demuxer) } else { open() }
}
