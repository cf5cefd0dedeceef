//! The routes for a live stream's viewers: its info and its master playlist.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use braidcast_http::{Params, PathParams, Problem};
use braidcast_live::{StreamInfo, StreamName, recording_to_play};
use braidcast_media::{Presentation, Rendition};
use braidcast_storage::WallTime;
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;

use super::app::App;
use super::master::player;
use crate::limits::PLAYBACK_PATIENCE;
use crate::paths::Edition;
use crate::playlist::{self, Master, View};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ViewerQuery {
    token: Option<String>,
    /// The `id` of an earlier recording.
    recording: Option<i64>,
}

/// A stream has no original, so `codecs` and `original` change nothing. A player may send them all the same.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StreamMasterQuery {
    token: Option<String>,
    /// The `id` of an earlier recording.
    recording: Option<i64>,
    codecs: Option<String>,
    original: Option<bool>,
}

/// Say whether a stream has begun or ended
#[utoipa::path(get, path = "/v1/live/{stream}/info", params(("stream" = String, Path), ViewerQuery), responses((status = 200, body = StreamInfo)))]
pub async fn stream_info(
    State(App(front)): State<App>,
    PathParams(name): PathParams<String>,
    Params(query): Params<ViewerQuery>,
    headers: HeaderMap,
) -> Result<Json<StreamInfo>, Problem> {
    let name = StreamName::new(&name)?;
    front.access.viewer(query.token.as_deref(), &headers, &name.video_key())?;
    Ok(Json(StreamInfo::of(recording_to_play(&front.streams, &name, query.recording.map(WallTime)).await?.as_ref())))
}

/// Play a stream or, once it has ended, its recording
#[utoipa::path(
    get,
    path = "/v1/live/{stream}/master.m3u8",
    params(("stream" = String, Path), StreamMasterQuery),
    responses((status = 200, content_type = "application/vnd.apple.mpegurl", body = String))
)]
pub async fn stream_master(
    State(App(front)): State<App>,
    PathParams(name): PathParams<String>,
    Params(query): Params<StreamMasterQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let name = StreamName::new(&name)?;
    let pass = front.access.viewer(query.token.as_deref(), &headers, &name.video_key())?;
    let not_yet = || Problem::not_found(format_args!("stream {name} has not begun"));
    let recording =
        recording_to_play(&front.streams, &name, query.recording.map(WallTime)).await?.ok_or_else(not_yet)?;
    let first_piece = recording.first_source(&name);
    let description =
        front.library.describe(first_piece.clone(), Instant::now() + PLAYBACK_PATIENCE).await?.description;
    let edition = Edition::of_recording(&recording, &first_piece);
    let uri = |rendition: &Rendition| {
        let prefix = edition.with(rendition).prefix(&front.access, &pass, first_piece.video());
        format!("{prefix}/{}/{}", rendition.name, View::of(&recording))
    };
    let player = player(query.codecs.as_deref(), query.original, &headers)?;
    let offered = &Presentation::of(&description, &front.ladder).offered_to(&player);
    let master = Master {
        description: &description,
        offered,
        takes_originals: player.takes_originals(),
        uri: &uri,
        subtitles: &[],
    };
    Ok(([(header::CONTENT_TYPE, playlist::CONTENT_TYPE)], master.write()).into_response())
}
