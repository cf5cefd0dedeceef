//! Decodes a segment once and encodes it many times.
//!
//! The calling thread decodes and scales. Each output has a thread of its own, which encodes and packages it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use braidcast_jobs::{Progress, Task};
use braidcast_media::{Codec, Encoding, FrameRate, Kbps, Output, RateControl, SegmentIndex};

use super::audio;
use crate::decode::SegmentFrames;
use crate::encode::recipe::{self, Approach, Pass};
use crate::encode::{budget, h264};
use crate::error::Result;
use crate::ffmpeg::{Encoded, Frame, Packet};
use crate::index::Appearance;
use crate::limits::{MAX_QUEUED_BYTES, threads};
use crate::package::{self, Placement};
use crate::read::IndexedSource;
use crate::shape::Cascade;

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

pub struct VideoRound<'a> {
    pub source: &'a Arc<IndexedSource>,
    pub segment: SegmentIndex,
    pub progress: &'a Progress,
    pub deliver: &'a (dyn Fn(Output, Result<Vec<u8>>) + Sync),
}

#[derive(Clone, Copy)]
struct Attempt {
    output: Output,
    encoding: Encoding,
    approach: Approach,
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

pub fn init_segment(encoding: &Encoding, appearance: &Appearance, grid_rate: FrameRate, delay: u32) -> Result<Vec<u8>> {
    let pass = Pass {
        frames: 0,
        seconds: 0.0,
        approach: Approach::Unchecked,
        threads: 1,
        level: encoding.h264_level(),
        delay,
    };
    let capped = Encoding { rate_control: RateControl::Capped(encoding.rate_control.kbps()), ..*encoding };
    let nothing = recipe::video_encoder(&capped, appearance, &pass)?.finish()?;
    let at = Placement::of_init_segment(grid_rate, slots_per_frame(encoding, grid_rate), delay);
    Ok(package::fragment(nothing, grid_rate.timescale(), &at)?.init)
}

fn asked_for(output: Output) -> Encoding {
    output.encoding().expect("only tasks for video come here")
}

fn slots_per_frame(encoding: &Encoding, grid_rate: FrameRate) -> u32 {
    encoding.rate.recount(1, grid_rate).to_integer() as u32
}

impl VideoRound<'_> {
    /// Delivers each task's output or its failure. If decoding fails, the whole round fails instead.
    pub fn run(&self, tasks: &[Task], carry_over: &mut CarryOver) -> Result<()> {
        let follows_on = carry_over.last_segment.is_some_and(|last| (last.0..=last.0 + 1).contains(&self.segment.0));
        let follows_seek = self.segment.0 > 0 && !follows_on;
        carry_over.last_segment = Some(self.segment);
        let attempt = |task: &Task| {
            let encoding = self.with_this_segments_cap(asked_for(task.output));
            let approach = match task.output {
                _ if carry_over.near_their_cap.contains(&task.output) => Approach::Capped,
                Output::Quality(_) if follows_seek && task.due.is_some() => Approach::Hurried,
                _ => Approach::Unchecked,
            };
            Attempt { output: task.output, encoding, approach }
        };
        let second_attempts = self.attempt_all(&tasks.iter().map(attempt).collect::<Vec<_>>(), carry_over)?;
        if !second_attempts.is_empty() {
            self.attempt_all(&second_attempts, carry_over)?;
        }
        Ok(())
    }

    fn with_this_segments_cap(&self, encoding: Encoding) -> Encoding {
        let RateControl::BelowOriginal(cap) = encoding.rate_control else { return encoding };
        let description = &self.source.index.description;
        let original = description.video.as_ref().and_then(|video| video.original.as_ref().ok());
        let budget = original.and_then(|original| original.budget_at(description.grid.slots(self.segment).start));
        Encoding {
            rate_control: RateControl::Capped(budget.map_or(cap, |budget| cap.min(Kbps::within(budget)))),
            ..encoding
        }
    }

    /// Returns second attempts for the outputs that took too many bits, and delivers the rest.
    fn attempt_all(&self, attempts: &[Attempt], carry_over: &mut CarryOver) -> Result<Vec<Attempt>> {
        let all_pixels: u64 = attempts.iter().map(|attempt| attempt.encoding.size.pixels()).sum();
        let queue_length = (MAX_QUEUED_BYTES / (all_pixels * 3 / 2)).max(2) as usize;
        let has_clips = attempts.iter().any(|attempt| matches!(attempt.output, Output::Clip(_)));
        let clip_audio = if has_clips { audio::for_clip(self.source, self.segment)? } else { None };
        let clip_audio = clip_audio.as_ref().map(|(audio, sample_rate)| (audio, *sample_rate));
        std::thread::scope(|scope| {
            let mut feeds = Vec::new();
            let mut encoders = Vec::new();
            for attempt in attempts {
                let (feed, frames) = sync_channel(queue_length);
                let shown = self.shown_slots(&attempt.encoding);
                let share_of_threads =
                    (threads() as u64 * attempt.encoding.size.pixels() + all_pixels / 2) / all_pixels;
                let pass = Pass {
                    frames: shown.len(),
                    seconds: self.source.index.description.grid.seconds(self.segment),
                    approach: attempt.approach,
                    level: asked_for(attempt.output).h264_level(),
                    delay: recipe::h264_delay(&self.source.file.source),
                    threads: share_of_threads.max(1) as usize,
                };
                encoders.push(scope.spawn(move || self.encode(attempt, &pass, frames, clip_audio)));
                feeds.push((feed, shown.into_iter().peekable(), attempt.encoding.size));
            }
            let sizes = attempts.iter().map(|attempt| attempt.encoding.size);
            let mut cascade = Cascade::new(self.source.index.video().appearance, sizes);
            carry_over.frames.each(self.source, self.segment, self.progress, move |slot, frame| {
                for (feed, shown, size) in &mut feeds {
                    while shown.next_if_eq(&slot).is_some() {
                        // An encoder that has stopped reports its own reason, and the others go on.
                        feed.send(cascade.frame(frame, *size)?).ok();
                    }
                }
                Ok(())
            })?;

            let mut second_attempts = Vec::new();
            for (attempt, encoder) in attempts.iter().zip(encoders) {
                match encoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                    Ok(AttemptResult::TooLarge(encoding)) => {
                        second_attempts.push(Attempt { encoding, approach: Approach::Capped, ..*attempt });
                    }
                    Ok(AttemptResult::Delivered { is_near_cap: true }) => {
                        carry_over.near_their_cap.insert(attempt.output);
                    }
                    Ok(AttemptResult::Delivered { is_near_cap: false } | AttemptResult::Incomplete) => {
                        carry_over.near_their_cap.remove(&attempt.output);
                    }
                    Err(failure) => (self.deliver)(attempt.output, Err(failure)),
                }
            }
            Ok(second_attempts)
        })
    }

    /// For each frame of an output, the slot that it shows, counted from the segment's start.
    fn shown_slots(&self, encoding: &Encoding) -> Vec<usize> {
        let grid = &self.source.index.description.grid;
        let frames = grid.rate.recount(grid.slots(self.segment).len() as u32, encoding.rate).round().to_integer();
        (0..frames.max(1) as u32).map(|frame| encoding.rate.recount(frame, grid.rate).to_integer() as usize).collect()
    }

    /// Delivers the output if all goes well. The caller delivers any failure.
    fn encode(
        &self,
        attempt: &Attempt,
        pass: &Pass,
        frames: Receiver<Frame>,
        clip_audio: Option<(&Encoded, u32)>,
    ) -> Result<AttemptResult> {
        let encoding = &attempt.encoding;
        let mut encoder = recipe::video_encoder(encoding, &self.source.index.video().appearance, pass)?;
        for _ in 0..pass.frames {
            let Ok(frame) = frames.recv() else { return Ok(AttemptResult::Incomplete) };
            encoder.push_frame(&frame)?;
            self.progress.advance();
            if let Some(again) = budget::second_attempt(encoding, pass, encoder.packets()) {
                return Ok(AttemptResult::TooLarge(again));
            }
        }
        let mut encoded = encoder.finish_reporting(|| self.progress.advance())?;
        if encoding.codec == Codec::H264
            && let Some(first) = encoded.packets.first_mut()
        {
            *first = Packet::new(h264::without_leading_sei(first.data()), first.stamp());
        }
        let is_near_cap = budget::is_near_cap(encoding, pass, &encoded.packets);
        if let Some(again) = budget::second_attempt(encoding, pass, &encoded.packets) {
            return Ok(AttemptResult::TooLarge(again));
        }
        let packaged = match attempt.output {
            Output::Clip(_) => package::clip(encoded, encoding.rate, clip_audio)?,
            _ => self.fragment(encoded, encoding, pass)?,
        };
        (self.deliver)(attempt.output, Ok(packaged));
        Ok(AttemptResult::Delivered { is_near_cap })
    }

    fn fragment(&self, encoded: Encoded, encoding: &Encoding, pass: &Pass) -> Result<Vec<u8>> {
        let grid = &self.source.index.description.grid;
        let at = Placement {
            segment: self.source.index.number(self.segment),
            grid_rate: grid.rate,
            slots: grid.slots(self.segment),
            step: slots_per_frame(encoding, grid.rate),
            delay: pass.delay,
        };
        Ok(package::fragment(encoded, grid.rate.timescale(), &at)?.media)
    }
}

#[cfg(test)]
mod tests {
    use braidcast_media::Size;

    use super::*;
    use crate::ffmpeg::{self, Colour};

    #[test]
    fn every_way_of_encoding_a_segment_fits_the_init_segment_and_the_playlists_codec() {
        ffmpeg::init();
        let mut random = fastrand::Rng::with_seed(20);
        for _ in 0..12 {
            let size = Size { width: random.u32(8..=960) * 2, height: random.u32(8..=540) * 2 };
            let rate = FrameRate::near(5.0 + random.f64() * 55.0, 0.004);
            let rate_control = RateControl::Capped(Kbps(random.u32(150..30_000)));
            let encoding = Encoding { size, rate, codec: Codec::H264, rate_control };
            let appearance = Appearance {
                stored: size,
                pixel_aspect: 1.0,
                coded_pixel_aspect: None,
                orientation: Default::default(),
                colour: Colour::BT709,
            };
            let delay = random.choice([0, 2]).unwrap();
            let init = init_segment(&encoding, &appearance, rate, delay).unwrap();
            let avcc = init.windows(8).find(|bytes| bytes.starts_with(b"avcC")).unwrap();
            let stated = format!("avc1.{:02x}{:02x}{:02x}", avcc[5], avcc[6], avcc[7]);
            assert_eq!(encoding.codecs_attribute(), Some(stated));
            for approach in [Approach::Unchecked, Approach::Hurried, Approach::Capped] {
                let frames = random.usize(1..180);
                let seconds = rate.seconds(frames as u32);
                let pass = Pass {
                    frames,
                    seconds,
                    approach,
                    threads: random.usize(1..=8),
                    level: encoding.h264_level(),
                    delay,
                };
                let nothing = recipe::video_encoder(&encoding, &appearance, &pass).unwrap().finish().unwrap();
                let at = Placement::of_init_segment(rate, 1, delay);
                let own = package::fragment(nothing, rate.timescale(), &at).unwrap().init;
                assert!(own == init, "{encoding:?} {approach:?}");
            }
        }
    }
}
