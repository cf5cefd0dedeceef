//! Writes HLS playlists (RFC 8216) from a presentation. Track names are the only user-supplied text in them.

mod live;
mod master;
mod media;
mod names;

pub use live::{View, segment_named};
pub use master::Master;
pub use media::{INIT_SEGMENT, MEDIA_PLAYLIST, SEGMENT_SUFFIX, TEXT_SUFFIX, of_rendition, of_subtitles};
pub use names::{audio_names, subtitle_names};

pub const CONTENT_TYPE: &str = "application/vnd.apple.mpegurl";
