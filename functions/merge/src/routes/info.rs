//! Says whether a video can be played, and what it holds.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use braidcast_http::{Explain, Problem, ViewerPass};
use braidcast_jobs::{FailureKind, WaitError};
use braidcast_media::{
    AudioTrack, Content, Description, Ladder, OriginalOrReason, OriginalWish, Player, Rendition, audio_rendition_name,
};
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::master::too_slow_to_offer;
use crate::front::Front;
use crate::library::Video;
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
        /// The file has no index, and has only been skimmed. The segments and the qualities will change once it has been
        /// scanned whole.
        provisional: bool,
        video: Option<VideoInfo>,
        /// The default track.
        audio: Option<AudioInfo>,
        audio_tracks: Vec<AudioTrackInfo>,
        subtitles: Vec<SubtitlesInfo>,
        /// Any original comes first. A player is offered those that suit it.
        qualities: Vec<QualityInfo>,
        not_offered: Box<NotOffered>,
    },
    Indexing,
    Unplayable {
        reason: String,
    },
}

/// For each way of making the video, why it is not offered. It is null if that way is offered.
#[derive(Serialize, ToSchema)]
struct NotOffered {
    original: Option<String>,
    /// This is about the qualities that are encoded on demand.
    fast: Option<String>,
    best: Option<String>,
}

/// The source's video as it is shown: upright, in square pixels.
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
    /// Why its own packets are not offered, or null if they are.
    not_copied: Option<String>,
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
    /// As in a master playlist's `CODECS`.
    codecs: String,
    max_kbps: u64,
    /// It is measured for the original, and estimated for the others.
    average_kbps: u64,
    /// It is the original: the source's own frames, not encoded again.
    copied: bool,
    /// This many seconds, from the start, have been encoded in the best way.
    best_seconds: f64,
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
    let size_bytes = source.size();
    // The question is what the file holds, so no scan is waited for.
    let player = Player { original: OriginalWish::Never, ..Player::default() };
    let state = match front.library.best_of(source, &player, Instant::now() + INFO_PATIENCE).await {
        Ok(video) => ready(front, &video).await?,
        Err(WaitError::Failed(failure)) if failure.kind == FailureKind::Unplayable => {
            InfoState::Unplayable { reason: failure.reason }
        }
        Err(WaitError::NotYet) => InfoState::Indexing,
        Err(error) => return Err(error).explain(key),
    };
    let status = if matches!(state, InfoState::Indexing) { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(Info { key: key.into(), size_bytes, state })).into_response())
}

async fn ready(front: &Front, found: &Video) -> Result<InfoState, Problem> {
    let description = &*found.description;
    let Description { grid, video, audio, is_provisional, .. } = description;
    let presentation = front.best.presentation(found).await;
    let too_slow = too_slow_to_offer(front, found, &presentation.offered_to(&Player::default())).await.join(", ");
    let has_best = presentation.video().any(|each| each.best().is_some());
    let not_offered = NotOffered {
        original: video.as_ref().and_then(|video| why_not_copied(&video.original, &front.ladder)),
        fast: (!too_slow.is_empty())
            .then(|| format!("{too_slow} cannot be encoded here in time, unless it is prepared")),
        best: (video.is_some() && !has_best)
            .then(|| "too little of it has been made, and `prepare` can force that".into()),
    };
    Ok(InfoState::Ready {
        duration: grid.total_seconds(),
        segments: grid.segment_count(),
        provisional: *is_provisional,
        video: video.as_ref().map(|video| VideoInfo {
            codec: video.codec.clone(),
            width: video.size.width,
            height: video.size.height,
            fps: grid.rate.fps(),
            hdr: video.hdr.is_some(),
        }),
        audio: audio.first().map(audio_info),
        audio_tracks: audio_tracks(description, &front.ladder),
        subtitles: subtitles(&front.subtitle_files.all_of(found.source.video(), description).await?),
        qualities: presentation.renditions.iter().filter_map(quality_info).collect(),
        not_offered: Box::new(not_offered),
    })
}

fn why_not_copied(original: &OriginalOrReason, ladder: &Ladder) -> Option<String> {
    match original {
        Ok(original) if ladder.allows(original) => None,
        Ok(_) => Some("its bit rate is above --max-original-kbps".into()),
        Err(reason) => Some(reason.clone()),
    }
}

fn audio_info(track: &AudioTrack) -> AudioInfo {
    AudioInfo { codec: track.codec.clone(), channels: track.channels, sample_rate: track.source_sample_rate }
}

fn audio_tracks(description: &Description, ladder: &Ladder) -> Vec<AudioTrackInfo> {
    let names = playlist::audio_names(&description.audio.iter().map(|track| &track.label).collect::<Vec<_>>());
    let info = |((number, track), name): ((u8, &AudioTrack), String)| AudioTrackInfo {
        name,
        language: track.label.language.clone(),
        rendition: audio_rendition_name(number),
        not_copied: why_not_copied(&track.original, ladder),
        source: audio_info(track),
    };
    (0..).zip(&description.audio).zip(names).map(info).collect()
}

fn subtitles(tracks: &[Subtitles]) -> Vec<SubtitlesInfo> {
    let names = playlist::subtitle_names(tracks.iter().map(|track| &track.label));
    let info = |(track, name): (&Subtitles, String)| SubtitlesInfo {
        name,
        language: track.label.language.clone(),
        file: if let Origin::Beside { key, .. } = &track.origin { Some(key.clone()) } else { None },
        problem: track.fault().cloned(),
    };
    tracks.iter().zip(names).map(info).collect()
}

fn quality_info(rendition: &Rendition) -> Option<QualityInfo> {
    let Content::Video { size, rate, .. } = rendition.content else { return None };
    Some(QualityInfo {
        name: rendition.name.clone(),
        width: size.width,
        height: size.height,
        fps: rate.fps(),
        codecs: rendition.codecs.clone(),
        max_kbps: rendition.bit_rate.peak / 1000,
        average_kbps: rendition.bit_rate.average / 1000,
        copied: rendition.original().is_some(),
        best_seconds: rendition.best_seconds(),
    })
}
