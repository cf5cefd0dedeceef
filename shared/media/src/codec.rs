//! The video codecs that we encode. `functions/transcode/src/encode/recipe.rs` has each one's settings.

use serde::{Deserialize, Serialize};

use crate::{Encoding, Kbps, Size};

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

    /// The codec's name in both our API and FFmpeg.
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

/// A row of table A-1 of H.264, with the bit rate of the High profile.
struct Level {
    number: u32,
    macroblocks_per_frame: u32,
    macroblocks_per_second: u32,
    kbps: u32,
}

const fn level(number: u32, macroblocks_per_frame: u32, macroblocks_per_second: u32, kbps: u32) -> Level {
    Level { number, macroblocks_per_frame, macroblocks_per_second, kbps }
}

const H264_LEVELS: [Level; 9] = [
    level(30, 1_620, 40_500, 12_500),
    level(31, 3_600, 108_000, 17_500),
    level(32, 5_120, 216_000, 25_000),
    level(40, 8_192, 245_760, 25_000),
    level(42, 8_704, 522_240, 62_500),
    level(50, 22_080, 589_824, 168_750),
    level(51, 36_864, 983_040, 300_000),
    level(52, 36_864, 2_073_600, 300_000),
    level(61, 139_264, 8_355_840, 600_000),
];
const HIGHEST_H264_LEVEL: u32 = 62;

/// A row of the first table in annex A.3 of AV1.
struct Av1Level {
    /// The level's `seq_level_idx`.
    index: u32,
    largest: Size,
    pixels_per_frame: u64,
    pixels_per_second: u64,
}

const fn av1_level(index: u32, width: u32, height: u32, pixels_per_frame: u64, pixels_per_second: u64) -> Av1Level {
    Av1Level { index, largest: Size { width, height }, pixels_per_frame, pixels_per_second }
}

const AV1_LEVELS: [Av1Level; 8] = [
    av1_level(0, 2048, 1152, 147_456, 4_423_680),
    av1_level(1, 2816, 1584, 278_784, 8_363_520),
    av1_level(4, 4352, 2448, 665_856, 19_975_680),
    av1_level(5, 5504, 3096, 1_065_024, 31_950_720),
    av1_level(8, 6144, 3456, 2_359_296, 70_778_880),
    av1_level(9, 6144, 3456, 2_359_296, 141_557_760),
    av1_level(12, 8192, 4352, 8_912_896, 267_386_880),
    av1_level(13, 8192, 4352, 8_912_896, 534_773_760),
];
const HIGHEST_AV1_LEVEL: u32 = 14;

impl Encoding {
    /// The value for a master playlist's `CODECS` (RFC 6381). It is `None` for a codec that only clips use.
    pub fn codecs_attribute(&self) -> Option<String> {
        match self.codec {
            Codec::H264 => Some(format!("avc1.6400{:02x}", self.h264_level())),
            Codec::Av1 => Some(format!("av01.0.{:02}M.08", self.av1_level())),
            Codec::Hevc | Codec::Vp9 | Codec::Mpeg4 => None,
        }
    }

    /// The `seq_level_idx` of the lowest level that fits this size and rate, which is the one that SVT-AV1 states.
    fn av1_level(&self) -> u32 {
        let holds = |level: &&Av1Level| {
            self.size.width <= level.largest.width
                && self.size.height <= level.largest.height
                && self.size.pixels() <= level.pixels_per_frame
                && self.size.pixels() as f64 * self.rate.fps() <= level.pixels_per_second as f64
        };
        AV1_LEVELS.iter().find(holds).map_or(HIGHEST_AV1_LEVEL, |level| level.index)
    }

    /// The lowest level that fits this encoding. We choose it here, so that a playlist can name it before an encoder
    /// runs.
    pub fn h264_level(&self) -> u32 {
        let across = self.size.width.div_ceil(16);
        let down = self.size.height.div_ceil(16);
        let Kbps(kbps) = self.rate_control.kbps();
        // The standard also bounds each side, by the square root of eight times a frame's macroblocks.
        let per_frame = (across * down).max(across.max(down).pow(2) / 8);
        let per_second = f64::from(across * down) * self.rate.fps();
        let holds = |level: &&Level| {
            per_frame <= level.macroblocks_per_frame
                && per_second <= f64::from(level.macroblocks_per_second)
                && kbps <= level.kbps
        };
        H264_LEVELS.iter().find(holds).map_or(HIGHEST_H264_LEVEL, |level| level.number)
    }
}
