//! What a job can make. These values are hashed into keys, so each holds everything that shapes its bytes.

use serde::{Deserialize, Serialize};

use crate::{Codec, FrameRate, Kbps, Size};

/// How the encoder chooses the bit rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RateControl {
    /// Constant quality, up to a bit rate that no segment exceeds.
    Capped(Kbps),
    /// As `Capped`, but each segment's cap is lowered to the budget that the original sets for it.
    BelowOriginal(Kbps),
    Average(Kbps),
    /// No job makes this. It occurs in the stored timings that the merge model learns from.
    Copied,
}

impl RateControl {
    /// The cap, or the target average.
    pub fn kbps(self) -> Kbps {
        match self {
            Self::Capped(kbps) | Self::BelowOriginal(kbps) | Self::Average(kbps) => kbps,
            Self::Copied => Kbps(0),
        }
    }
}

/// Every parameter of an encoded video track. Nothing is left to a default, so equal encodings are equal values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoding {
    pub size: Size,
    pub rate: FrameRate,
    pub codec: Codec,
    #[serde(rename = "bits")]
    pub rate_control: RateControl,
}

impl Encoding {
    /// How many slots of a grid each frame lasts.
    pub fn slots_per_frame(&self, grid_rate: FrameRate) -> u32 {
        self.rate.recount(1, grid_rate).to_integer() as u32
    }
}

/// One of a source's audio tracks, encoded as AAC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AudioEncoding {
    /// The track's index among the description's audio tracks.
    pub track: u8,
    pub channels: u32,
}

impl AudioEncoding {
    pub fn bit_rate(self) -> Kbps {
        Kbps(if self.channels == 1 { 80 } else { 64 * self.channels })
    }
}

/// Something that a worker makes. The event log stores the names of the variants, so they must stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Output {
    /// What the probe found in a source.
    Description,
    /// Where each packet of an MP4 lies.
    PacketTable,
    /// What a worker found in an upload of a live stream.
    Examination,
    /// A JPEG.
    Poster,
    /// A window of one of the subtitle tracks, as WebVTT.
    Text(u8),
    /// A segment of an audio rendition, as an fMP4 fragment.
    Audio(AudioEncoding),
    AudioInit(AudioEncoding),
    /// A segment of one of the ladder's qualities, as an fMP4 fragment.
    Quality(Encoding),
    QualityInit(Encoding),
    /// A long segment of a quality, encoded slowly for the fewest bytes.
    Best(Encoding),
    /// It fits both the best and the fast segments of its encoding.
    BestInit(Encoding),
    /// A segment with its audio, as an MP4 that plays alone.
    Clip(Encoding),
}

impl Output {
    /// Whether both are made from the same decoded frames.
    pub fn shares_decode_with(&self, other: &Self) -> bool {
        self.encoding().is_some() && other.encoding().is_some()
    }

    /// Returns `None` unless the output holds encoded video frames.
    pub fn encoding(&self) -> Option<Encoding> {
        match self {
            Self::Quality(encoding) | Self::Best(encoding) | Self::Clip(encoding) => Some(*encoding),
            _ => None,
        }
    }

    /// The init segment that goes with a rendition's segments.
    pub fn init(&self) -> Option<Self> {
        match *self {
            Self::Audio(encoding) => Some(Self::AudioInit(encoding)),
            Self::Quality(encoding) => Some(Self::QualityInit(encoding)),
            Self::Best(encoding) => Some(Self::BestInit(encoding)),
            _ => None,
        }
    }
}
