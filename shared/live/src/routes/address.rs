//! Builds the URLs and commands that an operator gives to an encoder.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use braidcast_http::play_path::encode_name;
use braidcast_http::{Access, escape_path};

use crate::StreamName;

/// Two seconds at this cap, with a full buffer, are 2.3 MB: well within what Lambda takes.
const ENCODE: &str = "-c:v libx264 -preset veryfast -tune zerolatency -pix_fmt yuv420p \
    -force_key_frames 'expr:gte(t,n_forced*2)' -maxrate 6M -bufsize 6M -c:a aac";
/// Unless it ignores errors, FFmpeg exits when the server restarts.
const PUBLISH: &str = "-f hls -hls_time 2 -method PUT -timeout 10 -ignore_io_errors 1";
/// Any user name in the URL makes FFmpeg wait for `100 Continue`, and so read all that the server has sent. Without
/// one, it hangs up with data unread, such as TLS 1.3's session tickets, and the kernel drops the upload's unsent end.
const USER: &str = "encoder";

/// The scheme and host by which the caller has reached us.
pub fn origin(access: &Access, headers: &HeaderMap) -> String {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let host = text("x-forwarded-host").or(text(header::HOST.as_str())).and_then(|host| host.parse::<Authority>().ok());
    let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    let reached = || format!("{scheme}://{}", host.as_ref().map_or("localhost", Authority::as_str));
    access.public_origin().map_or_else(reached, Into::into)
}

/// The name is in base64 because FFmpeg builds its segments' URLs from this one, and reads `%` as a pattern.
pub fn ingest_path(access: &Access, name: &StreamName, key: &str) -> String {
    format!("{}/v1/ingest/{}/{key}/index.m3u8", access.base_path(), encode_name(name.as_str()))
}

pub fn master_path(access: &Access, name: &StreamName, token: Option<&str>) -> String {
    let query = token.map(|token| format!("?token={token}")).unwrap_or_default();
    format!("{}/v1/live/{}/master.m3u8{query}", access.base_path(), escape_path(name.as_str()))
}

fn target(ingest_url: &str) -> String {
    let url = ingest_url.replacen("://", &format!("://{USER}@"), 1);
    format!("'{}'", url.replace('\'', r"'\''"))
}

pub fn command(ingest_url: &str) -> String {
    format!("ffmpeg -re -i INPUT {ENCODE} {PUBLISH} {}", target(ingest_url))
}

pub fn bridge_command(ingest_url: &str) -> String {
    format!("ffmpeg -listen 1 -i rtmp://127.0.0.1:1935/live -c copy {PUBLISH} {}", target(ingest_url))
}
