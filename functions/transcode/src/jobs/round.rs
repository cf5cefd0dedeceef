//! Decodes some slots once, and feeds their frames to many encoders.
//!
//! The calling thread decodes and scales. Each output has a thread of its own, which encodes and packages it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use braidcast_jobs::Progress;
use braidcast_media::{Codec, Encoding, Grid, Kbps, Output, RateControl, SegmentIndex};

use crate::decode::SegmentFrames;
use crate::encode::h264;
use crate::encode::recipe::{self, Approach, Pass};
use crate::error::Result;
use crate::ffmpeg::{Encoded, Encoder, Frame, Kernel, Packet};
use crate::limits::{MAX_QUEUED_BYTES, threads};
use crate::package::{self, Placement};
use crate::read::IndexedSource;
use crate::shape::Cascade;

pub struct VideoRound<'a> {
    pub source: &'a Arc<IndexedSource>,
    /// They begin and end on cuts of the grid.
    pub slots: Range<u32>,
    pub progress: &'a Progress,
    pub deliver: &'a (dyn Fn(Output, Result<Vec<u8>>) + Sync),
}

/// One try at making an output.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub output: Output,
    pub encoding: Encoding,
    pub approach: Approach,
}

impl VideoRound<'_> {
    pub fn grid(&self) -> &Grid {
        &self.source.index.description.grid
    }

    /// The first of the grid's segments that it covers.
    pub fn segment(&self) -> SegmentIndex {
        SegmentIndex(self.grid().segments_from(self.slots.clone()).start)
    }

    /// The first attempt at an output, with the cap that applies to these slots.
    pub fn attempt(&self, output: Output, approach: Approach) -> Attempt {
        let mut encoding = asked_for(output);
        if let RateControl::BelowOriginal(cap) = encoding.rate_control {
            let video = self.source.index.description.video.as_ref();
            let budget = video.and_then(|video| video.original.as_ref().ok()?.budget_at(self.slots.start));
            encoding.rate_control = RateControl::Capped(budget.map_or(cap, |budget| cap.min(Kbps::within(budget))));
        }
        Attempt { output, encoding, approach }
    }

    /// Runs `encode` for each attempt, and returns the results in order. If decoding fails, the frames end early.
    pub fn fan_out<T: Send>(
        &self,
        attempts: &[Attempt],
        kernel: Kernel,
        source_frames: &mut SegmentFrames,
        encode: impl Fn(&Attempt, Pass, Receiver<Frame>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let all_pixels: u64 = attempts.iter().map(|attempt| attempt.encoding.size.pixels()).sum();
        let queue_length = (MAX_QUEUED_BYTES / (all_pixels * 3 / 2)).max(2) as usize;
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
                    seconds: self.grid().rate.seconds(self.slots.len() as u32),
                    approach: attempt.approach,
                    stated: asked_for(attempt.output),
                    delay: recipe::delay(&self.source.file.source, attempt.encoding.codec),
                    threads: share_of_threads.max(1) as usize,
                };
                let encode = &encode;
                encoders.push(scope.spawn(move || encode(attempt, pass, frames)));
                feeds.push((feed, shown.into_iter().peekable(), attempt.encoding.size));
            }
            let sizes = attempts.iter().map(|attempt| attempt.encoding.size);
            let mut cascade = Cascade::new(self.source.index.video().appearance, sizes, kernel);
            source_frames.each(self.source, self.slots.clone(), self.progress, move |slot, frame| {
                for (feed, shown, size) in &mut feeds {
                    while shown.next_if_eq(&slot).is_some() {
                        // An encoder that has stopped reports its own reason, and the others go on.
                        feed.send(cascade.frame(frame, *size)?).ok();
                    }
                }
                Ok(())
            })?;
            let results = encoders.into_iter().map(|encoder| encoder.join());
            Ok(results.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect())
        })
    }

    /// For each frame of an output, the slot that it shows, counted from the round's first.
    pub fn shown_slots(&self, encoding: &Encoding) -> Vec<usize> {
        let rate = self.grid().rate;
        let frames = rate.recount(self.slots.len() as u32, encoding.rate).round().to_integer();
        (0..frames.max(1) as u32).map(|frame| encoding.rate.recount(frame, rate).to_integer() as usize).collect()
    }

    pub fn encoder(&self, encoding: &Encoding, pass: &Pass) -> Result<Encoder> {
        Ok(recipe::video_encoder(encoding, &self.source.index.video().appearance, pass)?)
    }

    pub fn finish(&self, encoder: Encoder, codec: Codec) -> Result<Encoded> {
        let mut encoded = encoder.finish_reporting(|| self.progress.advance())?;
        if codec == Codec::H264
            && let Some(first) = encoded.packets.first_mut()
        {
            *first = Packet::new(h264::without_leading_sei(first.data()), first.stamp());
        }
        Ok(encoded)
    }

    pub fn fragment(&self, encoded: Encoded, encoding: &Encoding, pass: &Pass) -> Result<Vec<u8>> {
        let rate = self.grid().rate;
        let at = Placement {
            segment: self.source.index.number(self.segment()),
            grid_rate: rate,
            slots: self.slots.clone(),
            step: encoding.slots_per_frame(rate),
            delay: pass.delay,
        };
        Ok(package::fragment(encoded, rate.timescale(), &at)?.media)
    }
}

fn asked_for(output: Output) -> Encoding {
    output.encoding().expect("only tasks for video come here")
}
