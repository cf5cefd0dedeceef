//! Reads one track's packets, from any of its seek points on.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use braidcast_media::Ticks;
use bytes::Bytes;

use super::indexed_source::IndexedSource;
use crate::error::{Error, Result};
use crate::ffmpeg::{Container, Demuxer, Packet};
use crate::index::{PacketRow, ROWS_PER_PAGE, SeekMethod, TrackId, TrackIndex};
use crate::limits::MAX_FETCH_BYTES;

/// A decoder takes a few packets past the last frame that is wanted from it.
const SPARE_ROWS: usize = 8;
/// FLV sends its codec headers within so many packets of its start.
const FLV_HEADER_PACKETS: usize = 100;
/// No muxer stores audio further than this from the video of the same time.
const INTERLEAVED_SECONDS: f64 = 10.0;

pub struct Packets {
    source: Arc<IndexedSource>,
    id: TrackId,
    supply: Supply,
    /// The caller means to read up to this time. It decides how much is fetched at once.
    until: Ticks,
    /// This goes with the first packet.
    palette: Option<Arc<[u8]>>,
}

enum Supply {
    Table(FromTable),
    Demuxer(FromDemuxer),
}

struct FromTable {
    next_page: usize,
    rows: VecDeque<PacketRow>,
    fetched: Range<u64>,
    bytes: Bytes,
}

struct FromDemuxer {
    demuxer: Demuxer,
    position: u64,
}

impl Packets {
    pub fn open(source: &Arc<IndexedSource>, id: TrackId, seek_point: usize, until: Ticks) -> Result<Self> {
        let track = source.index.track(id);
        let method = track.seek_points[seek_point].method;
        let supply = match &track.table {
            Some(table) => {
                let row = if let SeekMethod::PacketRow(row) = method { row as usize } else { 0 };
                let page = row / ROWS_PER_PAGE;
                let rows = source.page_of(table, page)?.into_iter().skip(row % ROWS_PER_PAGE).collect();
                Supply::Table(FromTable { next_page: page + 1, rows, fetched: 0..0, bytes: Bytes::new() })
            }
            None => {
                let demuxer = demuxer_at(source, track, seek_point, until);
                source.file.check()?;
                Supply::Demuxer(FromDemuxer { demuxer: demuxer?, position: method.position().unwrap_or(0) })
            }
        };
        Ok(Self { source: source.clone(), id, supply, until, palette: track.palette_at(seek_point) })
    }

    /// Skips the audio before `pts`, if that saves reading it.
    pub fn skip_to(&mut self, pts: Ticks) {
        if let Supply::Table(FromTable { rows, .. }) = &mut self.supply {
            rows.drain(..rows.partition_point(|row| row.pts <= pts).saturating_sub(1));
        }
    }

    pub fn read_on_until(&mut self, until: Ticks) {
        self.until = until;
    }

    pub fn next(&mut self) -> Result<Option<Packet>> {
        let track = self.source.index.track(self.id);
        let next = match &mut self.supply {
            Supply::Table(table) => table.next(&self.source, track, self.until)?,
            Supply::Demuxer(demuxer) => demuxer.next(track, search_limit(track, self.id, self.until)),
        };
        self.source.file.check()?;
        let Some(mut packet) = next else { return Ok(None) };
        if let Some(palette) = self.palette.take()
            && packet.palette().is_none()
        {
            packet.set_palette(&palette);
        }
        Ok(Some(packet))
    }
}

impl FromTable {
    fn next(&mut self, source: &IndexedSource, track: &TrackIndex, until: Ticks) -> Result<Option<Packet>> {
        let table = track.table.as_ref().expect("it was opened by its table");
        loop {
            if self.rows.is_empty() {
                self.rows = source.page_of(table, self.next_page)?.into();
                self.next_page += 1;
            }
            let Some(row) = self.rows.pop_front() else { return Ok(None) };
            if row.position < self.fetched.start || row.bytes().end > self.fetched.end {
                self.fetched = self.span_from(&row, until);
                self.bytes = source.file.read(self.fetched.clone())?;
            }
            let start = (row.position - self.fetched.start) as usize;
            let data = self.bytes.get(start..start + row.size as usize).unwrap_or_default();
            // A decoder would take an empty packet for the end of the stream.
            if !data.is_empty() {
                return Ok(Some(Packet::new(data, row.stamp())));
            }
        }
    }

    /// The bytes of `first` and of the later rows that will be wanted too, as far as one read can cover them.
    fn span_from(&self, first: &PacketRow, until: Ticks) -> Range<u64> {
        let wanted = self.rows.partition_point(|row| row.dts <= until) + SPARE_ROWS;
        let within_reach =
            |row: &&PacketRow| row.position >= first.position && row.bytes().end - first.position <= MAX_FETCH_BYTES;
        let ends = self.rows.iter().take(wanted).take_while(within_reach).map(|row| row.bytes().end);
        first.position..ends.fold(first.bytes().end, u64::max)
    }
}

impl FromDemuxer {
    fn next(&mut self, track: &TrackIndex, search_limit: u64) -> Option<Packet> {
        let packets = std::iter::from_fn(|| self.demuxer.read());
        let mut near = packets.take_while(|(_, packet)| packet.position() <= Some(search_limit));
        let (_, mut packet) = near.find(|(name, _)| *name == track.name)?;
        self.position = packet.position().unwrap_or(self.position);
        if let Some(jump) = track.jumps.iter().rfind(|jump| jump.position <= self.position) {
            packet.set_stamp(packet.stamp().shifted(jump.offset));
        }
        Some(packet)
    }
}

/// The byte at which to stop looking for a track's next packet. Audio may end long before the file does.
fn search_limit(track: &TrackIndex, id: TrackId, until: Ticks) -> u64 {
    if id == TrackId::Video {
        return u64::MAX;
    }
    let beyond = until + track.format.time_base.nearest_tick(INTERLEAVED_SECONDS);
    let first_beyond = track.seek_points.get(track.seek_point_before(|pts| pts < beyond) + 1);
    first_beyond.and_then(|point| point.method.position()).unwrap_or(u64::MAX)
}

pub fn demuxer_at(source: &IndexedSource, track: &TrackIndex, seek_point: usize, until: Ticks) -> Result<Demuxer> {
    let index = &source.index;
    let method = track.seek_points[seek_point].method;
    let open = || {
        source.file.expect(0..0);
        let mut demuxer = Demuxer::open(source.file.cursor().renumbered(&index.renumberings), Some(&index.demuxer))?;
        // Only these containers need FFmpeg's analysis to work out their timestamps.
        if index.container == Container::Other {
            demuxer.find_streams()?;
        }
        Ok::<_, Error>(demuxer)
    };
    let mut demuxer = open()?;
    if matches!(method, SeekMethod::Byte(_)) {
        // The demuxer must see the start of the file first. FLV has its codec headers there, and FFmpeg unwraps
        // MPEG's 33-bit clock from the first timestamp that it meets.
        let packets = if index.container == Container::Flv { FLV_HEADER_PACKETS } else { 1 };
        std::iter::from_fn(|| demuxer.read()).take(packets).find(|(name, _)| *name == track.name);
    }
    let later = &track.seek_points[seek_point + 1..];
    if let Some(end) = later.iter().find(|point| point.pts >= until).and_then(|point| point.method.position()) {
        source.file.expect(method.position().unwrap_or(0)..end);
    }
    let has_arrived = match method {
        SeekMethod::Start | SeekMethod::PacketRow(_) => true,
        SeekMethod::Byte(position) => demuxer.seek_to_byte(position),
        SeekMethod::Seek { stream, timestamp, .. } => {
            // The demuxer is told of the next seek point too. Otherwise it would read on in search of a nearer one.
            for method in [method].into_iter().chain(later.first().map(|next| next.method)) {
                if let SeekMethod::Seek { stream, timestamp, position: Some(position) } = method {
                    demuxer.add_index_entry(stream, position, timestamp);
                }
            }
            demuxer.seek(stream, timestamp)
        }
    };
    // Reading from the start is slow, but it always works.
    if has_arrived { Ok(demuxer) } else { open() }
}
