//! What a viewer asks of a stream.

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
use crate::limits::PLAYBACK_PATIENCE;
use crate::paths::Edition;
use crate::playlist::{self, View};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ViewerQuery {
    token: Option<String>,
    /// The `id` of an earlier recording.
    recording: Option<i64>,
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
    params(("stream" = String, Path), ViewerQuery),
    responses((status = 200, content_type = "application/vnd.apple.mpegurl", body = String))
)]
pub async fn stream_master(
    State(App(front)): State<App>,
    PathParams(name): PathParams<String>,
    Params(query): Params<ViewerQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let name = StreamName::new(&name)?;
    let pass = front.access.viewer(query.token.as_deref(), &headers, &name.video_key())?;
    let not_yet = || Problem::not_found(format_args!("stream {name} has not begun"));
    let recording =
        recording_to_play(&front.streams, &name, query.recording.map(WallTime)).await?.ok_or_else(not_yet)?;
    let first_piece = recording.first_source(&name);
    let description = front.library.describe(&first_piece, Instant::now() + PLAYBACK_PATIENCE).await?;
    let edition = Edition::of_recording(&recording, &first_piece);
    let uri = |rendition: &Rendition| {
        let prefix = edition.with(rendition).prefix(&front.access, &pass, first_piece.video());
        format!("{prefix}/{}/{}", rendition.name, View::of(&recording))
    };
    let text = playlist::master(&Presentation::of(&description, &front.ladder), uri, &[]);
    Ok(([(header::CONTENT_TYPE, playlist::CONTENT_TYPE)], text).into_response())
}
