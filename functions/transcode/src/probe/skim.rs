//! Learns enough of a large file without an index to play it at once: its start, its end, and a few places between.

use std::sync::Arc;

use super::jumps::JumpFinder;
use super::reading::Reading;
use super::track::TrackSurvey;
use crate::error::Result;
use crate::ffmpeg::{Container, Demuxer};
use crate::index::{ContainerIndex, Landmark, Skim};
use crate::read::{Searcher, SourceFile};

/// A clock that can jump is checked in this many stretches of the file.
const STRETCHES: u64 = 16;
/// The clock is taken to have jumped in a stretch whose bit rate is this far below the median.
const LOWEST_SHARE_OF_RATE: f64 = 0.2;
/// This is x264's and x265's default at 25 frames a second.
const USUAL_GOP_SECONDS: f64 = 10.0;
/// The end is read from the first of these distances that holds a sync point.
const TAIL_BYTES: [u64; 4] = [1 << 20, 4 << 20, 16 << 20, 128 << 20];

/// Whether a Matroska file's list of contents names its cues, or a second list that may.
pub fn has_cues(file: &SourceFile) -> Result<bool> {
    const SEEK_TO_CUES: &[u8] = &[0x53, 0xab, 0x84, 0x1c, 0x53, 0xbb, 0x6b];
    const SEEK_TO_SEEK_HEAD: &[u8] = &[0x53, 0xab, 0x84, 0x11, 0x4d, 0x9b, 0x74];
    let start = file.read(0..4096)?;
    Ok([SEEK_TO_CUES, SEEK_TO_SEEK_HEAD].into_iter().any(|mark| memchr::memmem::find(&start, mark).is_some()))
}

/// `reading` has sampled the start, and is given the end too.
///
/// Returns `None` if the timestamps do not run evenly through the file. Only reading all of it can mend that.
pub fn skim(
    reading: &mut Reading,
    demuxer: &Demuxer,
    file: &Arc<SourceFile>,
    container: &mut ContainerIndex,
) -> Result<Option<Skim>> {
    let Some((video, _)) = &reading.video else { return Ok(None) };
    let Some(first_time) = video.shown.iter().min() else { return Ok(None) };
    if reading.jumps.as_ref().is_some_and(JumpFinder::has_found_any) {
        return Ok(None);
    }
    if container.kind == Container::Matroska {
        let Some(first_cluster) = demuxer.index(video.info.name).next() else { return Ok(None) };
        container.fragments_start = Some(first_cluster.position);
    }
    let searcher = Searcher { file, container, track: video.info.name, time_base: video.info.format.time_base };
    let size = file.source.size();
    let mut tails = TAIL_BYTES.into_iter().map(|length| searcher.landmark_in(size.saturating_sub(length)..size));
    let Some(tail) = tails.find_map(Result::transpose).transpose()? else { return Ok(None) };

    // Finding a fragment can take megabytes, and the clock of a file that has fragments never jumps.
    let can_jump = reading.jumps.is_some();
    let stretches = if can_jump { STRETCHES } else { 2 };
    let mut landmarks = vec![Landmark { position: 0, seconds: video.seconds(*first_time) }];
    for stretch in 1..stretches {
        let start = tail.position / stretches * stretch;
        match searcher.landmark_in(start..tail.position)? {
            Some(landmark) => landmarks.push(landmark),
            None if can_jump => return Ok(None),
            None => {}
        }
    }
    landmarks.push(tail);
    if !landmarks.is_sorted_by(|a, b| a.seconds < b.seconds) || (can_jump && has_slow_stretch(&landmarks)) {
        return Ok(None);
    }

    let gop_seconds = longest_gop_seconds(video);
    reading.skip_to(Some(tail.seconds));
    reading.read_to_the_end(&mut searcher.demuxer_at(tail.position)?, file);
    Ok(Some(Skim { landmarks, gop_seconds }))
}

fn has_slow_stretch(landmarks: &[Landmark]) -> bool {
    let rate = |pair: &[Landmark]| {
        pair[1].position.saturating_sub(pair[0].position) as f64 / (pair[1].seconds - pair[0].seconds)
    };
    let mut rates: Vec<f64> = landmarks.windows(2).map(rate).collect();
    rates.sort_by(f64::total_cmp);
    rates[0] < LOWEST_SHARE_OF_RATE * rates[rates.len() / 2]
}

fn longest_gop_seconds(video: &TrackSurvey) -> f64 {
    let gops = video.seek_points.windows(2).map(|pair| video.seconds(pair[1].pts - pair[0].pts));
    gops.reduce(f64::max).unwrap_or(USUAL_GOP_SECONDS)
}
