use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Codec, Description, FrameRate, Kbps, SegmentIndex, Size, VideoTrack};

/// What is known about a segment's source video before any job has run on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footage {
    /// It is `None` for a codec that we do not encode.
    pub codec: Option<Codec>,
    pub size: Size,
    pub rate: FrameRate,
    pub hdr: bool,
    /// Clips include the audio, so it adds to the cost of their job.
    #[serde(rename = "sound")]
    pub has_audio: bool,
    /// The average bit rate of the whole file.
    pub kbps: Kbps,
    pub frames: u32,
    /// The number of frames to decode before the segment's first, unless the decoder has just done the segment before.
    pub catch_up: u32,
    /// A live stream's packets are not known in advance.
    #[serde(default)]
    pub packets: Option<Packets>,
}

/// What the source's own encoder spent on a segment. That is the probe's best hint at its content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packets {
    pub bytes: u64,
    pub key_frames: u32,
    /// The mean size of a key frame, over the whole video.
    pub key_frame_bytes: u64,
    /// The share of B-frames, over the whole video.
    pub reordered_percent: u8,
}

impl VideoTrack {
    fn packets(&self, segments: Range<u32>) -> Option<Packets> {
        let rate = self.rate?;
        let weights = self.weights.get(segments.start as usize..segments.end as usize)?;
        Some(Packets {
            bytes: weights.iter().map(|weight| weight.bytes).sum(),
            key_frames: weights.iter().map(|weight| weight.key_frames).sum(),
            key_frame_bytes: rate.key_frame_bits / 8,
            reordered_percent: rate.reordered_percent,
        })
    }
}

impl Description {
    /// Returns `None` for a source without video.
    pub fn footage(&self, file_bytes: u64, segment: SegmentIndex) -> Option<Footage> {
        self.footage_of(file_bytes, self.grid.slots(segment))
    }

    /// The same for any `slots` that begin and end on cuts of the grid, as a long segment does.
    pub fn footage_of(&self, file_bytes: u64, slots: Range<u32>) -> Option<Footage> {
        let video = self.video.as_ref()?;
        let segments = self.grid.segments_from(slots.clone());
        let gop_start = video.gop_starts[video.gop_starts.partition_point(|start| start.0 <= segments.start) - 1];
        Some(Footage {
            codec: Codec::named(&video.codec),
            size: video.size,
            rate: self.grid.rate,
            hdr: video.hdr.is_some(),
            has_audio: !self.audio.is_empty(),
            kbps: Kbps((file_bytes as f64 / 125.0 / self.grid.total_seconds()) as u32),
            frames: slots.len() as u32,
            catch_up: slots.start - self.grid.slots(gop_start).start,
            packets: video.packets(segments),
        })
    }
}
