//! How to play a track's own packets. The probe works this out, and `shared/remux` follows it.

use serde::{Deserialize, Serialize};

use crate::packet_table::TablePages;
use crate::{BitRate, FrameRate, Grid, PlayerCodec, SegmentIndex, Size, Ticks, TimeBase};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub track: StoredTrack,
    /// What a master playlist says in `CODECS` (RFC 6381).
    pub codecs: String,
    pub init: Vec<u8>,
    pub cuts: Grid,
    /// There is one for each segment.
    pub entries: Vec<Entry>,
    pub bit_rate: BitRate,
    pub timing: Timing,
}

/// All that is needed to read one track's packets out of a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredTrack {
    pub codec: PlayerCodec,
    pub layout: Layout,
    pub time_base: TimeBase,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    Mp4(TablePages),
    /// Adding `offset` to a block's timestamp takes the codec's delay out of it.
    Matroska {
        track: u64,
        offset: Ticks,
    },
    MpegTs {
        pid: u16,
    },
}

/// A place to start reading. For video, the segment begins with the key frame that has this `pts`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// It is a row of an MP4's packet table, or a byte of any other file.
    pub place: u64,
    pub pts: Ticks,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Timing {
    Video(OriginalVideo),
    Audio(OriginalAudio),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OriginalVideo {
    /// The size of the frames, before any rotation or stretching.
    pub stored_size: Size,
    /// The init segment asks the player to rotate the frames.
    pub is_rotated: bool,
    /// The presentation's start on the track's clock.
    pub origin: Ticks,
    /// Decoding runs this many slots ahead of showing. The init segment's edit list takes that back.
    pub delay_slots: u32,
    pub segment_bytes: Vec<u64>,
}

/// Each packet fills one slot of the rendition's cuts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OriginalAudio {
    pub sample_rate: u32,
    pub samples_per_packet: u32,
    /// Slot 0 begins at this sample of the track's clock. The edit list hides what lies before the presentation.
    pub first_sample: i64,
    /// The track has no packet after this time.
    pub end: Ticks,
    /// This packet fills any slot that the track leaves empty. Only AAC has one.
    pub silence: Option<Vec<u8>>,
}

impl OriginalAudio {
    /// How many slots after slot 0 a packet begins. It is a whole number if the packet is exactly on time.
    pub fn exact_slot(&self, time_base: TimeBase, pts: Ticks) -> f64 {
        let sample = time_base.nearest_frame(pts, FrameRate::new(self.sample_rate, 1));
        (sample - self.first_sample) as f64 / f64::from(self.samples_per_packet)
    }

    pub fn start_of(&self, time_base: TimeBase, slot: u32) -> Ticks {
        let sample = self.first_sample + i64::from(slot) * i64::from(self.samples_per_packet);
        time_base.nearest_tick(sample as f64 / f64::from(self.sample_rate))
    }
}

/// A quality's budget follows the original's local bit rate by this share, and its average by the rest.
const LOCAL_SHARE: f64 = 0.7;

impl Original {
    pub fn video(&self) -> Option<&OriginalVideo> {
        if let Timing::Video(video) = &self.timing { Some(video) } else { None }
    }

    /// The bits a second that a lower quality may take around `slot`. Over the whole video, these budgets add up to
    /// the original's own size. A still scene gets more than the original spends on it, to pay for our key frames.
    pub fn budget_at(&self, slot: u32) -> Option<u64> {
        let segment = SegmentIndex(self.cuts.cuts.partition_point(|cut| *cut <= slot).checked_sub(1)? as u32);
        let local = *self.video()?.segment_bytes.get(segment.0 as usize)? as f64 * 8.0 / self.cuts.seconds(segment);
        Some((LOCAL_SHARE * local + (1.0 - LOCAL_SHARE) * self.bit_rate.average as f64) as u64)
    }
}
