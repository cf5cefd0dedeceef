//! A piece of a live stream is surveyed like any file. Its renditions are those of its recording's opening, and its
//! cuts are the front's.

use std::sync::Arc;

use braidcast_media::FrameRate;
use braidcast_media::limits::MAX_PIECE_SECONDS;
use braidcast_media::live::{Contents, Place, SAMPLE_RATE, Sound, TICKS_PER_SECOND, Ticks};

use super::survey::Survey;
use super::track::Surveyed;
use super::{rate, survey_file};
use crate::error::{Error, Result};
use crate::ffmpeg::TimeBase;
use crate::index::{AudioIndex, Index, SlotClock, VideoIndex};
use crate::source_file::SourceFile;

const CLOCK: TimeBase = TimeBase { seconds: 1, ticks: TICKS_PER_SECOND as i32 };
/// The first piece sets a recording's rate, and a screen that is idle then will not stay so.
const SLOWEST_FPS: f64 = 23.0;

fn no_picture() -> Error {
    Error::unplayable("it holds no picture, and a live stream needs one")
}

fn ticks(track: &Surveyed, time: i64) -> Ticks {
    track.info.format.time_base.nearest_frame(time, FrameRate::new(TICKS_PER_SECOND, 1))
}

pub fn examine(file: &Arc<SourceFile>) -> Result<Contents> {
    let (_, Survey { video, audio, .. }) = survey_file(file)?;
    let (track, first) = video.ok_or_else(no_picture)?;
    let rate = rate::choose(&track.shown, track.info.format.time_base, track.info.declared_fps, false);
    let end = ticks(&track, track.end()).max(ticks(&track, track.last_shown()) + rate.nearest_tick(1));
    let pictures = ticks(&track, track.first_pts())..end;
    let seconds = CLOCK.to_seconds(pictures.end - pictures.start);
    if seconds > f64::from(MAX_PIECE_SECONDS) {
        return Err(Error::unplayable(format_args!("it lasts {seconds:.0} s, and the limit is {MAX_PIECE_SECONDS}")));
    }
    let sound =
        audio.first().map(|(track, first)| Sound { end: ticks(track, track.end()), phase: first.cadence.phase });
    let rate = FrameRate::new(rate.numerator() * (SLOWEST_FPS / rate.fps()).ceil() as u32, rate.denominator());
    Ok(Contents { size: first.size(), rate, pictures, sound })
}

/// The index, and the blob of its packet tables.
pub fn index_piece(file: &Arc<SourceFile>, opening: &Index, place: &Place) -> Result<(Index, Vec<u8>)> {
    let (demuxer, Survey { video, audio, renumberings, .. }) = survey_file(file)?;
    let ((track, _), look) = video.zip(opening.video.as_ref().map(|video| video.look)).ok_or_else(no_picture)?;
    let (rate, time_base, mut table) = (place.pictures.rate, track.info.format.time_base, Vec::new());
    // FFmpeg unwraps the clock from the first time that it meets, which differs from piece to piece.
    let wrapped = place.anchor.wrapped(ticks(&track, track.first_pts()), rate.nearest_tick(place.pictures.cuts[0]));
    let origin = place.anchor.origin + wrapped;
    let origin_seconds = CLOCK.to_seconds(origin);

    let slots = SlotClock { time_base, rate, first_pts: time_base.nearest_tick(origin_seconds), first_slot: 0 };
    let video = Some(VideoIndex { track: track.into_index(&mut table), slots, look, copy_delay: None });
    let audio = audio.into_iter().take(1).map(|(track, mut first)| {
        if let Some(phase) = place.anchor.sound_phase {
            first.cadence.phase = phase + CLOCK.nearest_frame(wrapped, FrameRate::new(first.rate, 1));
        }
        let (end_pts, origin) = (track.end(), CLOCK.nearest_frame(origin, FrameRate::new(SAMPLE_RATE, 1)));
        AudioIndex { track: track.into_index(&mut table), origin, end_pts, cadence: first.cadence }
    });
    let index = Index {
        description: opening.description.at(place),
        demuxer: demuxer.name(),
        container: demuxer.container(),
        renumberings,
        origin_seconds,
        first_segment: place.first_segment,
        video,
        audio: audio.collect(),
        text: Vec::new(),
    };
    Ok((index, table))
}
