//! Writes HLS playlists (RFC 8216) from a presentation. Track names are the only user-supplied text in them.

mod files;
mod live;
mod master;
mod media;
mod names;
mod rendition;

pub use files::{FileName, RenditionFile};
pub use live::{View, segment_named};
pub use master::Master;
pub use media::{INIT_SEGMENT, MEDIA_PLAYLIST, TEXT_SUFFIX, of_subtitles};
pub use names::{audio_names, subtitle_names};
pub use rendition::of_rendition;

pub const CONTENT_TYPE: &str = "application/vnd.apple.mpegurl";
