//! Says whether a video can be played, and what it holds.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use braidcast_http::{Explain, Problem, ViewerPass};
use braidcast_jobs::{FailureKind, WaitError};
use braidcast_media::{AudioTrack, Content, Description, Presentation};
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::front::Front;
use crate::limits::INFO_PATIENCE;
use crate::playlist;
use crate::subtitles::{Origin, Subtitles};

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
pub async fn info(front: &Front, _: ViewerPass, key: &str) -> Result<Response, Problem> {
    let source = front.library.source(key).await?;
    let state = match front.library.descriptions.get(&source, Instant::now() + INFO_PATIENCE).await {
        Ok(description) => {
            let subtitles = front.subtitle_files.all_of(key, &description).await?;
            ready(&description, &Presentation::of(&description, &front.ladder), &subtitles)
        }
        Err(WaitError::Failed(failure)) if failure.kind == FailureKind::Unplayable => {
            InfoState::Unplayable { reason: failure.reason }
        }
        Err(WaitError::NotYet) => InfoState::Indexing,
        Err(error) => return Err(error).explain(key),
    };
    let status = if matches!(state, InfoState::Indexing) { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(Info { key: key.into(), size_bytes: source.size(), state })).into_response())
}

fn ready(description: &Description, presentation: &Presentation, subtitles: &[Subtitles]) -> InfoState {
    let Description { grid, video, audio, .. } = description;
    let source_of = |track: &AudioTrack| AudioInfo {
        codec: track.codec.clone(),
        channels: track.channels,
        sample_rate: track.source_sample_rate,
    };
    let audio_names = playlist::audio_names(&audio.iter().map(|track| &track.label).collect::<Vec<_>>());
    let audio_tracks =
        audio.iter().zip(audio_names).zip(presentation.audio()).map(|((track, name), rendition)| AudioTrackInfo {
            name,
            language: track.label.language.clone(),
            rendition: rendition.name.clone(),
            source: source_of(track),
        });
    let subtitle_names = playlist::subtitle_names(subtitles.iter().map(|track| &track.label));
    let subtitles = subtitles.iter().zip(subtitle_names).map(|(track, name)| SubtitlesInfo {
        name,
        language: track.label.language.clone(),
        file: if let Origin::Beside { key, .. } = &track.origin { Some(key.clone()) } else { None },
        problem: track.fault().cloned(),
    });
    let qualities = presentation.renditions.iter().filter_map(|rendition| {
        let Content::Video { size, rate } = rendition.content else { return None };
        Some(QualityInfo {
            name: rendition.name.clone(),
            width: size.width,
            height: size.height,
            fps: rate.fps(),
            max_kbps: rendition.peak_bits_per_second / 1000,
            copied: false,
        })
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
