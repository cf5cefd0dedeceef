//! Limits on sources and outputs. `docs/limits.md` lists them all.

use std::ops::RangeInclusive;

/// 8K fits. A header can claim any size, and a decoder would allocate it.
pub const MAX_SOURCE_PIXELS: u64 = 8192 * 4352;

/// Two days. A broken timestamp can claim years, and every segment is a line in a playlist.
pub const MAX_SOURCE_SECONDS: u32 = 48 * 3600;

/// Either side of an output. Every encoder accepts the smallest; the largest is 4K's long side.
pub const OUTPUT_SIDE: RangeInclusive<u32> = 16..=4096;

pub const OUTPUT_FPS: RangeInclusive<f64> = 1.0..=120.0;

pub const OUTPUT_KBPS: RangeInclusive<u32> = 16..=100_000;

/// More than any player can make use of.
pub const MAX_RUNGS: usize = 8;

/// Of sound, and of subtitles, each. A streaming service's film has some forty; every one is a line in a playlist.
pub const MAX_TRACKS: usize = 64;

/// A track's title goes into a player's menu.
pub const MAX_TITLE_CHARS: usize = 100;

/// One upload of a live stream. An encoder with its clock in order cuts far sooner.
pub const MAX_PIECE_SECONDS: u32 = 120;

/// A player must download a whole segment before it shows any of it, so an original's segments have limits.
pub const MAX_ORIGINAL_SEGMENT_SECONDS: u32 = 60;

/// Firefox buffers at most 100 MB of video.
pub const MAX_ORIGINAL_SEGMENT_BYTES: u64 = 80_000_000;

/// Stereo AAC above this is encoded again, because it would weigh too much beside the lowest qualities.
pub const MAX_COPIED_STEREO_KBPS: u64 = 270;

/// A file without an index is scanned whole up to this size. A larger one is skimmed first.
pub const MAX_SCANNED_AT_ONCE_BYTES: u64 = 32 << 20;
