//! An operator's routes: making, listing and deleting streams.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use braidcast_http::{Operator, Params, Pass, PathParams, Problem, random_secret};
use braidcast_storage::WallTime;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::playback::StreamInfo;
use super::recording::Recording;
use super::refusals::Refusal;
use super::stream::Stream;
use super::{StreamName, address};
use crate::limits::MAX_STREAMS_PER_PAGE;
use crate::prepare::delete_all;
use crate::routes::App;
use crate::{Front, master_path, purge_cache};

#[derive(Serialize, ToSchema)]
pub struct LiveStream {
    name: String,
    /// Stands for the stream in tokens, and names its swarm.
    key: String,
    #[serde(flatten)]
    info: StreamInfo,
    /// It holds the stream key.
    ingest_url: String,
    /// With `token`, where one is needed.
    playback_url: String,
    token: Option<String>,
    /// Publishes a file, named in place of INPUT.
    command: String,
    /// Publishes what a tool sends to this machine by RTMP.
    bridge_command: String,
    /// The renditions that are being encoded.
    watched: Vec<String>,
    refusals: Vec<Refusal>,
    /// The oldest first.
    recordings: Vec<RecordingInfo>,
}

#[derive(Serialize, ToSchema)]
struct RecordingInfo {
    /// When it began, in Unix milliseconds.
    id: i64,
    /// Seconds.
    duration: f64,
}

#[derive(Serialize, ToSchema)]
pub struct LiveStreams {
    streams: Vec<LiveStream>,
    /// Pass it as `after` for more.
    next: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CreateQuery {
    /// Replace the stream key. The old one stops working at once.
    #[serde(default)]
    new_key: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StreamsQuery {
    /// The `next` of the page before.
    after: Option<String>,
}

/// Make a stream, or get one that exists
#[utoipa::path(post, path = "/v1/live/{stream}", params(("stream" = String, Path), CreateQuery), responses((status = 200, body = LiveStream)))]
pub async fn create_stream(
    State(App(front)): State<App>,
    operator: Operator,
    PathParams(name): PathParams<String>,
    Params(query): Params<CreateQuery>,
    headers: HeaderMap,
) -> Result<Json<LiveStream>, Problem> {
    let (name, key) = (StreamName::new(&name)?, random_secret());
    front.streams.create(&name, &Stream::new(key.clone())).await?;
    if query.new_key {
        front.change_stream(&name, |stream| stream.key.clone_from(&key)).await?;
    }
    front.streams.records.sync().await?;
    front.report(&operator, &name, &headers).await.map(Json)
}

/// Say how a stream stands, and why any uploads were refused
#[utoipa::path(get, path = "/v1/live/{stream}", params(("stream" = String, Path)), responses((status = 200, body = LiveStream)))]
pub async fn get_stream(
    State(App(front)): State<App>,
    operator: Operator,
    PathParams(name): PathParams<String>,
    headers: HeaderMap,
) -> Result<Json<LiveStream>, Problem> {
    front.report(&operator, &StreamName::new(&name)?, &headers).await.map(Json)
}

/// List the streams
#[utoipa::path(get, path = "/v1/live", params(StreamsQuery), responses((status = 200, body = LiveStreams)))]
pub async fn list_streams(
    State(App(front)): State<App>,
    operator: Operator,
    Params(query): Params<StreamsQuery>,
    headers: HeaderMap,
) -> Result<Json<LiveStreams>, Problem> {
    let after = query.after.filter(|after| !after.is_empty()).map(|after| StreamName::new(&after)).transpose()?;
    let page = front.streams.names(after.as_ref().map(StreamName::as_str), MAX_STREAMS_PER_PAGE).await?;
    let streams = try_join_all(page.items.iter().map(|name| front.report(&operator, name, &headers))).await?;
    Ok(Json(LiveStreams { streams, next: page.next }))
}

/// Delete a stream with all its recordings
#[utoipa::path(delete, path = "/v1/live/{stream}", params(("stream" = String, Path)), responses((status = 204)))]
pub async fn delete_stream(
    State(App(front)): State<App>,
    _: Operator,
    PathParams(name): PathParams<String>,
) -> Result<StatusCode, Problem> {
    let (name, blobs, key) = (StreamName::new(&name)?, &*front.jobs.blobs, random_secret());
    // The encoder is locked out first and the record goes last, so that a call that is cut off can be made again.
    let (stream, ()) = front.change_stream(&name, |stream| stream.key.clone_from(&key)).await?;
    delete_all(blobs, &blobs.list_all(&name.blob_prefix()).await?).await?;
    for recording in front.streams.recordings(&name, &stream).await? {
        front.streams.remove_recording(&name, &recording).await?;
    }
    purge_cache(blobs, &name.key()).await?;
    front.announce(&name, false).await?;
    front.forget_refusals(&name).await?;
    front.streams.remove(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete one recording
#[utoipa::path(delete, path = "/v1/live/{stream}/recordings/{id}", params(("stream" = String, Path), ("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_recording(
    State(App(front)): State<App>,
    _: Operator,
    PathParams((name, id)): PathParams<(String, i64)>,
) -> Result<StatusCode, Problem> {
    let name = StreamName::new(&name)?;
    // First, so that a stream whose encoder has vanished has ended.
    front.stream(&name).await?;
    let (stream, ()) = front.streams.update(&name, |stream| stream.close(WallTime(id))).await?;
    let recording = front.streams.recording(&name, &stream, WallTime(id)).await?;
    if recording.ended.is_none() {
        return Err(Problem::new(StatusCode::CONFLICT, "this recording is still on air: stop the encoder first"));
    }
    let pieces = front.streams.pieces(&name, &recording, 0..recording.piece_count()).await?;
    delete_all(&*front.jobs.blobs, &pieces.into_iter().map(|piece| piece.upload.key).collect::<Vec<_>>()).await?;
    front.streams.remove_recording(&name, &recording).await?;
    purge_cache(&*front.jobs.blobs, &name.key()).await?;
    Ok(StatusCode::NO_CONTENT)
}

impl Front {
    async fn report(&self, operator: &Operator, name: &StreamName, headers: &HeaderMap) -> Result<LiveStream, Problem> {
        let (stream, origin) = (self.stream(name).await?, address::origin(&self.access, headers));
        let (watched, refusals, recordings) =
            tokio::try_join!(self.watched(name), self.refusals(name), self.streams.recordings(name, &stream))?;
        let (key, ingest_url) =
            (name.key(), format!("{origin}{}", address::ingest_path(&self.access, name, &stream.key)));
        let Pass(token) = self.access.grant(operator, &key);
        let describe = |recording: &Recording| RecordingInfo { id: recording.id.0, duration: recording.seconds() };
        Ok(LiveStream {
            name: name.as_str().into(),
            info: StreamInfo::of(recordings.last()),
            playback_url: format!("{origin}{}", master_path(&self.access, &key, token.as_deref())),
            command: address::command(&ingest_url),
            bridge_command: address::bridge_command(&ingest_url),
            watched: if stream.is_on_air() { watched } else { Vec::new() },
            recordings: recordings.iter().map(describe).collect(),
            key,
            ingest_url,
            token,
            refusals,
        })
    }
}
