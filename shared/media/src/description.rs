//! What the probe finds in a source. It does not depend on the ladder, so a new ladder needs no new probe.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Grid, Label, Original, Output, SegmentIndex, SegmentWeight, Size, SourceRate};

/// The probe's verdict. An unplayable file stays unplayable until it changes, so that verdict is stored too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Probed {
    Playable(Arc<Description>),
    Unplayable(String),
}

impl Probed {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data serializes")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The timeline, cut into the short segments that are encoded on demand.
    pub grid: Grid,
    /// The longer segments of the best renditions. Each is made of whole segments of `grid`.
    pub long_cuts: Grid,
    pub video: Option<VideoTrack>,
    /// The default track comes first.
    pub audio: Vec<AudioTrack>,
    pub text: Vec<TextTrack>,
    /// The probe only skimmed the file, which is large and has no index. A whole scan gives better cuts, and finds any
    /// originals.
    pub is_provisional: bool,
}

/// A track's original, or the reason why it has none.
pub type OriginalOrReason = Result<Arc<Original>, String>;

/// The reason that a provisional description gives for a track that may yet turn out to have an original.
pub const NOT_SCANNED_YET: &str = "the file has no index, and has not been scanned whole yet";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hdr {
    Pq,
    Hlg,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VideoTrack {
    /// FFmpeg's name for the source's codec.
    pub codec: String,
    /// The size on screen: upright, and in square pixels.
    pub size: Size,
    pub hdr: Option<Hdr>,
    /// The source's bit rate. A live stream has none, because its first piece says little about the rest.
    pub rate: Option<SourceRate>,
    /// There is one for each segment of the grid, if `rate` is known.
    pub weights: Vec<SegmentWeight>,
    pub original: OriginalOrReason,
    /// The first segment of each GOP. These decode without any frames from the segment before.
    pub gop_starts: Vec<SegmentIndex>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AudioTrack {
    pub label: Label,
    pub codec: String,
    pub channels: u32,
    pub source_sample_rate: u32,
    /// The sample rate of the AAC that is encoded from it.
    pub sample_rate: u32,
    /// Its segments, counted in AAC frames. Beside a file's video, these are the long ones.
    pub grid: Grid,
    pub original: OriginalOrReason,
}

/// Subtitles inside the file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TextTrack {
    pub label: Label,
    pub codec: String,
}

impl Description {
    /// The segments that an output of a rendition is made in. An audio output's track must exist.
    pub fn cuts_of(&self, output: &Output) -> &Grid {
        match output {
            Output::Best(_) => &self.long_cuts,
            Output::Audio(encoding) => &self.audio[usize::from(encoding.track)].grid,
            _ => &self.grid,
        }
    }

    /// Whether the source has the track and the segment that `output` is made from.
    pub fn can_make(&self, output: &Output, segment: SegmentIndex) -> bool {
        let has_segment = || segment.0 < self.cuts_of(output).segment_count();
        match *output {
            Output::Description | Output::PacketTable | Output::Examination => true,
            Output::Poster
            | Output::QualityInit(_)
            | Output::Quality(_)
            | Output::BestInit(_)
            | Output::Best(_)
            | Output::Clip(_) => self.video.is_some() && has_segment(),
            Output::AudioInit(encoding) | Output::Audio(encoding) => {
                usize::from(encoding.track) < self.audio.len() && has_segment()
            }
            Output::Text(track) => {
                usize::from(track) < self.text.len() && segment.0 < self.grid.for_text().segment_count()
            }
        }
    }
}
