//! A timeline of evenly spaced frames, and its segments.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::FrameRate;

/// The samples in one AAC frame. Audio can be cut only between frames.
pub const AAC_FRAME: u32 = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SegmentIndex(pub u32);

/// A presentation's timeline, cut into segments. It has one evenly spaced slot for each frame.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    pub rate: FrameRate,
    /// The first slot of each segment, and then the end of the last. The values ascend, and start at 0 for a file.
    pub cuts: Arc<[u32]>,
}

impl Grid {
    pub fn segment_count(&self) -> u32 {
        self.cuts.len() as u32 - 1
    }

    pub fn segments(&self) -> impl Iterator<Item = SegmentIndex> + use<> {
        (0..self.segment_count()).map(SegmentIndex)
    }

    pub fn slots(&self, segment: SegmentIndex) -> Range<u32> {
        self.cuts[segment.0 as usize]..self.cuts[segment.0 as usize + 1]
    }

    pub fn seconds(&self, segment: SegmentIndex) -> f64 {
        self.rate.seconds(self.slots(segment).len() as u32)
    }

    /// The duration of the first `count` segments of a file.
    pub fn seconds_before(&self, count: u32) -> f64 {
        self.rate.seconds(self.cuts[count as usize])
    }

    pub fn longest_seconds(&self) -> f64 {
        self.segments().map(|segment| self.seconds(segment)).fold(0.0, f64::max)
    }

    pub fn total_seconds(&self) -> f64 {
        self.rate.seconds(self.cuts[self.cuts.len() - 1] - self.cuts[0])
    }

    /// The segments that begin within `slots`.
    pub fn segments_from(&self, slots: Range<u32>) -> Range<u32> {
        let starts = &self.cuts[..self.cuts.len() - 1];
        let count_before = |slot| starts.partition_point(|start| *start < slot) as u32;
        count_before(slots.start)..count_before(slots.end)
    }

    pub fn nearest_cut(&self, slot: u32) -> u32 {
        let after = self.cuts.partition_point(|cut| *cut < slot).min(self.cuts.len() - 1);
        let neighbours = [self.cuts[after.saturating_sub(1)], self.cuts[after]];
        neighbours.into_iter().min_by_key(|cut| cut.abs_diff(slot)).expect("there are two")
    }

    /// The same segments in AAC frames. Each cut is rounded by itself, so the audio never drifts from the video.
    /// The last segment is longer if the audio's `samples` outlast the video.
    pub fn for_audio(&self, sample_rate: u32, samples: u64) -> Self {
        let rate = FrameRate::new(sample_rate, AAC_FRAME);
        let mut cuts: Vec<_> =
            self.cuts.iter().map(|&cut| self.rate.recount(cut, rate).ceil().to_integer() as u32).collect();
        let end = cuts.last_mut().expect("a grid has cuts");
        *end = (*end).max(samples.div_ceil(AAC_FRAME.into()) as u32);
        Self { rate, cuts: cuts.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn audio_stays_within_a_frame_of_the_video_for_hours() {
        let video = Grid { rate: FrameRate::new(30000, 1001), cuts: (0..=5400).map(|n| n * 60).collect() };
        let audio = video.for_audio(44100, 0);
        for (&frame, &aac) in video.cuts.iter().zip(audio.cuts.iter()) {
            let lag = audio.rate.seconds(aac) - video.rate.seconds(frame);
            assert!((-1e-9..1024.0 / 44100.0).contains(&lag), "{lag} s at frame {frame}");
        }
    }
}
