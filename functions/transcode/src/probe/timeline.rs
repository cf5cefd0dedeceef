//! Decides when a presentation starts, how long it lasts, and where the video's frames lie on its grid.

use std::ops::Range;

use braidcast_media::FrameRate;
use braidcast_media::limits::MAX_SOURCE_SECONDS;

use super::rate;
use super::track::TrackSurvey;
use crate::error::{Error, Result};
use crate::index::SlotClock;

/// Audio that starts up to this much before the video is trimmed. If it starts earlier, the first frame is held for it.
const TRIMMED_LEAD_SECONDS: f64 = 0.1;
/// Audio may run this much past the video. If it runs longer, the last frame is held for it.
const BARE_TAIL_SECONDS: f64 = 0.5;

pub fn slot_count(seconds: f64, rate: FrameRate) -> Result<u32> {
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
pub fn place_frames(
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
