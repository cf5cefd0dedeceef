//! What a source is, where it is cut and what can be made from it. Nothing here does I/O or links FFmpeg.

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
mod output;
mod presentation;
pub mod text;
mod ticks;
mod units;

pub use codec::Codec;
pub use cuts::plan_cuts;
pub use description::{AudioTrack, Description, Probed, TextTrack, VideoTrack};
pub use footage::Footage;
pub use grid::{AAC_FRAME, Grid, SegmentIndex};
pub use label::Label;
pub use ladder::{Ladder, Rung};
pub use output::{AudioEncoding, Encoding, Output, RateControl};
pub use presentation::{BOX_BITS_PER_SECOND, Content, Presentation, Rendition};
pub use ticks::{Ticks, TimeBase};
pub use units::{FrameRate, Kbps, Size};

/// Raise this whenever the same source and parameters would give other bytes, or a cached format changes.
/// It is part of every signature and every URL below the master playlist, so nothing stale is ever read.
pub const RECIPE: u32 = 4;
