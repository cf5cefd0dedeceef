use serde::{Deserialize, Serialize};

use crate::{FrameRate, Kbps, Size};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    H264,
    Hevc,
    Vp9,
    Mpeg4,
    Av1,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::H264, Self::Hevc, Self::Vp9, Self::Mpeg4, Self::Av1];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| codec.name() == name)
    }

    /// As in the API, which is also FFmpeg's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::H264 => "h264",
            Self::Hevc => "hevc",
            Self::Vp9 => "vp9",
            Self::Mpeg4 => "mpeg4",
            Self::Av1 => "av1",
        }
    }
}

/// How many bits the pictures get.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bits {
    /// What a constant quality takes, up to a rate that no segment exceeds.
    Capped(Kbps),
    Average(Kbps),
    /// The source's own packets.
    Copied,
}

/// Every parameter of an encoded picture track, with nothing left to default: equal encodings are equal values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoding {
    pub size: Size,
    pub rate: FrameRate,
    pub codec: Codec,
    pub bits: Bits,
}

/// One thing that a job can make.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Output {
    /// What the probe found.
    Description,
    /// What is in an upload of a live stream.
    Contents,
    /// A JPEG.
    Poster,
    /// A segment of one of the sound tracks, as an fMP4 fragment.
    Audio(u8),
    /// A window of one of the subtitle tracks, as WebVTT.
    Text(u8),
    /// A segment of one of the ladder's qualities, as an fMP4 fragment.
    Quality(Encoding),
    /// A segment with its sound, as an MP4 that plays alone.
    Clip(Encoding),
}

impl Output {
    /// Whether both are made from the same pictures.
    pub fn shares_decode_with(&self, other: &Self) -> bool {
        self.encoding().is_some() && other.encoding().is_some()
    }

    pub fn encoding(&self) -> Option<Encoding> {
        match self {
            Self::Quality(encoding) | Self::Clip(encoding) => Some(*encoding),
            Self::Description | Self::Contents | Self::Poster | Self::Audio(_) | Self::Text(_) => None,
        }
    }
}
