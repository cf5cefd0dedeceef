//! A video's master playlist, its poster and its description.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use braidcast_http::{Pass, Problem};
use braidcast_jobs::{FailureKind, WaitError};
use braidcast_media::{AudioTrack, Bits, Description, Output};
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::limits::{API_PATIENCE, INFO_PATIENCE, PLAYBACK_PATIENCE};
use crate::subtitles::{Origin, Subtitles};
use crate::{Front, paths, playlist};
use braidcast_http::Explain;

/// Its URL names no version, so a replaced file shows its old poster for this long.
const KEEP_POSTER: &str = "private, max-age=300";

/// Play a video
#[utoipa::path(
    get,
    path = "/v1/videos/{key}/master.m3u8",
    params(("key" = String, Path, description = "The path in the library, slashes and all"), ("token" = Option<String>, Query)),
    responses((status = 200, content_type = "application/vnd.apple.mpegurl", body = String))
)]
pub async fn master(front: &Front, pass: Pass, key: &str) -> Result<Response, Problem> {
    let source = front.source(key).await?;
    let description = front.describe(&source, Instant::now() + PLAYBACK_PATIENCE).await?;
    let (subtitles, prefix) =
        (front.subtitles(&source, &description).await?, paths::source_prefix(&front.access, &pass, &source));
    let text = playlist::master(&description, &subtitles, &prefix, playlist::MEDIA_PLAYLIST);
    Ok(([(header::CONTENT_TYPE, playlist::CONTENT_TYPE)], text).into_response())
}

/// Get a picture that stands for a video
#[utoipa::path(
    get,
    path = "/v1/videos/{key}/poster.jpg",
    params(("key" = String, Path), ("token" = Option<String>, Query)),
    responses((status = 200, content_type = "image/jpeg", body = [u8]))
)]
pub async fn poster(front: &Front, _: Pass, key: &str) -> Result<Response, Problem> {
    let (source, deadline) = (front.source(key).await?, Instant::now() + API_PATIENCE);
    if front.describe(&source, deadline).await?.video.is_none() {
        return Err(Problem::not_found(format_args!("{key:?} has no picture")));
    }
    let jpeg = front.made_once(&source, Output::Poster, 0, deadline).await?;
    Ok(([(header::CONTENT_TYPE, "image/jpeg"), (header::CACHE_CONTROL, KEEP_POSTER)], jpeg).into_response())
}

#[derive(Serialize, ToSchema)]
pub struct Info {
    key: String,
    size_bytes: u64,
    #[serde(flatten)]
    state: InfoState,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
enum InfoState {
    Ready {
        /// Seconds.
        duration: f64,
        segments: u32,
        video: Option<VideoInfo>,
        /// The default track.
        audio: Option<AudioInfo>,
        audio_tracks: Vec<AudioTrackInfo>,
        subtitles: Vec<SubtitlesInfo>,
        qualities: Vec<QualityInfo>,
    },
    Indexing,
    Unplayable {
        reason: String,
    },
}

/// The source's picture as it is shown: upright, in square pixels.
#[derive(Serialize, ToSchema)]
struct VideoInfo {
    codec: String,
    width: u32,
    height: u32,
    fps: f64,
    hdr: bool,
}

#[derive(Serialize, ToSchema)]
struct AudioInfo {
    codec: String,
    channels: u32,
    sample_rate: u32,
}

#[derive(Serialize, ToSchema)]
struct AudioTrackInfo {
    /// As a player's menu shows it.
    name: String,
    language: Option<String>,
    rendition: String,
    #[serde(flatten)]
    source: AudioInfo,
}

#[derive(Serialize, ToSchema)]
struct SubtitlesInfo {
    name: String,
    language: Option<String>,
    /// Its key, unless it is inside the video.
    file: Option<String>,
    /// Why players are not offered it.
    problem: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct QualityInfo {
    name: String,
    width: u32,
    height: u32,
    fps: f64,
    max_kbps: u64,
    /// The source's own pictures, not encoded again.
    copied: bool,
}

/// Say whether a video can be played, and what it holds
#[utoipa::path(
    get,
    path = "/v1/videos/{key}/info",
    params(("key" = String, Path), ("token" = Option<String>, Query)),
    responses((status = 200, body = Info, description = "Ready or unplayable"), (status = 202, body = Info, description = "Being indexed"))
)]
pub async fn info(front: &Front, _: Pass, key: &str) -> Result<Response, Problem> {
    let source = front.source(key).await?;
    let state = match front.descriptions.get(&source, Instant::now() + INFO_PATIENCE).await {
        Ok(description) => ready(&description, &front.subtitles(&source, &description).await?),
        Err(WaitError::Failed(failure)) if failure.kind == FailureKind::Unplayable => {
            InfoState::Unplayable { reason: failure.reason }
        }
        Err(WaitError::NotYet) => InfoState::Indexing,
        Err(error) => return Err(error).explain(key),
    };
    let status = if matches!(state, InfoState::Indexing) { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(Info { key: source.key, size_bytes: source.size, state })).into_response())
}

fn ready(description: &Description, subtitles: &[Subtitles]) -> InfoState {
    let Description { grid, video, audio, .. } = description;
    let source_of = |track: &AudioTrack| AudioInfo {
        codec: track.codec.clone(),
        channels: track.source_channels,
        sample_rate: track.source_sample_rate,
    };
    let audio_tracks = audio.iter().zip(playlist::sound_names(description)).map(|(track, name)| AudioTrackInfo {
        name,
        language: track.label.language.clone(),
        rendition: track.rendition.name.clone(),
        source: source_of(track),
    });
    let subtitles = subtitles.iter().zip(playlist::subtitle_names(subtitles)).map(|(track, name)| SubtitlesInfo {
        name,
        language: track.label.language.clone(),
        file: if let Origin::Beside { key, .. } = &track.origin { Some(key.clone()) } else { None },
        problem: track.fault().cloned(),
    });
    let qualities = description.qualities().iter().map(|quality| QualityInfo {
        name: quality.rendition.name.clone(),
        width: quality.encoding.size.width,
        height: quality.encoding.size.height,
        fps: quality.encoding.rate.fps(),
        max_kbps: quality.rendition.peak_bits_per_second / 1000,
        copied: quality.encoding.bits == Bits::Copied,
    });
    InfoState::Ready {
        duration: grid.total_seconds(),
        segments: grid.segment_count(),
        video: video.as_ref().map(|video| VideoInfo {
            codec: video.codec.clone(),
            width: video.size.width,
            height: video.size.height,
            fps: grid.rate.fps(),
            hdr: video.hdr,
        }),
        audio: audio.first().map(source_of),
        audio_tracks: audio_tracks.collect(),
        subtitles: subtitles.collect(),
        qualities: qualities.collect(),
    }
}
