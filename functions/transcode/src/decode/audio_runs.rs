//! Works out, to the sample, where decoded audio lies.
//!
//! Different jobs make neighbouring segments, and the seam clicks if they disagree by a few samples. Many containers
//! keep time only to the millisecond, so each job rounds to the track's [`Cadence`].

use braidcast_media::{FrameRate, Ticks, TimeBase};
use num_integer::gcd;

use crate::ffmpeg::AudioFrame;
use crate::index::Cadence;

/// A frame that begins more than this after the last one's end follows a gap. A smaller offset is only timestamp error.
pub const GAP_SECONDS: f64 = 0.04;

/// `frames` are the first of the track.
pub fn find_cadence(mut frames: Vec<AudioFrame>, time_base: TimeBase) -> Cadence {
    // Encoders trim the first frame and the last, so those two are left out.
    frames.pop();
    let period = frames.iter().skip(1).fold(0, |period, frame| gcd(period, frame.planes[0].len() as i64)).max(1);
    let first = runs(frames.into_iter().skip(1), time_base).into_iter().next();
    Cadence { phase: first.map_or(0, |run| run.start(Cadence { phase: 0, period: 1 }, time_base)), period }
}

/// Frames that follow each other without a gap.
pub struct Run {
    pub rate: u32,
    pub planes: Vec<Vec<f32>>,
    /// Each frame's length, and the run's first sample as implied by that frame's timestamp.
    votes: Vec<(usize, i64)>,
}

impl Run {
    pub fn start(&self, cadence: Cadence, time_base: TimeBase) -> i64 {
        // Muxers disagree on the timestamp of a short Vorbis block, so only the long blocks vote.
        let longest = self.votes.iter().map(|(length, _)| *length).max().unwrap_or(0);
        let mut votes: Vec<i64> =
            self.votes.iter().filter(|(length, _)| length * 4 > longest * 3).map(|(_, vote)| *vote).collect();
        votes.sort_unstable();
        let least = votes[0];
        let most = votes[votes.len() - 1];
        let tick = (time_base.to_seconds(Ticks(1)) * f64::from(self.rate)).ceil() as i64;
        let only_rounded = most - least <= tick;
        let estimate = if only_rounded { least.midpoint(most) } else { votes[votes.len() / 2] };
        // A decoder may trim the start of its first frame, but that frame still ends on the cadence.
        let phase = cadence.phase - self.votes[0].0 as i64;
        let on_cadence = phase + (estimate - phase + cadence.period / 2).div_euclid(cadence.period) * cadence.period;
        // If exact timestamps are off the cadence, a gap has shifted it, and they are right. Rounded timestamps may
        // only have drifted, and audio that is half a frame out of place is better than a click at every seam.
        // Timestamps that came by RTMP look exact but were rounded to the millisecond, so a shift must be larger than
        // that.
        let shifted = (on_cadence - estimate).abs() > i64::from(self.rate / 1000);
        if tick == 1 && only_rounded && shifted { estimate } else { on_cadence }
    }
}

pub fn runs(frames: impl Iterator<Item = AudioFrame>, time_base: TimeBase) -> Vec<Run> {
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

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECONDS: TimeBase = TimeBase::per_second(1000);

    /// Makes AAC frames at 44.1 kHz from sample `start` on. Their stamps are in milliseconds, and off by up to
    /// `jitter`.
    fn frames(start: i64, jitter: i64) -> Vec<AudioFrame> {
        let mut random = fastrand::Rng::with_seed(start as u64);
        let frame = |n: i64| {
            let pts =
                MILLISECONDS.nearest_tick((start + n * 1024) as f64 / 44100.0) + Ticks(random.i64(-jitter..=jitter));
            AudioFrame {
                pts: Some(pts),
                rate: 44100,
                source_channels: 1,
                after_damage: false,
                planes: vec![vec![0.0; 1024]],
            }
        };
        (0..100).map(frame).collect()
    }

    fn starts(frames: Vec<AudioFrame>, cadence: Cadence) -> Vec<i64> {
        runs(frames.into_iter(), MILLISECONDS).iter().map(|run| run.start(cadence, MILLISECONDS)).collect()
    }

    #[test]
    fn jobs_agree_to_the_sample_despite_rounding_and_jitter() {
        for jitter in [0, 8] {
            let cadence = find_cadence(frames(0, jitter), MILLISECONDS);
            let error = |frame: i64| starts(frames(frame * 1024, jitter), cadence)[0] - frame * 1024;
            assert!((1..200).all(|n| error(n * 87) == error(0)), "with {jitter} ms of jitter");
        }
    }

    #[test]
    fn a_gap_starts_a_run_at_its_own_time() {
        let audio = frames(0, 0).into_iter().chain(frames(200 * 1024, 0)).collect();
        let found = starts(audio, Cadence { phase: 0, period: 1024 });
        assert_eq!(found, [0, 200 * 1024]);
    }

    #[test]
    fn a_drifting_clock_does_not_move_the_seams() {
        let drifted = |samples: i64| starts(frames(500 * 1024 + samples, 0), Cadence { phase: 0, period: 1024 });
        assert!((-400..400).step_by(7).all(|samples| drifted(samples) == [500 * 1024]));
    }
}
