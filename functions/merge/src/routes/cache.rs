//! The routes that fill and empty the cache.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use braidcast_http::play_path::cdn_prefix;
use braidcast_http::{Operator, Problem};
use serde::Serialize;
use utoipa::ToSchema;

use crate::front::Front;
use crate::prepare::{Effort, Extent, Preparation, purge_cache};

#[derive(Serialize, ToSchema)]
struct Purged {
    /// The number of blobs that were removed.
    removed: usize,
}

/// Encode a video's opening, or all of it, ahead of its viewers
///
/// POST starts the work or, if it has stopped, resumes it. GET only reports.
#[utoipa::path(
    method(get, post),
    path = "/v1/videos/{key}/prepare",
    params(("key" = String, Path), ("extent" = Option<Extent>, Query), ("effort" = Option<Effort>, Query)),
    responses((status = 200, body = Preparation, description = "Complete"), (status = 202, body = Preparation, description = "Not yet"))
)]
pub async fn prepare(
    front: &Front,
    _: Operator,
    key: &str,
    extent: Extent,
    effort: Effort,
    start: bool,
) -> Result<Response, Problem> {
    let preparation = crate::prepare::prepare(front, key, extent, effort, start).await?;
    Ok((if preparation.complete { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(preparation)).into_response())
}

/// Remove what was made from a video
#[utoipa::path(post, path = "/v1/videos/{key}/purge", params(("key" = String, Path)), responses((status = 200, body = Purged)))]
pub async fn purge(front: &Front, _: Operator, key: &str) -> Result<Response, Problem> {
    let removed = purge_cache(&*front.jobs.blobs, &*front.jobs.batches.records, key).await?;
    front.cdn.invalidate(&cdn_prefix(key)).await?;
    Ok(Json(Purged { removed }).into_response())
}
