//! The front's HTTP routes.

mod app;
mod best;
mod cache;
mod clips;
mod info;
mod list;
mod master;
mod play;
mod poster;
mod stream;
mod tokens;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::Response;
use axum::routing::{get, post};
use braidcast_http::{PathParams, Problem};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::OpenApi;

use self::app::App;
use self::master::MasterQuery;
use crate::front::Front;
use crate::prepare::{Effort, Extent};

pub fn routes(front: Arc<Front>) -> Router {
    let live = braidcast_live::routes(front.streams.clone(), front.access.clone());
    Router::new()
        .route("/v1/videos", get(list::list))
        .route("/v1/videos/{*path}", get(video).post(video))
        .route("/v1/play/{token}/{video}/{edition}/{rendition}/{file}", get(play::play))
        .route("/v1/best", get(best::best))
        .route("/v1/transcode", post(clips::transcode))
        .route("/v1/tokens", post(tokens::sign))
        .route("/v1/live/{stream}/master.m3u8", get(stream::stream_master))
        .route("/v1/live/{stream}/info", get(stream::stream_info))
        .with_state(App(front))
        .merge(live)
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(
        info(
            title = "Braidcast",
            description = "Plays any video in a folder or bucket at once, encoding only what is watched."
        ),
        paths(
            list::list,
            master::master,
            info::info,
            poster::poster,
            cache::prepare,
            cache::purge,
            best::best,
            play::play,
            clips::transcode,
            tokens::sign,
            stream::stream_master,
            stream::stream_info
        ),
        components(schemas(Extent, Effort))
    )]
    struct Api;
    Api::openapi().merge_from(braidcast_live::api())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ViewerQuery {
    token: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrepareQuery {
    #[serde(default)]
    extent: Extent,
    #[serde(default)]
    effort: Effort,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoQuery {}

fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Problem> {
    Ok(Query::try_from_uri(uri)?.0)
}

/// A video key may contain slashes, and a router's wildcard must come last, so these routes are dispatched here.
async fn video(
    State(App(front)): State<App>,
    method: Method,
    PathParams(path): PathParams<String>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let (key, action) = path.rsplit_once('/').unwrap_or_default();
    let viewer = |token: Option<String>| front.access.viewer(token.as_deref(), &headers, key);
    let operator = || front.access.operator(&headers);
    match (action, method == Method::POST) {
        ("master.m3u8", false) => {
            let MasterQuery { token, codecs, original } = query(&uri)?;
            let pass = viewer(token)?;
            master::master(&front, pass, key, &master::player(codecs.as_deref(), original, &headers)?).await
        }
        ("info", false) => info::info(&front, viewer(query::<ViewerQuery>(&uri)?.token)?, key).await,
        ("poster.jpg", false) => poster::poster(&front, viewer(query::<ViewerQuery>(&uri)?.token)?, key).await,
        ("prepare", start) => {
            let operator = operator()?;
            let PrepareQuery { extent, effort } = query(&uri)?;
            cache::prepare(&front, operator, key, extent, effort, start).await
        }
        ("purge", true) => {
            let NoQuery {} = query(&uri)?;
            cache::purge(&front, operator()?, key).await
        }
        ("master.m3u8" | "info" | "poster.jpg" | "purge", _) => {
            Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, format_args!("{action} does not take {method}")))
        }
        _ => {
            Err(Problem::not_found("a video's key is followed by /master.m3u8, /info, /poster.jpg, /prepare or /purge"))
        }
    }
}
