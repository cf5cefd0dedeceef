//! Reads one track's packets, from any time on.

use std::collections::VecDeque;
use std::sync::Arc;

use braidcast_media::Ticks;
use braidcast_remux::TablePackets;

use super::indexed_source::IndexedSource;
use super::seek::demuxer_before;
use crate::error::Result;
use crate::ffmpeg::{Demuxer, Medium, Packet, Stamp, StreamFormat};
use crate::index::{SeekMethod, Skim, TrackId, TrackIndex};

/// No muxer stores audio further than this from the video of the same time.
const INTERLEAVED_SECONDS: f64 = 10.0;
/// In a skimmed file, a key frame is looked for no further back than this.
const LONGEST_GOP_SECONDS: f64 = 120.0;

pub struct Packets {
    source: Arc<IndexedSource>,
    id: TrackId,
    supply: Supply,
    /// The stream's format at the place where reading began.
    pub format: StreamFormat,
    /// The time at which reading began. It is `None` at the start of the file, before which there is nothing.
    pub start: Option<Ticks>,
    /// The caller means to read up to this time. It decides how much is fetched at once.
    until: Ticks,
    /// This goes with the first packet.
    palette: Option<Arc<[u8]>>,
    /// These were read during the search for a key frame.
    ahead: VecDeque<Packet>,
}

enum Supply {
    Table(TablePackets),
    Demuxer { demuxer: Demuxer, position: u64 },
}

impl Packets {
    /// Begins at the last place, at or before `time`, from which the track can be decoded.
    pub fn open(source: &Arc<IndexedSource>, id: TrackId, time: Ticks, until: Ticks) -> Result<Self> {
        match &source.index.skim {
            Some(skim) if id == TrackId::Video => Self::search_for_key_frame(source, skim, time, until),
            _ => Self::open_near(source, id, time, until),
        }
    }

    fn open_near(source: &Arc<IndexedSource>, id: TrackId, time: Ticks, until: Ticks) -> Result<Self> {
        let track = source.index.track(id);
        let seek_point = track.seek_point_before(time);
        let method = track.seek_points[seek_point].method;
        let supply = match &track.table {
            Some(table) => {
                let row = if let SeekMethod::PacketRow(row) = method { row as usize } else { 0 };
                let mut packets = TablePackets::open(&**source, table, row)?;
                if id != TrackId::Video {
                    packets.skip_to(time);
                }
                Supply::Table(packets)
            }
            None => {
                let demuxer = demuxer_before(source, track, time, until)?;
                Supply::Demuxer { demuxer, position: method.position().unwrap_or(0) }
            }
        };
        let start = if source.index.skim.is_some() { time } else { track.seek_points[seek_point].pts };
        Ok(Self {
            source: source.clone(),
            id,
            supply,
            format: track.format_at(seek_point),
            start: Some(start).filter(|start| *start > track.seek_points[0].pts),
            until,
            palette: track.palette_at(seek_point),
            ahead: VecDeque::new(),
        })
    }

    /// Reads from a guess up to `time`, and keeps the packets from the last key frame on. With no key frame among them,
    /// it tries again from further back.
    fn search_for_key_frame(source: &Arc<IndexedSource>, skim: &Skim, time: Ticks, until: Ticks) -> Result<Self> {
        let time_base = source.index.video().clock.time_base;
        let mut back_seconds = if source.index.container.fragments_start.is_some() { 0.0 } else { skim.gop_seconds };
        loop {
            let mut packets =
                Self::open_near(source, TrackId::Video, time - time_base.nearest_tick(back_seconds), until)?;
            let mut key_frame = None;
            while let Some(packet) = packets.read()? {
                let Stamp { pts, dts, key, .. } = packet.stamp();
                if key && pts.is_some_and(|pts| pts <= time) {
                    key_frame = pts;
                    packets.ahead.clear();
                }
                packets.ahead.push_back(packet);
                if dts.or(pts) > Some(time) {
                    break;
                }
            }
            if key_frame.is_some() || packets.start.is_none() || back_seconds >= LONGEST_GOP_SECONDS {
                packets.start = packets.start.and(key_frame);
                return Ok(packets);
            }
            back_seconds = (4.0 * back_seconds).max(skim.gop_seconds).min(LONGEST_GOP_SECONDS);
        }
    }

    pub fn read_on_until(&mut self, until: Ticks) {
        self.until = until;
    }

    pub fn next(&mut self) -> Result<Option<Packet>> {
        match self.ahead.pop_front() {
            Some(packet) => Ok(Some(packet)),
            None => self.read(),
        }
    }

    fn read(&mut self) -> Result<Option<Packet>> {
        let source = &*self.source;
        let track = source.index.track(self.id);
        let (demuxer, position) = match &mut self.supply {
            Supply::Table(packets) => {
                let next =
                    packets.next(source, track.table.as_ref().expect("it was opened by its table"), self.until)?;
                return Ok(next.map(|(row, data)| Packet::new(&data, Stamp::of_row(&row))));
            }
            Supply::Demuxer { demuxer, position } => (demuxer, position),
        };
        let is_too_far = too_far_for(source, track, self.until);
        let mut near =
            std::iter::from_fn(|| demuxer.read()).take_while(|(name, packet)| !is_too_far(name.medium, packet));
        let found = near.find(|(name, _)| *name == track.name);
        source.file.check()?;
        let Some((_, mut packet)) = found else { return Ok(None) };
        *position = packet.position().unwrap_or(*position);
        if let Some(jump) = track.jumps.iter().rfind(|jump| jump.position <= *position) {
            packet.set_stamp(packet.stamp().shifted(jump.offset));
        }
        if let Some(palette) = self.palette.take()
            && packet.palette().is_none()
        {
            packet.set_palette(&palette);
        }
        Ok(Some(packet))
    }
}

/// Says when to stop looking for a track's next packet, because audio may end long before the file does.
fn too_far_for<'a>(
    source: &'a IndexedSource,
    track: &TrackIndex,
    until: Ticks,
) -> impl Fn(Medium, &Packet) -> bool + use<'a> {
    let is_audio = track.name.medium == Medium::Audio;
    let seconds = track.format.time_base.to_seconds(until) + INTERLEAVED_SECONDS;
    let next_seek_point =
        track.seek_points.get(track.seek_point_before(track.format.time_base.nearest_tick(seconds)) + 1);
    let last_position = next_seek_point.and_then(|point| point.method.position()).unwrap_or(u64::MAX);
    move |medium, packet| match &source.index.skim {
        _ if !is_audio => false,
        Some(_) if medium == Medium::Video => {
            packet.stamp().pts > Some(source.index.video().clock.time_base.nearest_tick(seconds))
        }
        Some(_) => false,
        None => packet.position() > Some(last_position),
    }
}
