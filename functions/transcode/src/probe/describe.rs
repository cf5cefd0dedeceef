//! Turns a survey into a source's description and index.

use std::ops::Range;
use std::sync::Arc;

use braidcast_jobs::Role;
use braidcast_media::limits::{MAX_SOURCE_PIXELS, MAX_SOURCE_SECONDS};
use braidcast_media::{
    AAC_FRAME, AudioTrack, Description, FrameRate, Grid, TextTrack, Ticks, VideoTrack, live, plan_cuts,
};

use super::first_frames::{AudioStart, too_large};
use super::rate;
use super::survey::{Survey, survey_file};
use super::track::TrackSurvey;
use crate::error::{Error, Result};
use crate::ffmpeg::{Container, Demuxer, Frame, StreamInfo};
use crate::index::{
    Appearance, AudioIndex, Index, Orientation, PacketRow, SlotClock, TablePages, TextIndex, VideoIndex,
};
use crate::read::SourceFile;

/// Audio that starts up to this much before the video is trimmed. If it starts earlier, the first frame is held for it.
const TRIMMED_LEAD_SECONDS: f64 = 0.1;
/// Audio may run this much past the video. If it runs longer, the last frame is held for it.
const BARE_TAIL_SECONDS: f64 = 0.5;

/// Returns the index, and the blob of its packet tables.
pub fn probe(file: &Arc<SourceFile>) -> Result<(Index, Vec<u8>)> {
    let (demuxer, Survey { video, mut audio, mut text, renumberings }) = survey_file(file)?;
    let live_rate = match file.source.role() {
        Some(Role::FirstPiece { rate, .. }) => Some(*rate),
        _ => None,
    };
    if live_rate.is_some() {
        audio.truncate(1);
        text.clear();
    }

    let audio_seconds = audio.first().map(|(track, first)| first.start_seconds..track.seconds(track.end()));
    let (origin, grid, clock) = match (&video, audio.first()) {
        (Some((track, _)), _) => {
            let (origin, clock, slots) = place_frames(track, audio_seconds, live_rate)?;
            let keys = track.seek_points.iter().filter_map(|point| u32::try_from(clock.slot(point.pts)).ok());
            (origin, plan_cuts(clock.rate, slots, &keys.collect::<Vec<_>>()), Some(clock))
        }
        (None, Some((track, first))) => {
            let rate = FrameRate::new(first.output_rate(), AAC_FRAME);
            let slots = slot_count(track.seconds(track.end()) - first.start_seconds, rate)?;
            (first.start_seconds, plan_cuts(rate, slots, &[]), None)
        }
        (None, None) => return Err(Error::unplayable("it holds no picture or sound that can be decoded")),
    };

    let mut table = Vec::new();
    let video = video.zip(clock).map(|((track, first), clock)| describe_video(track, &first, clock, &grid, &mut table));
    let (video, video_index) = video.transpose()?.unzip();
    let audio = audio.into_iter().map(|(track, first)| {
        let sample_rate = if live_rate.is_some() { live::SAMPLE_RATE } else { first.output_rate() };
        describe_audio(track, first, sample_rate, origin, &grid, &mut table)
    });
    let (audio, audio_index) = audio.unzip();
    let (text, text_index) = text.into_iter().map(|info| describe_text(&demuxer, info, &mut table)).unzip();
    let index = Index {
        description: Description { grid, video, audio, text },
        demuxer: demuxer.name(),
        container: demuxer.container(),
        renumberings,
        origin_seconds: origin,
        first_segment: 0,
        video: video_index,
        audio: audio_index,
        text: text_index,
    };
    Ok((index, table))
}

fn slot_count(seconds: f64, rate: FrameRate) -> Result<u32> {
    if seconds > f64::from(MAX_SOURCE_SECONDS) {
        return Err(Error::unplayable(format_args!(
            "it lasts {:.0} hours, and the limit is {}",
            seconds / 3600.0,
            MAX_SOURCE_SECONDS / 3600
        )));
    }
    Ok(((seconds * rate.fps()).round() as u32).max(1))
}

/// Returns the presentation's start on the source's clock, the clock that places frames on the grid, and the number of
/// slots.
fn place_frames(
    track: &TrackSurvey,
    audio: Option<Range<f64>>,
    rate: Option<FrameRate>,
) -> Result<(f64, SlotClock, u32)> {
    let time_base = track.info.format.time_base;
    let first_pts = track.first_pts();
    let rate = rate.unwrap_or_else(|| rate::choose(&track.shown, time_base, track.info.declared_fps, track.partial));
    let start = track.seconds(first_pts);
    let end = track.seconds(track.end()).max(track.seconds(track.last_shown()) + rate.seconds(1));
    let audio = audio.unwrap_or(start..end);
    let lead = start - audio.start;
    let first_slot = if lead > TRIMMED_LEAD_SECONDS { slot_count(lead, rate)? } else { 0 };
    let origin = start - rate.seconds(first_slot);
    let end = if audio.end - end > BARE_TAIL_SECONDS { audio.end } else { end };
    Ok((origin, SlotClock { time_base, rate, first_pts, first_slot }, slot_count(end - origin, rate)?))
}

fn describe_video(
    mut track: TrackSurvey,
    first: &Frame,
    clock: SlotClock,
    grid: &Grid,
    table: &mut Vec<u8>,
) -> Result<(VideoTrack, VideoIndex)> {
    let appearance = Appearance {
        stored: first.size(),
        pixel_aspect: track
            .info
            .pixel_aspect
            .or(first.pixel_aspect())
            .filter(|aspect| (0.1..=10.0).contains(aspect))
            .unwrap_or(1.0),
        coded_pixel_aspect: first.pixel_aspect(),
        orientation: track.info.matrix.map(Orientation::from_matrix).unwrap_or_default(),
        colour: first.colour().or(track.info.colour),
    };
    if appearance.stored.pixels() > MAX_SOURCE_PIXELS {
        return Err(too_large(appearance.stored));
    }

    // A job only ever starts at the last key frame before its segment, so the other seek points are dropped.
    let seek_point_of = |segment| {
        let start = i64::from(grid.slots(segment).start);
        track.seek_points.partition_point(|point| clock.slot(point.pts) <= start).saturating_sub(1)
    };
    let mut used: Vec<_> = grid.segments().map(|segment| (seek_point_of(segment), segment)).collect();
    used.dedup_by_key(|(number, _)| *number);
    let kept = [0].into_iter().chain(used.iter().map(|(number, _)| *number).filter(|number| *number > 0));
    track.seek_points = kept.map(|number| track.seek_points[number].clone()).collect();

    let codec = track.info.format.codec.clone();
    let gop_starts = used.into_iter().map(|(_, segment)| segment).collect();
    let described = VideoTrack { codec, size: appearance.shown(), hdr: appearance.colour.hdr().is_some(), gop_starts };
    Ok((described, VideoIndex { track: track.into_index(table), clock, appearance }))
}

fn describe_audio(
    track: TrackSurvey,
    first: AudioStart,
    sample_rate: u32,
    origin: f64,
    grid: &Grid,
    table: &mut Vec<u8>,
) -> (AudioTrack, AudioIndex) {
    let samples = |seconds: f64| (seconds * f64::from(sample_rate)).round();
    let described = AudioTrack {
        label: track.info.label.clone(),
        codec: track.info.format.codec.clone(),
        channels: first.channels,
        source_sample_rate: first.rate,
        sample_rate,
        grid: grid.for_audio(sample_rate, samples(track.seconds(track.end()) - origin) as u64),
    };
    let end_pts = track.end();
    let origin_sample = samples(origin) as i64;
    (described, AudioIndex { track: track.into_index(table), origin_sample, end_pts, cadence: first.cadence })
}

fn describe_text(demuxer: &Demuxer, info: StreamInfo, table: &mut Vec<u8>) -> (TextTrack, TextIndex) {
    let rows = || demuxer.index(info.name).map(|entry| PacketRow::of(entry, Ticks::ZERO)).collect::<Vec<_>>();
    let table = (demuxer.container() == Container::Mp4).then(|| TablePages::write(&rows(), table));
    let codec = info.format.codec;
    let time_base = info.format.time_base;
    let index = TextIndex { name: info.name, codec: codec.clone(), time_base, end_pts: info.declared_end, table };
    (TextTrack { label: info.label, codec }, index)
}
