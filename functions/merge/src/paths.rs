//! The paths that are handed out to viewers.

use braidcast_http::play_path::edition_prefix;
use braidcast_http::{Access, ViewerPass, escape_path};
use braidcast_jobs::{Signature, Source};
use braidcast_live::{Recording, StreamName};
use braidcast_media::Rendition;

use crate::library::Video;

/// In a clip's path, this takes the place of the rendition's name.
pub const CLIPS: &str = "clips";
const PROVISIONAL: &str = "-provisional";

/// The path of a video's or a stream's master playlist.
pub fn master_path(access: &Access, key: &str, token: Option<&str>) -> String {
    if let Some(name) = StreamName::of_video_key(key) {
        return braidcast_live::master_path(access, &name, token);
    }
    let query = token.map(|token| format!("?token={token}")).unwrap_or_default();
    format!("{}/v1/videos/{}/master.m3u8{query}", access.base_path(), escape_path(key))
}

/// The part of a path that changes whenever the bytes under it would, so that caches may keep those for ever.
#[derive(Clone, PartialEq, Eq)]
pub struct Edition(String);

impl Edition {
    /// A provisional description cuts the file differently from the final one, so its edition differs too.
    pub fn of_file(video: &Video) -> Self {
        let mark = if video.description.is_provisional { PROVISIONAL } else { "" };
        Self(format!("{}{mark}", video.source.signature().short()))
    }

    /// Whether the edition in a path belongs to `source`.
    pub fn names(in_path: &str, source: &Source) -> bool {
        in_path.starts_with(&source.signature().short())
    }

    /// The edition starts with the recording's id, so that a delete can find the recording's paths in a CDN.
    pub fn of_recording(recording: &Recording, first_piece: &Source) -> Self {
        Self(format!("{}-{}", recording.id.0, first_piece.signature().short()))
    }

    /// Each rendition has an edition of its own, so a change to one leaves the paths of the others as they are.
    pub fn with(&self, rendition: &Rendition) -> Self {
        Self(format!("{}.{}", self.0, &Signature::of(&rendition.output()).short()[..8]))
    }

    pub fn is(&self, in_path: &str) -> bool {
        self.0 == in_path
    }

    /// Whether a path holds this edition, or that of one of its renditions.
    pub fn covers(&self, in_path: &str) -> bool {
        self.is(in_path.split_once('.').map_or(in_path, |(source, _)| source))
    }

    pub fn prefix(&self, access: &Access, pass: &ViewerPass, video: &str) -> String {
        edition_prefix(access, pass, video, &self.0)
    }
}
