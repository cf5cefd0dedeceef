//! The index of a whole source.

use braidcast_media::packet_table::TablePages;
use braidcast_media::{Description, SegmentIndex, Ticks, TimeBase};
use serde::{Deserialize, Serialize};

use super::appearance::Appearance;
use super::renumbering::Renumbering;
use super::skim::Skim;
use super::slot_clock::SlotClock;
use super::track::TrackIndex;
use crate::ffmpeg::{Container, StreamName};

#[derive(Debug, Serialize, Deserialize)]
pub struct Index {
    pub description: Description,
    pub container: ContainerIndex,
    /// A file that was only skimmed has this instead of seek points.
    pub skim: Option<Skim>,
    /// The presentation's start on the source's clock.
    pub origin_seconds: f64,
    /// The presentation's number for the first segment. It is 0 unless the source is a piece of a live stream.
    pub first_segment: u32,
    pub video: Option<VideoIndex>,
    /// The tracks are in the description's order. A live piece may lack audio that its recording began with.
    pub audio: Vec<AudioIndex>,
    pub text: Vec<TextIndex>,
}

/// How to open the file again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ContainerIndex {
    pub demuxer: String,
    pub kind: Container,
    pub renumberings: Vec<Renumbering>,
    /// The first fragment of a large fragmented MP4, or the first cluster of a skimmed Matroska file, starts here.
    pub fragments_start: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrackId {
    Video,
    Audio(u8),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VideoIndex {
    pub track: TrackIndex,
    pub clock: SlotClock,
    pub appearance: Appearance,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AudioIndex {
    pub track: TrackIndex,
    /// The presentation's start on the track's own clock, counted in samples at the output's rate.
    pub origin_sample: i64,
    pub end_pts: Ticks,
    pub cadence: Cadence,
}

/// An audio track's frames begin a whole number of `period`s from `phase`. Both are counted in samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cadence {
    pub phase: i64,
    pub period: i64,
}

impl Cadence {
    /// The number of samples in each packet, if the codec never varies it.
    pub fn fixed_frame(&self, codec: &str) -> Option<i64> {
        (["aac", "ac3", "mp2", "mp3"].contains(&codec) && self.period > 1).then_some(self.period)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TextIndex {
    pub name: StreamName,
    pub codec: String,
    pub time_base: TimeBase,
    pub end_pts: Option<Ticks>,
    /// Only an MP4 has one.
    pub table: Option<TablePages>,
}

impl Index {
    /// The number that one of this source's segments has in its presentation.
    pub fn number(&self, segment: SegmentIndex) -> SegmentIndex {
        SegmentIndex(self.first_segment + segment.0)
    }

    pub fn track(&self, id: TrackId) -> &TrackIndex {
        match id {
            TrackId::Video => &self.video().track,
            TrackId::Audio(number) => &self.audio[usize::from(number)].track,
        }
    }

    /// The caller must have checked that there is video.
    pub fn video(&self) -> &VideoIndex {
        self.video.as_ref().expect("the caller has checked")
    }
}
