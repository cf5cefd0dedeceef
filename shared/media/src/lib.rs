//! Describes a source, its cuts and the outputs that can be made from it. This crate opens no files and links no
//! FFmpeg.

mod best;
mod bit_rate;
mod codec;
mod cuts;
mod description;
mod footage;
mod grid;
mod label;
mod ladder;
pub mod limits;
pub mod live;
pub mod mp4_boxes;
mod offer;
mod original;
mod output;
pub mod packet_table;
mod player;
mod presentation;
pub mod text;
mod ticks;
mod units;

pub use best::{BEST_CODECS, BestLadder, BestQuality};
pub use bit_rate::{BitRate, SegmentWeight, SourceRate, h264_bits_per_bit};
pub use codec::Codec;
pub use cuts::{join_gops, plan_cuts, plan_long_cuts};
pub use description::{AudioTrack, Description, Hdr, NOT_SCANNED_YET, OriginalOrReason, Probed, TextTrack, VideoTrack};
pub use footage::{Footage, Packets};
pub use grid::{AAC_FRAME, Grid, SegmentIndex};
pub use label::Label;
pub use ladder::{Ladder, Rung};
pub use original::{Entry, Layout, Original, OriginalAudio, OriginalVideo, StoredTrack, Timing};
pub use output::{AudioEncoding, Encoding, Output, RateControl};
pub use player::{OriginalWish, Player, PlayerCodec, mishandles_rotation};
pub use presentation::{BOX_BITS_PER_SECOND, Content, Presentation, Rendition, Way, audio_rendition_name};
pub use ticks::{Ticks, TimeBase};
pub use units::{FrameRate, Kbps, Size};

/// Raise this whenever the same source and parameters would give other bytes, or a cached format changes.
/// It is part of every signature and every URL below the master playlist, so nothing stale is ever read.
pub const RECIPE: u32 = 5;
