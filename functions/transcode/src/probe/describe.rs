//! Turns a survey into a source's description and index.

use std::ops::Range;
use std::sync::Arc;

use braidcast_jobs::Role;
use braidcast_media::limits::MAX_SOURCE_PIXELS;
use braidcast_media::packet_table::TablePages;
use braidcast_media::{
    AAC_FRAME, AudioTrack, Description, FrameRate, Grid, SegmentIndex, TextTrack, VideoTrack, live, plan_cuts,
    plan_long_cuts,
};

use super::first_frames::{AudioStart, too_large};
use super::original::{Checker, VideoPlan, plan_audio};
use super::survey::{Survey, survey_file};
use super::timeline::{place_frames, slot_count};
use super::track::TrackSurvey;
use super::weights::{Weights, bits_per_second};
use crate::error::{Error, Result};
use crate::ffmpeg::{Frame, StreamInfo};
use crate::index::{Appearance, AudioIndex, Index, Orientation, Skim, SlotClock, TextIndex, VideoIndex};
use crate::read::SourceFile;

/// Returns the index, and the blob of its packet tables.
pub fn probe(file: &Arc<SourceFile>) -> Result<(Index, Vec<u8>)> {
    let Survey { container, skim, video, mut audio, mut text, table } = survey_file(file)?;
    let live_rate = match file.source.role() {
        Some(Role::FirstPiece { rate, .. }) => Some(*rate),
        _ => None,
    };
    if live_rate.is_some() {
        audio.truncate(1);
        text.clear();
    }
    let describer = Describer {
        file,
        checker: Checker::new(file, &container, &table, skim.is_some()),
        skim: skim.as_ref(),
        live_rate,
        audio_seconds: audio.first().map(|(track, start)| start.start_seconds..track.seconds(track.end())),
        audio_bits_per_second: audio.iter().map(|(track, _)| bits_per_second(track)).sum(),
    };
    let (timeline, video) = match (video, audio.first()) {
        (Some((track, frame)), _) => describer.video(track, &frame).map(|(timeline, video)| (timeline, Some(video)))?,
        (None, Some((track, start))) => (Timeline::of_audio(track, start)?, None),
        (None, None) => return Err(Error::unplayable("it holds no video or audio that can be decoded")),
    };
    let (video, video_index) = video.unzip();
    let (audio, audio_index) =
        audio.into_iter().map(|(track, start)| describer.audio(track, &start, &timeline)).unzip();
    let (text, text_index) = text.into_iter().map(|(info, table)| describe_text(info, table)).unzip();
    let Timeline { origin_seconds, grid, long_cuts, .. } = timeline;
    let index = Index {
        description: Description { grid, long_cuts, video, audio, text, is_provisional: skim.is_some() },
        container,
        skim,
        origin_seconds,
        first_segment: 0,
        video: video_index,
        audio: audio_index,
        text: text_index,
    };
    Ok((index, table))
}

struct Timeline {
    /// The presentation's start on the source's clock.
    origin_seconds: f64,
    grid: Grid,
    long_cuts: Grid,
    /// An audio original is cut as the video's original is, if there is one.
    original_cuts: Grid,
    /// Encoded audio is cut at these times.
    audio_cuts: Grid,
}

impl Timeline {
    fn new(origin_seconds: f64, grid: Grid, original_cuts: Option<Grid>) -> Self {
        let long_cuts = plan_long_cuts(&grid, original_cuts.as_ref());
        let original_cuts = original_cuts.unwrap_or_else(|| long_cuts.clone());
        Self { origin_seconds, audio_cuts: grid.clone(), grid, long_cuts, original_cuts }
    }

    fn of_audio(track: &TrackSurvey, start: &AudioStart) -> Result<Self> {
        let rate = FrameRate::new(start.output_rate(), AAC_FRAME);
        let slots = slot_count(track.seconds(track.end()) - start.start_seconds, rate)?;
        Ok(Self::new(start.start_seconds, plan_cuts(rate, slots, &[]), None))
    }
}

struct Describer<'a> {
    file: &'a SourceFile,
    checker: Checker<'a>,
    skim: Option<&'a Skim>,
    /// A live stream's frame rate is fixed by its recording.
    live_rate: Option<FrameRate>,
    /// When the default audio track starts and ends, on the source's clock.
    audio_seconds: Option<Range<f64>>,
    audio_bits_per_second: f64,
}

impl Describer<'_> {
    fn video(&self, mut track: TrackSurvey, frame: &Frame) -> Result<(Timeline, (VideoTrack, VideoIndex))> {
        let appearance = appearance_of(&track.info, frame)?;
        let (origin_seconds, clock, slots) = place_frames(&track, self.audio_seconds.clone(), self.live_rate)?;
        let plan = VideoPlan::new(&self.checker, &track, frame, &appearance, clock);
        let weights = Weights {
            track: &track,
            clock,
            file_bytes: self.file.source.size(),
            audio_bits_per_second: self.audio_bits_per_second,
            is_skimmed: self.skim.is_some(),
        };
        let planned = plan.and_then(|plan| {
            let grid = plan_cuts(clock.rate, slots, &plan.key_slots());
            plan.finish(&grid, &weights).map(|original| (grid, original))
        });
        let (grid, original) = match planned {
            Ok((grid, original)) => (grid, Ok(original)),
            Err(reason) if self.skim.is_some() => (plan_cuts(clock.rate, slots, &[]), Err(reason)),
            Err(reason) => {
                let keys = track.seek_points.iter().filter_map(|point| u32::try_from(clock.slot(point.pts)).ok());
                (plan_cuts(clock.rate, slots, &keys.collect::<Vec<_>>()), Err(reason))
            }
        };
        let rate = self.live_rate.is_none().then(|| weights.source_rate(&grid));
        let weights = if rate.is_some() { weights.of_segments(&grid) } else { Vec::new() };
        let gop_starts = match self.skim {
            Some(skim) => grid
                .segments()
                .step_by((skim.gop_seconds / grid.seconds(SegmentIndex(0))).ceil().max(1.0) as usize)
                .collect(),
            None => keep_used_seek_points(&mut track, clock, &grid),
        };
        let original_cuts = original.as_ref().ok().map(|original| original.cuts.clone());
        let codec = track.info.format.codec.clone();
        let hdr = appearance.colour.hdr();
        let described = VideoTrack { codec, size: appearance.shown(), hdr, rate, weights, original, gop_starts };
        let index = VideoIndex { track: track.into_index(), clock, appearance };
        let mut timeline = Timeline::new(origin_seconds, grid, original_cuts);
        // Audio is encoded so much faster than video that long segments delay nobody, and they save requests.
        if self.live_rate.is_none() {
            timeline.audio_cuts = timeline.long_cuts.clone();
        }
        Ok((timeline, (described, index)))
    }

    fn audio(&self, track: TrackSurvey, start: &AudioStart, timeline: &Timeline) -> (AudioTrack, AudioIndex) {
        let is_live = self.live_rate.is_some();
        let sample_rate = if is_live { live::SAMPLE_RATE } else { start.output_rate() };
        let samples = |seconds: f64| (seconds * f64::from(sample_rate)).round();
        let end_pts = track.end();
        let described = AudioTrack {
            label: track.info.label.clone(),
            codec: track.info.format.codec.clone(),
            // A live stream is offered only in stereo, because its encoder may change the channels at any time.
            channels: if is_live { start.channels.min(2) } else { start.channels },
            source_sample_rate: start.rate,
            sample_rate,
            grid: timeline
                .audio_cuts
                .for_audio(sample_rate, samples(track.seconds(end_pts) - timeline.origin_seconds) as u64),
            original: plan_audio(&self.checker, &track, start, timeline.origin_seconds, &timeline.original_cuts),
        };
        let origin_sample = samples(timeline.origin_seconds) as i64;
        (described, AudioIndex { track: track.into_index(), origin_sample, end_pts, cadence: start.cadence })
    }
}

fn appearance_of(info: &StreamInfo, frame: &Frame) -> Result<Appearance> {
    if frame.size().pixels() > MAX_SOURCE_PIXELS {
        return Err(too_large(frame.size()));
    }
    let pixel_aspect = info.pixel_aspect.or(frame.pixel_aspect()).filter(|aspect| (0.1..=10.0).contains(aspect));
    Ok(Appearance {
        stored: frame.size(),
        pixel_aspect: pixel_aspect.unwrap_or(1.0),
        coded_pixel_aspect: frame.pixel_aspect(),
        orientation: info.matrix.map(Orientation::from_matrix).unwrap_or_default(),
        colour: frame.colour().or(info.colour),
    })
}

/// A job only ever starts at the last key frame before its segment, so this drops the other seek points.
///
/// Returns the first segment that uses each of those that remain.
fn keep_used_seek_points(track: &mut TrackSurvey, clock: SlotClock, grid: &Grid) -> Vec<SegmentIndex> {
    let seek_point_of = |segment| {
        let time = clock.last_tick_of(grid.slots(segment).start);
        track.seek_points.partition_point(|point| point.pts <= time).saturating_sub(1)
    };
    let mut used: Vec<_> = grid.segments().map(|segment| (seek_point_of(segment), segment)).collect();
    used.dedup_by_key(|(number, _)| *number);
    let kept = [0].into_iter().chain(used.iter().map(|(number, _)| *number).filter(|number| *number > 0));
    track.seek_points = kept.map(|number| track.seek_points[number].clone()).collect();
    used.into_iter().map(|(_, segment)| segment).collect()
}

fn describe_text(info: StreamInfo, table: Option<TablePages>) -> (TextTrack, TextIndex) {
    let codec = info.format.codec;
    let time_base = info.format.time_base;
    let index = TextIndex { name: info.name, codec: codec.clone(), time_base, end_pts: info.declared_end, table };
    (TextTrack { label: info.label, codec }, index)
}
