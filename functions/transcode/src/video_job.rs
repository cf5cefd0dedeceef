//! Decode once, encode many. The calling thread decodes and scales; each output has a thread that encodes it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use braidcast_jobs::{Progress, Want};
use braidcast_media::{Bits, Codec, Encoding, FrameRate, Kbps, Output, SegmentIndex};

use crate::cascade::Cascade;
use crate::error::Result;
use crate::ffmpeg::{Encoded, Packet, Picture};
use crate::frames::Frames;
use crate::index::{Look, VideoIndex};
use crate::indexed::Indexed;
use crate::limits::MAX_QUEUED_BYTES;
use crate::package::{self, Placement};
use crate::recipe::{self, Approach};
use crate::{audio_job, budget, h264};

/// What one round leaves for the next.
#[derive(Default)]
pub struct Warm {
    pub frames: Frames,
    last: Option<SegmentIndex>,
    /// The encodings whose latest pictures would not fit their cap unchecked.
    hard: HashSet<Encoding>,
}

impl Warm {
    /// The next piece of a live stream is another source, but its pictures are as hard as the last one's.
    pub fn for_next_piece(self) -> Self {
        Self { hard: self.hard, ..Self::default() }
    }
}

pub struct VideoRound<'a> {
    pub source: &'a Arc<Indexed>,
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

impl Attempt {
    /// For a segment of a copied quality that is too damaged to copy.
    fn stands_in(&self) -> bool {
        self.output.encoding().is_some_and(|asked| asked.bits == Bits::Copied)
    }
}

enum Outcome {
    /// `hard` if the next segment is likely to exceed the cap unchecked.
    Delivered { hard: bool },
    /// It took too many bits, and is to be made again like this.
    Again(Encoding),
    /// The decoder failed, and part of a segment must never be stored.
    Starved,
}

pub fn init_segment(encoding: &Encoding, look: &Look, grid_rate: FrameRate, delay: u32) -> Result<Vec<u8>> {
    let segment =
        recipe::Segment { frames: 0, seconds: 0.0, approach: Approach::Unchecked, threads: 1, delay, stand_in: false };
    let nothing = recipe::video_encoder(encoding, look, &segment)?.finish()?;
    let at = placement(encoding, grid_rate, SegmentIndex(0), 0..0, delay);
    Ok(package::fragment(nothing, package::video_timescale(grid_rate), &at)?.init)
}

fn placement(
    encoding: &Encoding,
    grid_rate: FrameRate,
    segment: SegmentIndex,
    slots: Range<u32>,
    delay: u32,
) -> Placement {
    let step = encoding.rate.recount(1, grid_rate).to_integer() as u32;
    Placement { segment, grid_rate, slots, step, delay }
}

impl VideoRound<'_> {
    /// Delivers every output, or its own failure, unless decoding fails. Each want has an encoding.
    pub fn run(&self, wants: &[Want], warm: &mut Warm) -> Result<()> {
        let jumped =
            self.segment.0 > 0 && warm.last.is_none_or(|last| !(last.0..=last.0 + 1).contains(&self.segment.0));
        warm.last = Some(self.segment);
        let attempt = |want: &Want| {
            let mut encoding = want.output.encoding().expect("each want has one");
            if let Some(copied) =
                self.source.index.description.rendition(&want.output).filter(|_| encoding.bits == Bits::Copied)
            {
                encoding.bits = Bits::Capped(Kbps(
                    ((copied.peak_bits_per_second - package::BOX_BITS_PER_SECOND) / 1000).max(16) as u32,
                ));
            }
            let approach = match want.output {
                _ if warm.hard.contains(&encoding) => Approach::Capped,
                Output::Quality(_) if jumped && want.due.is_some() => Approach::Hurried,
                _ => Approach::Unchecked,
            };
            Attempt { output: want.output, encoding, approach }
        };
        let again = self.pass(&wants.iter().map(attempt).collect::<Vec<_>>(), warm)?;
        if !again.is_empty() {
            self.pass(&again, warm)?;
        }
        Ok(())
    }

    /// Returns second attempts for the outputs that took too many bits, and delivers the rest.
    fn pass(&self, attempts: &[Attempt], warm: &mut Warm) -> Result<Vec<Attempt>> {
        let pixels: u64 = attempts.iter().map(|attempt| attempt.encoding.size.pixels()).sum();
        let queue = (MAX_QUEUED_BYTES / (pixels * 3 / 2)).max(2) as usize;
        let clip_sound = self.clip_sound(attempts)?;
        let clip_sound = clip_sound.as_ref().map(|(sound, rate)| (sound, *rate));
        std::thread::scope(|threads| {
            let (mut feeds, mut encoders) = (Vec::new(), Vec::new());
            for attempt in attempts {
                let ((feed, pictures), shown) = (sync_channel(queue), self.shown_slots(&attempt.encoding));
                let segment = recipe::Segment {
                    frames: shown.len(),
                    seconds: self.source.index.description.grid.seconds(self.segment),
                    approach: attempt.approach,
                    delay: recipe::h264_delay(&self.source.file.source),
                    stand_in: attempt.stands_in(),
                    threads: ((crate::threads() as u64 * attempt.encoding.size.pixels() + pixels / 2) / pixels).max(1)
                        as usize,
                };
                encoders.push(threads.spawn(move || self.encode(attempt, &segment, pictures, clip_sound)));
                feeds.push((feed, shown.into_iter().peekable(), attempt.encoding.size));
            }
            let mut cascade = Cascade::new(self.video().look, attempts.iter().map(|attempt| attempt.encoding.size));
            warm.frames.each(self.source, self.segment, self.progress, move |slot, picture| {
                for (feed, shown, size) in &mut feeds {
                    while shown.next_if_eq(&slot).is_some() {
                        // An encoder that has stopped has its own reason, and the others go on.
                        feed.send(cascade.picture(picture, *size)?).ok();
                    }
                }
                Ok(())
            })?;

            let mut again = Vec::new();
            for (attempt, encoder) in attempts.iter().zip(encoders) {
                match encoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                    Ok(Outcome::Again(encoding)) => {
                        again.push(Attempt { encoding, approach: Approach::Capped, ..*attempt })
                    }
                    Ok(Outcome::Delivered { hard: true }) => _ = warm.hard.insert(attempt.encoding),
                    Ok(Outcome::Delivered { hard: false } | Outcome::Starved) => {
                        _ = warm.hard.remove(&attempt.encoding)
                    }
                    Err(failure) => (self.deliver)(attempt.output, Err(failure)),
                }
            }
            Ok(again)
        })
    }

    fn video(&self) -> &VideoIndex {
        self.source.index.video.as_ref().expect("only sources with pictures get here")
    }

    /// The slot, counted from the segment's start, that each frame of an output shows.
    fn shown_slots(&self, encoding: &Encoding) -> Vec<usize> {
        let grid = &self.source.index.description.grid;
        let frames =
            grid.rate.recount(grid.slots(self.segment).len() as u32, encoding.rate).round().to_integer().max(1);
        (0..frames as u32).map(|frame| encoding.rate.recount(frame, grid.rate).to_integer() as usize).collect()
    }

    /// Only a failure is left for the caller to deliver.
    fn encode(
        &self,
        attempt: &Attempt,
        segment: &recipe::Segment,
        pictures: Receiver<Picture>,
        clip_sound: Option<(&Encoded, u32)>,
    ) -> Result<Outcome> {
        let encoding = &attempt.encoding;
        let mut encoder = recipe::video_encoder(encoding, &self.video().look, segment)?;
        for _ in 0..segment.frames {
            let Ok(picture) = pictures.recv() else { return Ok(Outcome::Starved) };
            encoder.picture(&picture)?;
            self.progress.advance();
            let (bytes, frames) = encoder.so_far();
            if let Some(again) = budget::second_attempt(encoding, segment, bytes, frames) {
                return Ok(Outcome::Again(again));
            }
        }
        let mut encoded = encoder.finish_reporting(|| self.progress.advance())?;
        let headers = if segment.stand_in { encoded.headers() } else { Vec::new() };
        if let Some(first) = encoded.packets.first_mut().filter(|_| encoding.codec == Codec::H264) {
            *first = Packet::new(&[&headers, h264::without_leading_sei(first.data())].concat(), first.stamp());
        }
        let bytes = encoded.packets.iter().map(|packet| packet.data().len()).sum();
        if let Some(again) = budget::second_attempt(encoding, segment, bytes, segment.frames) {
            return Ok(Outcome::Again(again));
        }
        (self.deliver)(attempt.output, Ok(self.package(attempt, encoded, clip_sound)?));
        Ok(Outcome::Delivered { hard: budget::is_hard(encoding, segment, bytes) })
    }

    fn package(&self, attempt: &Attempt, encoded: Encoded, clip_sound: Option<(&Encoded, u32)>) -> Result<Vec<u8>> {
        let (description, grid) = (&self.source.index.description, &self.source.index.description.grid);
        let Some(rendition) = description.rendition(&attempt.output) else {
            return package::clip(encoded, attempt.encoding.rate, clip_sound);
        };
        let (number, delay) = (self.source.index.number(self.segment), recipe::h264_delay(&self.source.file.source));
        let at = placement(&attempt.encoding, grid.rate, number, grid.slots(self.segment), delay);
        let timescale = package::video_timescale(grid.rate);
        match self.video().copy_delay.filter(|_| attempt.stands_in()) {
            Some(delay) => Ok(package::fragment(encoded, timescale, &Placement { delay, ..at })?.media),
            None => package::fragment(encoded, timescale, &at)?.fitting(rendition),
        }
    }

    /// The sound that all of the round's clips share, and its sample rate.
    fn clip_sound(&self, attempts: &[Attempt]) -> Result<Option<(Encoded, u32)>> {
        let any_clip = attempts.iter().any(|attempt| matches!(attempt.output, Output::Clip(_)));
        let track = self.source.index.description.audio.first().filter(|_| any_clip);
        track.map(|track| Ok((audio_job::under_pictures(self.source, self.segment)?, track.sample_rate))).transpose()
    }
}
