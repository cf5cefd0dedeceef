//! A video's master playlist.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use braidcast_http::{Problem, ViewerPass};
use braidcast_media::Presentation;
use tokio::time::Instant;

use crate::front::Front;
use crate::limits::PLAYBACK_PATIENCE;
use crate::paths::Edition;
use crate::playlist::{self, MEDIA_PLAYLIST};
use crate::subtitles::Subtitles;

/// Play a video
#[utoipa::path(
    get,
    path = "/v1/videos/{key}/master.m3u8",
    params(("key" = String, Path, description = "The path in the library, slashes and all"), ("token" = Option<String>, Query)),
    responses((status = 200, content_type = "application/vnd.apple.mpegurl", body = String))
)]
pub async fn master(front: &Front, pass: ViewerPass, key: &str) -> Result<Response, Problem> {
    let source = front.library.source(key).await?;
    let description = front.library.describe(&source, Instant::now() + PLAYBACK_PATIENCE).await?;
    let subtitles = front.subtitle_files.all_of(key, &description).await?;
    let edition = Edition::of_file(&source);
    let uri = |edition: &Edition, name: &str| {
        format!("{}/{name}/{MEDIA_PLAYLIST}", edition.prefix(&front.access, &pass, key))
    };
    let with_uri = |track: Subtitles| {
        let uri = uri(&edition, &track.rendition);
        (track, uri)
    };
    let subtitles: Vec<_> = subtitles.into_iter().map(with_uri).collect();
    let presentation = Presentation::of(&description, &front.ladder);
    let text = playlist::master(&presentation, |rendition| uri(&edition.with(rendition), &rendition.name), &subtitles);
    Ok(([(header::CONTENT_TYPE, playlist::CONTENT_TYPE)], text).into_response())
}
