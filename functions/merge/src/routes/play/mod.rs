//! Serves everything below the master playlist. A viewer cannot make these routes encode anything outside the ladder.

mod file;
mod library;
mod live;
mod path;
mod segment;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use braidcast_http::play_path::{NO_TOKEN, decode_name};
use braidcast_http::{Explain, PathParams, Problem};
use braidcast_live::StreamName;
use braidcast_storage::StoreError;
use tokio::time::{Instant, timeout_at};

use self::path::PlayPath;
pub use self::path::check_segment;
use super::app::App;
use crate::front::Front;
use crate::limits::PLAYBACK_PATIENCE;

/// The CDN moves the token from the path into this header, to keep it out of the cache key.
const TOKEN_HEADER: &str = "x-braidcast-token";
const STORE_GRACE: std::time::Duration = std::time::Duration::from_secs(1);

/// Fetch a media playlist, a segment or a clip
///
/// Follow the URLs that the master playlist and `/v1/transcode` give; do not build them.
#[utoipa::path(get, path = "/v1/play/{token}/{video}/{edition}/{rendition}/{file}", params(PlayPath), security(()), responses((status = 200)))]
pub async fn play(
    State(App(front)): State<App>,
    PathParams(path): PathParams<PlayPath>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let deadline = Instant::now() + PLAYBACK_PATIENCE;
    // A cache that keys on the path alone must not give this response to a request without the header.
    let vary = (path.token == NO_TOKEN && headers.contains_key(TOKEN_HEADER)).then_some([(header::VARY, TOKEN_HEADER)]);
    // A wait for a job ends at the deadline by itself. This timeout catches a store that does not answer.
    let answer = timeout_at(deadline + STORE_GRACE, answer(&front, path, headers, deadline)).await;
    Ok((vary, answer.map_err(|_| StoreError::unavailable("it is too slow")).explain("")??).into_response())
}

async fn answer(front: &Front, path: PlayPath, headers: HeaderMap, deadline: Instant) -> Result<Response, Problem> {
    let key = decode_name(&path.video).ok_or_else(|| Problem::not_found("the path does not name a video"))?;
    let token = Some(path.token.as_str()).filter(|token| *token != NO_TOKEN);
    // No headers are passed, because a publicly cacheable response must not depend on `Authorization`.
    front.access.viewer(token.or_else(|| headers.get(TOKEN_HEADER)?.to_str().ok()), &HeaderMap::new(), &key)?;
    match StreamName::of_video_key(&key) {
        Some(name) => Ok(live::file(front, &name, &path, deadline).await?.answer(&headers)),
        None => library::answer(front, &key, &path, &headers, deadline).await,
    }
}
