//! The source's sound on the presentation's timeline, to the sample.
//!
//! Neighbouring segments are made by different jobs. If they disagree by a few samples on where the sound lies,
//! the seam clicks; and many containers keep time only to the millisecond.

use std::ops::Range;
use std::sync::Arc;

use braidcast_media::FrameRate;
use num_integer::gcd;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::ffmpeg::{Samples, SoundDecoder, TimeBase, resample};
use crate::index::TrackId;
use crate::indexed::Indexed;
use crate::packets::Packets;

/// Decoders need some frames to settle, and containers interleave loosely.
const RUN_UP_SECONDS: f64 = 0.5;
/// A frame that is further than this from the end of the last follows a gap. Anything less is a sloppy timestamp.
const GAP_SECONDS: f64 = 0.04;
/// More than share one timestamp in MPEG-TS.
const FAR_PACKETS: u32 = 32;

/// Where a track's frames begin: a whole number of `period`s from `phase`, in samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cadence {
    pub phase: i64,
    period: i64,
}

impl Cadence {
    /// Encoders trim the first frame and the last, so those say nothing.
    pub fn of_opening(mut frames: Vec<Samples>, time_base: TimeBase) -> Self {
        frames.pop();
        let period = frames.iter().skip(1).fold(0, |period, frame| gcd(period, frame.planes[0].len() as i64)).max(1);
        let first = runs(frames.into_iter().skip(1), time_base).into_iter().next();
        Self { phase: first.map_or(0, |run| run.start(Self { phase: 0, period: 1 }, time_base)), period }
    }

    /// The samples in every packet, for the codecs that never vary that.
    pub fn fixed_frame(&self, codec: &str) -> Option<i64> {
        (["aac", "ac3", "mp2", "mp3"].contains(&codec) && self.period > 1).then_some(self.period)
    }
}

/// Frames that follow each other without a gap.
struct Run {
    rate: u32,
    planes: Vec<Vec<f32>>,
    /// Each frame's length, and where the run starts according to its timestamp.
    votes: Vec<(usize, i64)>,
}

impl Run {
    fn start(&self, cadence: Cadence, time_base: TimeBase) -> i64 {
        // Muxers disagree on what the time of a short Vorbis block is, so only the long ones are asked.
        let longest = self.votes.iter().map(|(length, _)| *length).max().unwrap_or(0);
        let mut votes: Vec<i64> =
            self.votes.iter().filter(|(length, _)| length * 4 > longest * 3).map(|(_, vote)| *vote).collect();
        votes.sort_unstable();
        let (least, most) = (votes[0], votes[votes.len() - 1]);
        let tick = (time_base.to_seconds(1) * f64::from(self.rate)).ceil() as i64;
        let only_rounded = most - least <= tick;
        let estimate = if only_rounded { least.midpoint(most) } else { votes[votes.len() / 2] };
        // A decoder may trim the start of its first frame, but the end is on the cadence.
        let phase = cadence.phase - self.votes[0].0 as i64;
        let on_cadence = phase + (estimate - phase + cadence.period / 2).div_euclid(cadence.period) * cadence.period;
        // Exact timestamps that are off the cadence mean that a gap has shifted it. Rough ones may only have drifted,
        // and half a frame out of place is better than a click at every seam.
        // Those that came by RTMP only look exact: they were rounded to the millisecond on the way.
        let shifted = (on_cadence - estimate).abs() > i64::from(self.rate / 1000);
        if tick == 1 && only_rounded && shifted { estimate } else { on_cadence }
    }
}

fn runs(frames: impl Iterator<Item = Samples>, time_base: TimeBase) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for frame in frames {
        let position = frame.pts.map(|pts| time_base.nearest_frame(pts, FrameRate::new(frame.rate, 1)));
        let length = frame.planes[0].len();
        let vote = |run: &Run| position.map(|position| position - run.planes[0].len() as i64);
        let follows = |run: &&mut Run| {
            let slip = vote(run).map_or(0, |vote| (vote - run.votes[run.votes.len() - 1].1).abs());
            run.rate == frame.rate && !frame.after_damage && slip as f64 <= GAP_SECONDS * f64::from(frame.rate)
        };
        if let Some(run) = runs.last_mut().filter(follows) {
            run.votes.extend(vote(run).map(|vote| (length, vote)));
            run.planes.iter_mut().zip(&frame.planes).for_each(|(plane, more)| plane.extend(more));
        } else if let Some(position) = position {
            runs.push(Run { rate: frame.rate, planes: frame.planes, votes: vec![(length, position)] });
        }
    }
    runs
}

/// One plane a channel, for a range of output samples. Where the source has no sound there is silence.
pub fn samples(source: &Arc<Indexed>, number: u8, range: Range<i64>) -> Result<Vec<Vec<f32>>> {
    let output = &source.index.description.audio[usize::from(number)];
    let mut planes = vec![vec![0.0; (range.end - range.start) as usize]; output.channels as usize];
    let Some(index) = source.index.audio.get(usize::from(number)) else { return Ok(planes) };
    let (track, time_base) = (&index.track, index.track.format.time_base);
    let wanted = range.start + index.origin..range.end + index.origin;
    let pts = |sample: i64, margin: f64| time_base.nearest_tick(sample as f64 / f64::from(output.sample_rate) + margin);
    let (from, until) = (pts(wanted.start, -RUN_UP_SECONDS), pts(wanted.end, GAP_SECONDS));
    if from > index.end_pts {
        return Ok(planes);
    }

    // Entered in the middle of a frame, MPEG audio can lock on to bytes that only look like a header, and a steady
    // tone repeats those for ever. Another entry cuts into the frame elsewhere.
    let (nearest, mut frames) = (track.entry_before(|pts| pts <= from), Vec::new());
    for back in [0, 1, 2, 3, 5, 8] {
        let mostly_decoded;
        (frames, mostly_decoded) = decode(source, number, nearest.saturating_sub(back), from..until, output.channels)?;
        if mostly_decoded || back >= nearest {
            break;
        }
    }

    for run in runs(frames.into_iter(), time_base) {
        // Two rates have an instant in common only every so many samples, and resampling must start at one.
        let (start, common) = (run.start(index.cadence, time_base), i64::from(gcd(run.rate, output.sample_rate)));
        let (theirs, ours) = (i64::from(run.rate) / common, i64::from(output.sample_rate) / common);
        let (at, padding) = (start.div_euclid(theirs) * ours - wanted.start, start.rem_euclid(theirs) as usize);
        for (plane, mut sound) in planes.iter_mut().zip(run.planes) {
            if theirs != ours {
                sound = resample(&[vec![0.0; padding], sound].concat(), run.rate, output.sample_rate)?;
            }
            let places = plane.iter_mut().skip(at.max(0) as usize);
            // A damaged float stream can hold anything, and the encoder refuses what is not a number.
            places
                .zip(sound.iter().skip((-at).max(0) as usize))
                .for_each(|(place, sample)| *place = if sample.is_finite() { sample.clamp(-2.0, 2.0) } else { 0.0 });
        }
    }
    Ok(planes)
}

/// The frames in a span of timestamps, and whether most of its packets yielded one.
fn decode(
    source: &Arc<Indexed>,
    number: u8,
    entry: usize,
    span: Range<i64>,
    channels: u32,
) -> Result<(Vec<Samples>, bool)> {
    let index = &source.index.audio[usize::from(number)];
    let mut packets = Packets::enter(source, TrackId::Audio(number), entry, span.end)?;
    packets.skip_to(span.start);
    let mut decoder = SoundDecoder::open(&index.track.format_at(entry), channels)?;
    let (mut frames, mut fed, mut reached) = (Vec::new(), 0, i64::MIN);
    // A timestamp far past the end may be damaged, so it takes a run of them to stop.
    let (end, far, mut far_past) = (span.end.min(index.end_pts), index.track.format.time_base.nearest_tick(1.0), 0);
    while (reached < end || (reached > end + far && far_past < FAR_PACKETS))
        && let Some(packet) = packets.next()?
    {
        let stamp = packet.stamp();
        reached = stamp.pts.or(stamp.dts).unwrap_or(reached).saturating_add(stamp.duration);
        far_past = if reached > end + far { far_past + 1 } else { 0 };
        if reached >= span.start || stamp.duration == 0 {
            frames.extend(decoder.decode(Some(&packet)));
            fed += 1;
        }
    }
    frames.extend(decoder.decode(None));
    let mostly_decoded = frames.len() * 2 >= fed;
    Ok((frames, mostly_decoded))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECONDS: TimeBase = TimeBase { seconds: 1, ticks: 1000 };

    /// AAC frames at 44.1 kHz from sample `start` on, stamped to the millisecond and then off by up to `jitter`.
    fn frames(start: i64, jitter: i64) -> Vec<Samples> {
        let mut random = fastrand::Rng::with_seed(start as u64);
        let frame = |n: i64| {
            let pts = MILLISECONDS.nearest_tick((start + n * 1024) as f64 / 44100.0) + random.i64(-jitter..=jitter);
            Samples {
                pts: Some(pts),
                rate: 44100,
                source_channels: 1,
                after_damage: false,
                planes: vec![vec![0.0; 1024]],
            }
        };
        (0..100).map(frame).collect()
    }

    fn starts(frames: Vec<Samples>, cadence: Cadence) -> Vec<i64> {
        runs(frames.into_iter(), MILLISECONDS).iter().map(|run| run.start(cadence, MILLISECONDS)).collect()
    }

    #[test]
    fn jobs_agree_to_the_sample_despite_rounding_and_jitter() {
        for jitter in [0, 8] {
            let cadence = Cadence::of_opening(frames(0, jitter), MILLISECONDS);
            let error = |frame: i64| starts(frames(frame * 1024, jitter), cadence)[0] - frame * 1024;
            assert!((1..200).all(|n| error(n * 87) == error(0)), "with {jitter} ms of jitter");
        }
    }

    #[test]
    fn a_gap_starts_a_run_at_its_own_time() {
        let sound = frames(0, 0).into_iter().chain(frames(200 * 1024, 0)).collect();
        let found = starts(sound, Cadence { phase: 0, period: 1024 });
        assert_eq!(found, [0, 200 * 1024]);
    }

    #[test]
    fn a_drifting_clock_does_not_move_the_seams() {
        let drifted = |samples: i64| starts(frames(500 * 1024 + samples, 0), Cadence { phase: 0, period: 1024 });
        assert!((-400..400).step_by(7).all(|samples| drifted(samples) == [500 * 1024]));
    }
}
