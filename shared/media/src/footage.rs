use serde::{Deserialize, Serialize};

use crate::{Codec, Description, FrameRate, Kbps, SegmentIndex, Size};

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
}

impl Description {
    /// Returns `None` for a source without video.
    pub fn footage(&self, file_bytes: u64, segment: SegmentIndex) -> Option<Footage> {
        let video = self.video.as_ref()?;
        let slots = self.grid.slots(segment);
        let gop_start = video.gop_starts[video.gop_starts.partition_point(|start| *start <= segment) - 1];
        Some(Footage {
            codec: Codec::named(&video.codec),
            size: video.size,
            rate: self.grid.rate,
            hdr: video.hdr.is_some(),
            has_audio: !self.audio.is_empty(),
            kbps: Kbps((file_bytes as f64 / 125.0 / self.grid.total_seconds()) as u32),
            frames: slots.len() as u32,
            catch_up: slots.start - self.grid.slots(gop_start).start,
        })
    }
}
