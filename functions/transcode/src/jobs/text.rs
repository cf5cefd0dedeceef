//! Reads one window of the subtitles inside a file, without reading the rest of the film.

use std::ops::Range;
use std::time::Duration;

use braidcast_media::packet_table::TablePages;
use braidcast_media::text::{Cue, webvtt};
use braidcast_media::{SegmentIndex, Ticks};
use braidcast_remux::read_page;

use crate::error::Result;
use crate::ffmpeg::{Packet, Stamp};
use crate::index::{TextIndex, TrackId};
use crate::read::{IndexedSource, demuxer_before};

/// Matroska stores a cue beside the video at which it starts. After a seek, a cue that began longer ago than this is
/// missed.
const LOOK_BACK_SECONDS: f64 = 10.0;
/// A muxer may store a cue this much later than its video.
const INTERLEAVED_SECONDS: f64 = 2.0;
/// A cue lasts this long if it does not say.
const USUAL_SECONDS: f64 = 4.0;

pub fn window(source: &IndexedSource, track: &TextIndex, window: SegmentIndex) -> Result<Vec<u8>> {
    let window = source.index.description.grid.for_text().span(window);
    let origin = source.index.origin_seconds;
    let seconds = window.start.as_secs_f64() + origin..window.end.as_secs_f64() + origin;
    let packets = match &track.table {
        Some(table) => from_table(source, track, table, seconds)?,
        None => from_demuxer(source, track, seconds)?,
    };
    let cue = |packet: &Packet| {
        let stamp = packet.stamp();
        let time_base = track.time_base;
        let start = time_base.to_seconds(stamp.pts?) - origin;
        let lasts = if stamp.duration > Ticks::ZERO { time_base.to_seconds(stamp.duration) } else { USUAL_SECONDS };
        let time = |seconds: f64| Duration::from_millis((seconds * 1000.0).round() as u64);
        Cue::of_packet(&track.codec, packet.data(), time(start)..time(start + lasts))
    };
    Ok(webvtt(&packets.iter().filter_map(cue).collect::<Vec<_>>(), window).into_bytes())
}

/// In an MP4 each sample lasts until the next, and a pause is an empty one.
fn from_table(
    source: &IndexedSource,
    track: &TextIndex,
    table: &TablePages,
    seconds: Range<f64>,
) -> Result<Vec<Packet>> {
    let pages = (0..table.page_count()).map(|page| read_page(source, table, page));
    let rows = pages.collect::<braidcast_storage::Result<Vec<_>>>()?.concat();
    let from = track.time_base.nearest_tick(seconds.start);
    let until = track.time_base.nearest_tick(seconds.end);
    let ends = rows.iter().skip(1).map(|next| next.pts).chain([track.end_pts.unwrap_or(until)]);
    let wanted = rows.iter().zip(ends).filter(|(row, end)| row.pts < until && *end > from.max(row.pts));
    let packets = wanted.map(|(row, end)| {
        Ok(Packet::new(&source.file.read(row.bytes())?, Stamp { duration: end - row.pts, ..Stamp::of_row(row) }))
    });
    packets.collect()
}

/// Subtitles are too sparse to seek by or to stop at. So the video, or else the audio, says where to start and stop.
fn from_demuxer(source: &IndexedSource, track: &TextIndex, seconds: Range<f64>) -> Result<Vec<Packet>> {
    let guide = source.index.track(if source.index.video.is_some() { TrackId::Video } else { TrackId::Audio(0) });
    let from = guide.format.time_base.nearest_tick(seconds.start - LOOK_BACK_SECONDS);
    let until = guide.format.time_base.nearest_tick(seconds.end + INTERLEAVED_SECONDS);
    let mut demuxer = demuxer_before(source, guide, from, until)?;
    let near = std::iter::from_fn(|| demuxer.read())
        .take_while(|(name, packet)| *name != guide.name || packet.stamp().pts <= Some(until));
    let packets = near.filter(|(name, _)| *name == track.name).map(|(_, packet)| packet).collect();
    source.file.check()?;
    Ok(packets)
}
