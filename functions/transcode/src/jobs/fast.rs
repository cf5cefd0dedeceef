//! Makes the video that someone waits for: the segments of the fast qualities, and clips.

use std::collections::HashSet;
use std::sync::mpsc::Receiver;

use braidcast_jobs::Task;
use braidcast_media::{Encoding, Output, SegmentIndex};

use super::audio;
use super::round::{Attempt, VideoRound};
use crate::decode::SegmentFrames;
use crate::encode::budget;
use crate::encode::recipe::{Approach, Pass};
use crate::error::Result;
use crate::ffmpeg::{Encoded, Frame, Kernel};
use crate::package;

/// What one round leaves for the next on the same worker.
#[derive(Default)]
pub struct CarryOver {
    pub frames: SegmentFrames,
    last_segment: Option<SegmentIndex>,
    /// These outputs needed rate control to stay under their cap in the last segment.
    near_their_cap: HashSet<Output>,
}

impl CarryOver {
    /// The next piece of a live stream is another source, but it is about as hard to encode as the last.
    pub fn for_next_piece(self) -> Self {
        Self { near_their_cap: self.near_their_cap, ..Self::default() }
    }
}

enum AttemptResult {
    Delivered {
        is_near_cap: bool,
    },
    /// The output took too many bits, and must be made again with this encoding.
    TooLarge(Encoding),
    /// The decoder failed before the segment's end, so nothing was delivered.
    Incomplete,
}

/// Delivers each task's output or its failure. If decoding fails, the whole round fails instead.
pub fn run(round: &VideoRound, tasks: &[Task], carry_over: &mut CarryOver) -> Result<()> {
    let segment = round.segment();
    let follows_on = carry_over.last_segment.is_some_and(|last| (last.0..=last.0 + 1).contains(&segment.0));
    let follows_seek = segment.0 > 0 && !follows_on;
    carry_over.last_segment = Some(segment);
    let attempt = |task: &Task| {
        let approach = match task.output {
            _ if carry_over.near_their_cap.contains(&task.output) => Approach::Capped,
            Output::Quality(_) if follows_seek && task.due.is_some() => Approach::Hurried,
            _ => Approach::Unchecked,
        };
        round.attempt(task.output, approach)
    };
    let second_attempts = attempt_all(round, &tasks.iter().map(attempt).collect::<Vec<_>>(), carry_over)?;
    if !second_attempts.is_empty() {
        attempt_all(round, &second_attempts, carry_over)?;
    }
    Ok(())
}

/// Returns second attempts for the outputs that took too many bits, and delivers the rest.
fn attempt_all(round: &VideoRound, attempts: &[Attempt], carry_over: &mut CarryOver) -> Result<Vec<Attempt>> {
    let has_clips = attempts.iter().any(|attempt| matches!(attempt.output, Output::Clip(_)));
    let clip_audio = if has_clips { audio::for_clip(round.source, round.segment())? } else { None };
    let clip_audio = clip_audio.as_ref().map(|(audio, sample_rate)| (audio, *sample_rate));
    let results = round.fan_out(attempts, Kernel::Cubic, &mut carry_over.frames, |attempt, pass, frames| {
        encode(round, attempt, &pass, frames, clip_audio)
    })?;
    let mut second_attempts = Vec::new();
    for (attempt, result) in attempts.iter().zip(results) {
        match result {
            Ok(AttemptResult::TooLarge(encoding)) => {
                second_attempts.push(Attempt { encoding, approach: Approach::Capped, ..*attempt });
            }
            Ok(AttemptResult::Delivered { is_near_cap: true }) => {
                carry_over.near_their_cap.insert(attempt.output);
            }
            Ok(AttemptResult::Delivered { is_near_cap: false } | AttemptResult::Incomplete) => {
                carry_over.near_their_cap.remove(&attempt.output);
            }
            Err(failure) => (round.deliver)(attempt.output, Err(failure)),
        }
    }
    Ok(second_attempts)
}

/// Delivers the output if all goes well. The caller delivers any failure.
fn encode(
    round: &VideoRound,
    attempt: &Attempt,
    pass: &Pass,
    frames: Receiver<Frame>,
    clip_audio: Option<(&Encoded, u32)>,
) -> Result<AttemptResult> {
    let encoding = &attempt.encoding;
    let mut encoder = round.encoder(encoding, pass)?;
    for _ in 0..pass.frames {
        let Ok(frame) = frames.recv() else { return Ok(AttemptResult::Incomplete) };
        encoder.push_frame(&frame)?;
        round.progress.advance();
        if let Some(again) = budget::second_attempt(encoding, pass, encoder.packets()) {
            return Ok(AttemptResult::TooLarge(again));
        }
    }
    let encoded = round.finish(encoder, encoding.codec)?;
    let is_near_cap = budget::is_near_cap(encoding, pass, &encoded.packets);
    if let Some(again) = budget::second_attempt(encoding, pass, &encoded.packets) {
        return Ok(AttemptResult::TooLarge(again));
    }
    let packaged = match attempt.output {
        Output::Clip(_) => package::clip(encoded, encoding.rate, clip_audio)?,
        _ => round.fragment(encoded, encoding, pass)?,
    };
    (round.deliver)(attempt.output, Ok(packaged));
    Ok(AttemptResult::Delivered { is_near_cap })
}
