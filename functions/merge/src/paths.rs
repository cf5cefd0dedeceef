//! The paths that are handed out.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use braidcast_http::{Access, Pass, escape_path};
use braidcast_jobs::Source;

/// Stands in a path where no token is needed, or where the CDN has taken it out.
pub const NO_TOKEN: &str = "-";
pub const CLIPS: &str = "clips";

pub fn master_path(access: &Access, key: &str, token: Option<&str>) -> String {
    let query = token.map(|token| format!("?token={token}")).unwrap_or_default();
    format!("{}/v1/videos/{}/master.m3u8{query}", access.base_path(), escape_path(key))
}

/// All that is made from one edition lies under this, and never changes. The key is in base64 because gateways and
/// players each have their own idea of which escapes to undo.
pub fn play_prefix(access: &Access, Pass(token): &Pass, source: &Source) -> String {
    let (token, video) = (token.as_deref().unwrap_or(NO_TOKEN), URL_SAFE_NO_PAD.encode(&source.key));
    format!("{}/v1/play/{token}/{video}/{}", access.base_path(), source.edition().short())
}

pub fn key_of(video: &str) -> Option<String> {
    String::from_utf8(URL_SAFE_NO_PAD.decode(video).ok()?).ok()
}
