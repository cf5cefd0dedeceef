//! Makes long segments of the best renditions, each in the fewest bytes that keep it as close to its source as the
//! fast way's segments are.

use std::collections::HashMap;
use std::sync::mpsc::Receiver;

use braidcast_jobs::Task;
use braidcast_media::{Codec, Encoding, Output, SegmentIndex};
use rustix::process::setpriority_process;
use tokio::runtime::Handle;

use super::round::{Attempt, VideoRound};
use crate::decode::SegmentFrames;
use crate::encode::best::{Outcome, Search};
use crate::encode::budget;
use crate::encode::closeness::{Closeness, Reference};
use crate::encode::recipe::{self, Approach, Pass};
use crate::error::{Error, Result};
use crate::ffmpeg::{Encoded, Frame, Kernel};

const LOWEST_PRIORITY: i32 = 19;
/// The result of the last attempt is kept, even if it falls short.
const MAX_ATTEMPTS: usize = 3;
/// A segment that takes this share of its cap is held back by the cap, so a lower rate factor would not help it.
const HELD_BY_CAP: f64 = 0.8;

/// Delivers each task's output. Any failure fails the round.
///
/// The work runs on a thread of the lowest priority, which the threads that it starts inherit. The rest of the worker
/// keeps its priority, because it renews the lease, and may hold a lock on the records that viewers need.
pub fn run(round: &VideoRound, tasks: &[Task], frames: &mut SegmentFrames) -> Result<()> {
    let runtime = Handle::current();
    let lowered = || {
        let _entered = runtime.enter();
        // On Linux, a priority belongs to one thread.
        setpriority_process(None, LOWEST_PRIORITY).map_err(Error::internal)?;
        search(round, tasks, frames)
    };
    std::thread::scope(|scope| scope.spawn(lowered).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn search(round: &VideoRound, tasks: &[Task], frames: &mut SegmentFrames) -> Result<()> {
    let trials: Vec<Attempt> = tasks.iter().map(|task| round.attempt(task.output, Approach::Trial)).collect();
    let measured =
        round.fan_out(&trials, Kernel::Lanczos, frames, |trial, pass, frames| try_out(round, trial, &pass, frames))?;
    let mut targets: HashMap<Output, Closeness> = HashMap::new();
    let mut attempts = Vec::new();
    for (trial, measured) in trials.into_iter().zip(measured) {
        let [of_trial, of_fast_way] = measured?;
        let rate_factor = Search::of(trial.encoding.codec).first_rate_factor(of_trial, of_fast_way);
        targets.insert(trial.output, of_fast_way);
        attempts.push(Attempt { approach: Approach::Best { rate_factor }, ..trial });
    }
    let mut earlier: HashMap<Output, Outcome> = HashMap::new();
    for number in 1..=MAX_ATTEMPTS {
        let again = round.fan_out(&attempts, Kernel::Lanczos, frames, |attempt, pass, frames| {
            let output = &attempt.output;
            encode(round, attempt, number, &pass, frames, targets[output], earlier.get(output).copied())
        })?;
        attempts.clear();
        for missed in again.into_iter().filter_map(Result::transpose) {
            let (outcome, next) = missed?;
            earlier.insert(next.output, outcome);
            attempts.push(next);
        }
        if attempts.is_empty() {
            break;
        }
    }
    Ok(())
}

/// Returns the closeness of a trial, and that of the fast way.
fn try_out(round: &VideoRound, trial: &Attempt, pass: &Pass, frames: Receiver<Frame>) -> Result<[Closeness; 2]> {
    let fast = Encoding { codec: Codec::H264, ..trial.encoding };
    let mut reference = Reference::default();
    let mut trial_encoder = round.encoder(&trial.encoding, pass)?;
    let mut fast_segments = Vec::new();
    for length in frames_in_short_segments(round, &fast) {
        let segment = (0..length).map(|_| next_frame(round, &frames, &mut reference)).collect::<Result<Vec<_>>>()?;
        segment.iter().try_for_each(|frame| trial_encoder.push_frame(frame))?;
        fast_segments.push(in_the_fast_way(round, &fast, pass, &segment)?);
    }
    let compare = |pieces: &[Encoded]| reference.compare(pieces, || round.progress.advance());
    Ok([compare(&[round.finish(trial_encoder, trial.encoding.codec)?])?, compare(&fast_segments)?])
}

fn in_the_fast_way(round: &VideoRound, encoding: &Encoding, pass: &Pass, frames: &[Frame]) -> Result<Encoded> {
    let pass = Pass {
        frames: frames.len(),
        seconds: encoding.rate.seconds(frames.len() as u32),
        approach: Approach::Unchecked,
        delay: recipe::delay(&round.source.file.source, encoding.codec),
        ..*pass
    };
    let encode = |encoding: &Encoding, pass: &Pass| {
        let mut encoder = round.encoder(encoding, pass)?;
        frames.iter().try_for_each(|frame| encoder.push_frame(frame))?;
        round.finish(encoder, encoding.codec)
    };
    let unchecked = encode(encoding, &pass)?;
    match budget::second_attempt(encoding, &pass, &unchecked.packets) {
        Some(again) => encode(&again, &Pass { approach: Approach::Capped, ..pass }),
        None => Ok(unchecked),
    }
}

/// How many of an output's frames lie in each of the grid's segments that the round covers.
fn frames_in_short_segments(round: &VideoRound, encoding: &Encoding) -> Vec<usize> {
    let grid = round.grid();
    let shown = round.shown_slots(encoding);
    let frames_in = |segment| {
        let slots = grid.slots(SegmentIndex(segment));
        shown.iter().filter(|slot| slots.contains(&(round.slots.start + **slot as u32))).count()
    };
    grid.segments_from(round.slots.clone()).map(frames_in).filter(|frames| *frames > 0).collect()
}

/// Delivers the output, unless it misses the `target`. In that case it returns the outcome and the next attempt.
/// `number` counts from 1.
fn encode(
    round: &VideoRound,
    attempt: &Attempt,
    number: usize,
    pass: &Pass,
    frames: Receiver<Frame>,
    target: Closeness,
    earlier: Option<Outcome>,
) -> Result<Option<(Outcome, Attempt)>> {
    let encoding = &attempt.encoding;
    let mut reference = Reference::default();
    let mut encoder = round.encoder(encoding, pass)?;
    for _ in 0..pass.frames {
        encoder.push_frame(&next_frame(round, &frames, &mut reference)?)?;
    }
    let encoded = round.finish(encoder, encoding.codec)?;
    if let Approach::Best { rate_factor } = attempt.approach
        && number < MAX_ATTEMPTS
    {
        let closeness = reference.compare(std::slice::from_ref(&encoded), || round.progress.advance())?;
        let outcome = Outcome { rate_factor, closeness };
        tracing::debug!(?encoding, ?outcome, ?target, "tried a best segment");
        let is_held_by_cap = budget::share(encoding.rate_control.kbps(), pass, &encoded.packets) >= HELD_BY_CAP;
        let next = Search::of(encoding.codec).next_rate_factor(earlier, outcome, target);
        if let Some(rate_factor) = next.filter(|next| *next > rate_factor || !is_held_by_cap) {
            return Ok(Some((outcome, Attempt { approach: Approach::Best { rate_factor }, ..*attempt })));
        }
    }
    (round.deliver)(attempt.output, Ok(round.fragment(encoded, encoding, pass)?));
    Ok(None)
}

fn next_frame(round: &VideoRound, frames: &Receiver<Frame>, reference: &mut Reference) -> Result<Frame> {
    // The frames end early only if decoding has failed, and the round reports that failure instead.
    let frame = frames.recv().map_err(Error::internal)?;
    reference.see(&frame);
    round.progress.advance();
    Ok(frame)
}
