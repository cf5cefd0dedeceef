//! What the probe leaves for later jobs, so that none has to read more of a source than its own segment.

use std::sync::Arc;

use braidcast_media::{Description, FrameRate, SegmentIndex, Size};
use serde::{Deserialize, Serialize};

use crate::ffmpeg::{Colour, Container, StreamFormat, StreamName, TimeBase};
use crate::orientation::Orientation;
use crate::renumbering::Renumbering;
use crate::table::TablePages;

#[derive(Debug, Serialize, Deserialize)]
pub struct Index {
    pub description: Description,
    pub demuxer: String,
    pub container: Container,
    pub renumberings: Vec<Renumbering>,
    /// The presentation's start on the source's clock.
    pub origin_seconds: f64,
    /// The presentation's number for the first segment, which is 0 unless this is a piece of a live stream.
    pub first_segment: u32,
    pub video: Option<VideoIndex>,
    /// In the description's order, like `text`. A piece of a live stream may lack the sound that its opening had.
    pub audio: Vec<AudioIndex>,
    pub text: Vec<TextIndex>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrackId {
    Video,
    Audio(u8),
}

/// How to get at one stream's packets.
#[derive(Debug, Serialize, Deserialize)]
pub struct TrackIndex {
    pub name: StreamName,
    pub format: StreamFormat,
    /// In order of time. The first is the start of the file.
    pub entries: Vec<Entry>,
    pub jumps: Vec<Jump>,
    /// Where every packet's place is known, no demuxer is needed.
    pub table: Option<TablePages>,
}

/// A place where decoding can begin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// From here on the track is whole.
    pub pts: i64,
    pub way_in: WayIn,
    /// The codec's headers, where they are no longer those of the start.
    pub extradata: Option<Vec<u8>>,
    /// Where it is not that of the entry before. A demuxer hands a palette over only once.
    pub palette: Option<Arc<[u8]>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum WayIn {
    /// By opening the file anew.
    Start,
    /// At this row of the table.
    Row(u32),
    /// At this byte, in a container that can be entered anywhere.
    Byte(u64),
    /// By the demuxer's own seeking, after reminding it of the index entry, if it had one.
    Seek { stream: StreamName, timestamp: i64, position: Option<u64> },
}

impl WayIn {
    pub fn position(self) -> Option<u64> {
        match self {
            Self::Byte(position) => Some(position),
            Self::Seek { position, .. } => position,
            Self::Start | Self::Row(_) => None,
        }
    }
}

/// From `position` in the file on, `offset` must be added to timestamps to make them run on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Jump {
    pub position: u64,
    pub offset: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VideoIndex {
    pub track: TrackIndex,
    pub slots: SlotClock,
    pub look: Look,
    /// How many frames decoding runs ahead of showing, if the largest quality is copied.
    pub copy_delay: Option<u32>,
}

/// Places a picture on the grid.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SlotClock {
    pub time_base: TimeBase,
    pub rate: FrameRate,
    pub first_pts: i64,
    /// The first picture's slot. It also fills those before.
    pub first_slot: u32,
}

impl SlotClock {
    pub fn slot(&self, pts: i64) -> i64 {
        self.time_base.nearest_frame(pts.saturating_sub(self.first_pts), self.rate) + i64::from(self.first_slot)
    }

    pub fn pts(&self, slot: u32) -> i64 {
        self.first_pts + self.time_base.nearest_tick(self.rate.seconds(slot) - self.rate.seconds(self.first_slot))
    }
}

/// How the stored pictures are to be shown.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Look {
    /// Of the largest picture that the probe met, as it is stored.
    pub stored: Size,
    /// Of that picture's pixels: the container's word where it has one, or else the codec's.
    pub pixel_aspect: f64,
    /// The codec's word for that picture. One that differs has another shape.
    pub coded_pixel_aspect: Option<f64>,
    pub orientation: Orientation,
    pub colour: Colour,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AudioIndex {
    pub track: TrackIndex,
    /// The presentation's start on the track's own clock, in output samples.
    pub origin: i64,
    pub end_pts: i64,
    pub cadence: crate::sound::Cadence,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TextIndex {
    pub name: StreamName,
    pub codec: String,
    pub time_base: TimeBase,
    pub end_pts: Option<i64>,
    /// For an MP4.
    pub table: Option<TablePages>,
}

impl Index {
    /// What a segment of this source is numbered in its presentation.
    pub fn number(&self, segment: SegmentIndex) -> SegmentIndex {
        SegmentIndex(self.first_segment + segment.0)
    }
}

impl TrackIndex {
    /// The last entry that `is_early_enough`, or else the first.
    pub fn entry_before(&self, is_early_enough: impl Fn(i64) -> bool) -> usize {
        self.entries.partition_point(|entry| is_early_enough(entry.pts)).saturating_sub(1)
    }

    pub fn palette_at(&self, entry: usize) -> Option<Arc<[u8]>> {
        self.entries[..=entry].iter().rev().find_map(|entry| entry.palette.clone())
    }

    pub fn format_at(&self, entry: usize) -> StreamFormat {
        let mut format = self.format.clone();
        // The padding lies at the start of the file, and an edit list can make it seconds long.
        format.initial_padding = 0;
        if let Some(extradata) = &self.entries[entry].extradata {
            format.extradata.clone_from(extradata);
        }
        format
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slots_time_falls_in_that_slot_on_any_clock_for_two_days() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..20_000 {
            let clock = SlotClock {
                time_base: TimeBase { seconds: 1, ticks: random.choice([600, 1000, 90_000, 10_000_000]).unwrap() },
                rate: FrameRate::near(5.0 + random.f64() * 55.0, 0.004),
                first_pts: random.i64(-1 << 33..1 << 33),
                first_slot: random.u32(..300),
            };
            let slot = random.u32(..48 * 3600 * 60);
            assert_eq!(clock.slot(clock.pts(slot)), i64::from(slot), "{clock:?}");
        }
    }
}
