//! How a video track's bytes are spread over its timeline.

use std::mem::replace;

use braidcast_media::{BitRate, Grid, SegmentWeight, SourceRate, Ticks};
use braidcast_remux::fragment_bytes;

use super::track::TrackSurvey;
use crate::index::SlotClock;

/// Nothing is known of a skimmed file's peak, so it is taken to be this many times its average.
const SKIMMED_PEAK_FACTOR: u64 = 3;

pub struct Weights<'a> {
    pub track: &'a TrackSurvey,
    pub clock: SlotClock,
    pub file_bytes: u64,
    /// The rate of all the audio, which lies between the video's packets.
    pub audio_bits_per_second: f64,
    pub is_skimmed: bool,
}

impl Weights<'_> {
    /// The size of each segment as a fragment. It is exact if every packet is listed.
    pub fn segment_bytes(&self, cuts: &Grid) -> Vec<u64> {
        if self.track.partial || self.track.rows.is_empty() {
            return self.estimate_from_positions(cuts);
        }
        let mut segments = vec![(0, 0); cuts.segment_count() as usize];
        let inner_cuts = &cuts.cuts[1..segments.len()];
        for row in &self.track.rows {
            let slot = self.clock.slot(row.pts);
            let (payload, samples) = &mut segments[inner_cuts.partition_point(|cut| i64::from(*cut) <= slot)];
            *payload += u64::from(row.size);
            *samples += 1;
        }
        segments.into_iter().map(|(payload, samples)| fragment_bytes(payload, samples, true)).collect()
    }

    /// Assumes that the bytes between two seek points are spread evenly, and subtracts the audio's share.
    fn estimate_from_positions(&self, cuts: &Grid) -> Vec<u64> {
        let end = i64::from(cuts.cuts[cuts.cuts.len() - 1]);
        let first_byte = self.track.rows.first().map_or(0, |row| row.position);
        let positioned = self
            .track
            .seek_points
            .iter()
            .filter_map(|point| Some((self.clock.slot(point.pts), point.method.position()?)));
        let mut marks = vec![(0, first_byte)];
        if !self.is_skimmed {
            marks.extend(positioned.filter(|(slot, _)| (1..end).contains(slot)));
        }
        marks.push((end, self.file_bytes));
        let position_of = |slot: u32| {
            let after = marks.partition_point(|(mark, _)| *mark <= slot.into()).min(marks.len() - 1);
            let (from_slot, from_byte) = marks[after - 1];
            let (to_slot, to_byte) = marks[after];
            let share = (i64::from(slot) - from_slot) as f64 / (to_slot - from_slot) as f64;
            from_byte as f64 + share * (to_byte as f64 - from_byte as f64)
        };
        let bytes_of = |segment| {
            let slots = cuts.slots(segment);
            let audio = self.audio_bits_per_second / 8.0 * cuts.seconds(segment);
            fragment_bytes((position_of(slots.end) - position_of(slots.start) - audio) as u64, slots.len() as u64, true)
        };
        cuts.segments().map(bytes_of).collect()
    }

    pub fn source_rate(&self, grid: &Grid) -> SourceRate {
        let mut bit_rate = BitRate::of_segments(grid, &self.segment_bytes(grid));
        if self.is_skimmed {
            bit_rate.peak = SKIMMED_PEAK_FACTOR * bit_rate.average;
        }
        let key_frames = self.track.rows.iter().filter(|row| row.key).map(|row| 8 * u64::from(row.size));
        let rows = &self.track.rows;
        let latest_before = rows.iter().scan(Ticks::MIN, |latest, row| Some(replace(latest, row.pts.max(*latest))));
        let reordered = rows.iter().zip(latest_before).filter(|(row, latest)| row.pts < *latest).count();
        SourceRate {
            bit_rate,
            key_frame_bits: key_frames.clone().sum::<u64>() / key_frames.count().max(1) as u64,
            reordered_percent: (100 * reordered / rows.len().max(1)) as u8,
        }
    }

    pub fn of_segments(&self, grid: &Grid) -> Vec<SegmentWeight> {
        let keys_before =
            |slot: u32| self.track.seek_points.partition_point(|point| self.clock.slot(point.pts) < slot.into()) as u32;
        let weight = |(cuts, bytes): (&[u32], u64)| SegmentWeight {
            bytes,
            key_frames: keys_before(cuts[1]).saturating_sub(keys_before(cuts[0])),
        };
        grid.cuts.windows(2).zip(self.segment_bytes(grid)).map(weight).collect()
    }
}

/// Measures the packets that were seen. A step of a second or more between two is a stretch that was skipped.
pub fn bits_per_second(track: &TrackSurvey) -> f64 {
    let steps = track.rows.windows(2).map(|pair| (f64::from(pair[0].size), track.seconds(pair[1].pts - pair[0].pts)));
    let seen = steps.filter(|(_, seconds)| (0.0..1.0).contains(seconds));
    let (bytes, seconds) = seen.fold((0.0, 0.0), |sum, step| (sum.0 + step.0, sum.1 + step.1));
    if seconds > 0.0 { 8.0 * bytes / seconds } else { 0.0 }
}
