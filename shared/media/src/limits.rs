//! Limits on sources and outputs. `docs/limits.md` lists them all.

use std::ops::RangeInclusive;

/// 8K fits. A header can claim any size, and a decoder would allocate it.
pub const MAX_SOURCE_PIXELS: u64 = 8192 * 4352;

/// Two days. A broken timestamp can claim years, and every segment is a line in a playlist.
pub const MAX_SOURCE_SECONDS: u32 = 48 * 3600;

/// The width or height of an output. Every encoder accepts the minimum, and the maximum is the width of 4K.
pub const OUTPUT_SIDE: RangeInclusive<u32> = 16..=4096;

pub const OUTPUT_FPS: RangeInclusive<f64> = 1.0..=120.0;

pub const OUTPUT_KBPS: RangeInclusive<u32> = 16..=100_000;

/// No player can make use of more.
pub const MAX_RUNGS: usize = 8;

/// This applies to audio and to subtitles separately. A streaming service's film has about forty tracks, and each is a
/// line in a playlist.
pub const MAX_TRACKS: usize = 64;

/// A track's title goes into a player's menu.
pub const MAX_TITLE_CHARS: usize = 100;

/// The longest upload of a live stream. An encoder with a working clock cuts far sooner.
pub const MAX_PIECE_SECONDS: u32 = 120;

/// A player must download a whole segment before it shows any of it, so an original's segments have limits.
pub const MAX_ORIGINAL_SEGMENT_SECONDS: u32 = 60;

/// Firefox buffers at most 100 MB of video.
pub const MAX_ORIGINAL_SEGMENT_BYTES: u64 = 80_000_000;

/// Stereo AAC above this bit rate is encoded again, because it would be too large beside the lowest qualities.
pub const MAX_COPIED_STEREO_KBPS: u64 = 270;

/// A file without an index is scanned whole up to this size. A larger one is skimmed first.
pub const MAX_SCANNED_AT_ONCE_BYTES: u64 = 32 << 20;
