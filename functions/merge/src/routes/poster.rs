//! A video's poster.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use braidcast_http::{Problem, ViewerPass};
use braidcast_media::Output;
use tokio::time::Instant;

use crate::front::Front;
use crate::library::Video;
use crate::limits::API_PATIENCE;

/// The poster's URL has no version in it, so a replaced file may show its old poster for this long.
const KEEP_POSTER: &str = "private, max-age=300";

/// Get a video's poster image
#[utoipa::path(
    get,
    path = "/v1/videos/{key}/poster.jpg",
    params(("key" = String, Path), ("token" = Option<String>, Query)),
    responses((status = 200, content_type = "image/jpeg", body = [u8]))
)]
pub async fn poster(front: &Front, _: ViewerPass, key: &str) -> Result<Response, Problem> {
    let deadline = Instant::now() + API_PATIENCE;
    let Video { source, description } = front.library.describe(front.library.source(key).await?, deadline).await?;
    if description.video.is_none() {
        return Err(Problem::not_found(format_args!("{key:?} has no video")));
    }
    let jpeg = front.scheduler.single(&source, Output::Poster, 0, deadline).await?;
    Ok(([(header::CONTENT_TYPE, "image/jpeg"), (header::CACHE_CONTROL, KEEP_POSTER)], jpeg).into_response())
}
