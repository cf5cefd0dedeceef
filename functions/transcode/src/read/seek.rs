//! Opens a demuxer shortly before a time: at a seek point if the file has those, and otherwise by searching.

use braidcast_media::Ticks;

use super::indexed_source::IndexedSource;
use super::search::Searcher;
use crate::error::Result;
use crate::ffmpeg::Demuxer;
use crate::index::{SeekMethod, Skim, TrackIndex};

/// A search stops about this far before its target. Audio may also lie this far ahead of its video.
const SLACK_SECONDS: f64 = 1.0;

/// The caller means to read `track` from `time` up to `until`.
pub fn demuxer_before(source: &IndexedSource, track: &TrackIndex, time: Ticks, until: Ticks) -> Result<Demuxer> {
    let demuxer = match &source.index.skim {
        Some(skim) => search(source, skim, track.format.time_base.to_seconds(time)),
        None => seek(source, track, track.seek_point_before(time), until),
    };
    source.file.check()?;
    demuxer
}

fn searcher<'a>(source: &'a IndexedSource, track: &TrackIndex) -> Searcher<'a> {
    let container = &source.index.container;
    Searcher { file: &source.file, container, track: track.name, time_base: track.format.time_base }
}

fn search(source: &IndexedSource, skim: &Skim, seconds: f64) -> Result<Demuxer> {
    let searcher = searcher(source, &source.index.video().track);
    // Fragments are usually a GOP long, so a search cannot get nearer than that.
    let is_fragmented = source.index.container.fragments_start.is_some();
    let slack = if is_fragmented { skim.gop_seconds.max(SLACK_SECONDS) } else { SLACK_SECONDS };
    let mut landmarks = source.landmarks.lock().expect("a panic closes the source");
    searcher.demuxer_at(searcher.position_before(seconds - SLACK_SECONDS, slack, &mut landmarks)?)
}

fn seek(source: &IndexedSource, track: &TrackIndex, seek_point: usize, until: Ticks) -> Result<Demuxer> {
    let searcher = searcher(source, track);
    let method = track.seek_points[seek_point].method;
    let later = &track.seek_points[seek_point + 1..];
    let mut demuxer = searcher.demuxer_at(if let SeekMethod::Byte(position) = method { position } else { 0 })?;
    if let Some(end) = later.iter().find(|point| point.pts >= until).and_then(|point| point.method.position()) {
        source.file.expect(method.position().unwrap_or(0)..end);
    }
    let SeekMethod::Seek { stream, timestamp, .. } = method else { return Ok(demuxer) };
    // The demuxer is told of the next seek point too. Otherwise it would read on in search of a nearer one.
    for method in [method].into_iter().chain(later.first().map(|next| next.method)) {
        if let SeekMethod::Seek { stream, timestamp, position: Some(position) } = method {
            demuxer.add_index_entry(stream, position, timestamp);
        }
    }
    if demuxer.seek(stream, timestamp) { Ok(demuxer) } else { searcher.demuxer_at_start() }
}
