//! The paths that are handed out.

use braidcast_http::play_path::edition_prefix;
use braidcast_http::{Access, Pass, escape_path};
use braidcast_jobs::Source;
use braidcast_live::StreamName;

pub const CLIPS: &str = "clips";

/// The path of a video's or a stream's master playlist.
pub fn master_path(access: &Access, key: &str, token: Option<&str>) -> String {
    if let Some(name) = StreamName::of_key(key) {
        return braidcast_live::master_path(access, &name, token);
    }
    let query = token.map(|token| format!("?token={token}")).unwrap_or_default();
    format!("{}/v1/videos/{}/master.m3u8{query}", access.base_path(), escape_path(key))
}

pub fn source_prefix(access: &Access, pass: &Pass, source: &Source) -> String {
    edition_prefix(access, pass, &source.key, &source.edition().short())
}
