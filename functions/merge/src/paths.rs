//! The paths that are handed out.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use braidcast_http::{Access, Pass, escape_path};
use braidcast_jobs::Source;

use crate::live::StreamName;

/// Stands in a path where no token is needed, or where the CDN has taken it out.
pub const NO_TOKEN: &str = "-";
pub const CLIPS: &str = "clips";

pub fn master_path(access: &Access, key: &str, token: Option<&str>) -> String {
    let query = token.map(|token| format!("?token={token}")).unwrap_or_default();
    let (route, name) =
        StreamName::of_key(key).map_or(("videos", key.into()), |name| ("live", name.as_str().to_owned()));
    format!("{}/v1/{route}/{}/master.m3u8{query}", access.base_path(), escape_path(&name))
}

pub fn play_prefix(access: &Access, pass: &Pass, source: &Source) -> String {
    edition_prefix(access, pass, &source.key, &source.edition().short())
}

/// All that is made from one edition lies under this, and only a live playlist ever changes.
pub fn edition_prefix(access: &Access, Pass(token): &Pass, key: &str, edition: &str) -> String {
    format!("{}/v1/play/{}/{}/{edition}", access.base_path(), token.as_deref().unwrap_or(NO_TOKEN), encode_key(key))
}

/// In base64, because gateways and players each have their own idea of which escapes to undo.
pub fn encode_key(key: &str) -> String {
    URL_SAFE_NO_PAD.encode(key)
}

pub fn key_of(video: &str) -> Option<String> {
    String::from_utf8(URL_SAFE_NO_PAD.decode(video).ok()?).ok()
}
