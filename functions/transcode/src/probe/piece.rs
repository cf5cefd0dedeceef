//! Surveys a piece of a live stream. It takes its tracks from its recording's first piece, and its cuts from the front.

use std::sync::Arc;

use braidcast_media::limits::MAX_PIECE_SECONDS;
use braidcast_media::live::{AudioExtent, EncoderTime, PiecePosition, SAMPLE_RATE, UploadInfo};
use braidcast_media::{FrameRate, Ticks, TimeBase};

use super::rate;
use super::survey::{Survey, survey_file};
use super::track::TrackSurvey;
use crate::error::{Error, Result};
use crate::index::{AudioIndex, Index, SlotClock, VideoIndex};
use crate::read::SourceFile;

/// The first piece sets a recording's frame rate. A lower rate is multiplied up, because a shared screen may only be
/// idle.
const SLOWEST_FPS: f64 = 23.0;

fn no_video() -> Error {
    Error::unplayable("it holds no video, and a live stream needs one")
}

fn encoder_time(track: &TrackSurvey, time: Ticks) -> EncoderTime {
    EncoderTime(track.info.format.time_base.nearest_frame(time, FrameRate::new(EncoderTime::TICKS_PER_SECOND, 1)))
}

fn samples_in(time: EncoderTime, sample_rate: u32) -> i64 {
    TimeBase::per_second(EncoderTime::TICKS_PER_SECOND).nearest_frame(Ticks(time.0), FrameRate::new(sample_rate, 1))
}

pub fn examine(file: &Arc<SourceFile>) -> Result<UploadInfo> {
    let Survey { video, audio, .. } = survey_file(file)?;
    let (track, first) = video.ok_or_else(no_video)?;
    let rate = rate::choose(&track.shown, track.info.format.time_base, track.info.declared_fps, false);
    let last_frames_end = encoder_time(&track, track.last_shown()) + EncoderTime::of_frames(1, rate);
    let video = encoder_time(&track, track.first_pts())..encoder_time(&track, track.end()).max(last_frames_end);
    let seconds = (video.end - video.start).seconds();
    if seconds > f64::from(MAX_PIECE_SECONDS) {
        return Err(Error::unplayable(format_args!("it lasts {seconds:.0} s, and the limit is {MAX_PIECE_SECONDS}")));
    }
    let audio = audio
        .first()
        .map(|(track, start)| AudioExtent { end: encoder_time(track, track.end()), phase: start.cadence.phase });
    let rate = FrameRate::new(rate.numerator() * (SLOWEST_FPS / rate.fps()).ceil() as u32, rate.denominator());
    Ok(UploadInfo { size: first.size(), rate, video, audio })
}

/// Returns the index, and the blob of its packet tables. `first` is the index of the recording's first piece.
pub fn index_piece(file: &Arc<SourceFile>, first: &Index, position: &PiecePosition) -> Result<(Index, Vec<u8>)> {
    let Survey { video, audio, container, table, .. } = survey_file(file)?;
    let (track, _) = video.ok_or_else(no_video)?;
    let appearance = first.video.as_ref().ok_or_else(no_video)?.appearance;
    let rate = position.video.rate;
    let time_base = track.info.format.time_base;
    // FFmpeg unwraps the clock from the first timestamp that it meets, and that differs from piece to piece.
    let elapsed = EncoderTime::of_frames(position.video.cuts[0], rate);
    let wrapped = position.anchor.wrapped(encoder_time(&track, track.first_pts()), elapsed);
    let origin = position.anchor.origin + wrapped;

    let clock = SlotClock { time_base, rate, first_pts: time_base.nearest_tick(origin.seconds()), first_slot: 0 };
    let video = Some(VideoIndex { track: track.into_index(), clock, appearance });
    let audio = audio.into_iter().take(1).map(|(track, mut start)| {
        if let Some(phase) = position.anchor.audio_phase {
            start.cadence.phase = phase + samples_in(wrapped, start.rate);
        }
        let end_pts = track.end();
        let origin_sample = samples_in(origin, SAMPLE_RATE);
        AudioIndex { track: track.into_index(), origin_sample, end_pts, cadence: start.cadence }
    });
    let index = Index {
        description: first.description.at(position),
        container,
        skim: None,
        origin_seconds: origin.seconds(),
        first_segment: position.first_segment,
        video,
        audio: audio.collect(),
        text: Vec::new(),
    };
    Ok((index, table))
}
