//! An operator's routes: making, listing and deleting streams.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use braidcast_http::{Operator, Params, PathParams, Problem, random_secret};
use braidcast_storage::WallTime;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::app::App;
use super::report::{LiveStream, report};
use crate::limits::MAX_STREAMS_PER_PAGE;
use crate::model::Stream;
use crate::store::{self, no_such_stream};
use crate::{StreamName, Streams, deletion};

#[derive(Serialize, ToSchema)]
pub struct LiveStreams {
    streams: Vec<LiveStream>,
    /// Pass this as `after` to get the next page.
    next: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct CreateQuery {
    /// Replace the stream key. The old one stops working at once.
    #[serde(default)]
    new_key: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct StreamsQuery {
    /// The `next` value from the previous page.
    after: Option<String>,
}

/// Make a stream, or get one that exists
#[utoipa::path(post, path = "/v1/live/{stream}", params(("stream" = String, Path), CreateQuery), responses((status = 200, body = LiveStream)))]
pub async fn create_stream(
    State(app): State<App>,
    operator: Operator,
    PathParams(name): PathParams<String>,
    Params(query): Params<CreateQuery>,
    headers: HeaderMap,
) -> Result<Json<LiveStream>, Problem> {
    let name = StreamName::new(&name)?;
    create(&app.streams, &name).await?;
    if query.new_key {
        let key = random_secret();
        let replace = |stream: &mut Stream| {
            if !stream.is_deleted {
                stream.stream_key.clone_from(&key);
            }
        };
        app.streams.change(&name, replace).await?;
    }
    app.streams.store.records.sync().await?;
    report(&app, &operator, &name, &headers).await?.map(Json).ok_or_else(|| no_such_stream(&name))
}

async fn create(streams: &Streams, name: &StreamName) -> Result<(), Problem> {
    let Some(deleted) = streams.store.get(name).await?.filter(|stream| stream.is_deleted) else {
        return streams.store.create(name).await;
    };
    deletion::trash_all_recordings(streams, name, &deleted).await?;
    streams.refusals.forget(name).await?;
    let begin_again = |stream: &mut Stream| {
        if stream.is_deleted && stream.folder(name) == deleted.folder(name) {
            store::begin(stream);
        }
    };
    streams.change(name, begin_again).await.map(drop)
}

/// Get a stream's state, and the reasons for any refused uploads
#[utoipa::path(get, path = "/v1/live/{stream}", params(("stream" = String, Path)), responses((status = 200, body = LiveStream)))]
pub async fn get_stream(
    State(app): State<App>,
    operator: Operator,
    PathParams(name): PathParams<String>,
    headers: HeaderMap,
) -> Result<Json<LiveStream>, Problem> {
    let name = StreamName::new(&name)?;
    report(&app, &operator, &name, &headers).await?.map(Json).ok_or_else(|| no_such_stream(&name))
}

/// List the streams
#[utoipa::path(get, path = "/v1/live", params(StreamsQuery), responses((status = 200, body = LiveStreams)))]
pub async fn list_streams(
    State(app): State<App>,
    operator: Operator,
    Params(query): Params<StreamsQuery>,
    headers: HeaderMap,
) -> Result<Json<LiveStreams>, Problem> {
    let after = query.after.filter(|after| !after.is_empty()).map(|after| StreamName::new(&after)).transpose()?;
    let page = app.streams.store.names(after.as_ref().map(StreamName::as_str), MAX_STREAMS_PER_PAGE).await?;
    let reports = try_join_all(page.items.iter().map(|name| report(&app, &operator, name, &headers))).await?;
    Ok(Json(LiveStreams { streams: reports.into_iter().flatten().collect(), next: page.next }))
}

/// Delete a stream with all its recordings
#[utoipa::path(delete, path = "/v1/live/{stream}", params(("stream" = String, Path)), responses((status = 204)))]
pub async fn delete_stream(
    State(app): State<App>,
    _: Operator,
    PathParams(name): PathParams<String>,
) -> Result<StatusCode, Problem> {
    deletion::delete_stream(&app.streams, &StreamName::new(&name)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete one recording
#[utoipa::path(delete, path = "/v1/live/{stream}/recordings/{id}", params(("stream" = String, Path), ("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_recording(
    State(app): State<App>,
    _: Operator,
    PathParams((name, id)): PathParams<(String, i64)>,
) -> Result<StatusCode, Problem> {
    deletion::delete_recording(&app.streams, &StreamName::new(&name)?, WallTime(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
