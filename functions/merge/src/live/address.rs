//! The whole URLs, and the commands, that an operator hands to an encoder.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use braidcast_http::Access;

use super::StreamName;
use crate::paths;

/// Two seconds at this cap, with a full buffer, are 2.3 MB: well within what Lambda takes.
const ENCODE: &str = "-c:v libx264 -preset veryfast -tune zerolatency -pix_fmt yuv420p \
    -force_key_frames 'expr:gte(t,n_forced*2)' -maxrate 6M -bufsize 6M -c:a aac";
const PUBLISH: &str = "-f hls -hls_time 2 -method PUT";

/// The scheme and host by which the caller has reached us.
pub fn origin(access: &Access, headers: &HeaderMap) -> String {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let host = text("x-forwarded-host").or(text(header::HOST.as_str())).and_then(|host| host.parse::<Authority>().ok());
    let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    let reached = || format!("{scheme}://{}", host.as_ref().map_or("localhost", Authority::as_str));
    access.public_origin().map_or_else(reached, Into::into)
}

/// FFmpeg names its segments after it, and would take a percent escape in it for a pattern.
pub fn ingest_path(access: &Access, name: &StreamName, key: &str) -> String {
    format!("{}/v1/ingest/{}/{key}/index.m3u8", access.base_path(), paths::encode_key(name.as_str()))
}

fn quoted(url: &str) -> String {
    format!("'{}'", url.replace('\'', r"'\''"))
}

pub fn command(ingest_url: &str) -> String {
    format!("ffmpeg -re -i INPUT {ENCODE} {PUBLISH} {}", quoted(ingest_url))
}

pub fn bridge_command(ingest_url: &str) -> String {
    format!("ffmpeg -listen 1 -i rtmp://127.0.0.1:1935/live -c copy {PUBLISH} {}", quoted(ingest_url))
}
