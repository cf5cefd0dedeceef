//! An encoder's uploads.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use braidcast_http::{PathParams, Problem, random_secret};
use braidcast_jobs::{Signature, Upload};
use braidcast_storage::StoreError;
use bytes::Bytes;
use futures::StreamExt;
use serde::Deserialize;
use tokio::time::{Instant, timeout};
use tracing::Instrument;
use utoipa::IntoParams;

use super::StreamName;
use super::inbox::{Arrival, TurnedAway};
use super::stream::Stream;
use super::upload::{Kind, check_file_name, recognise};
use crate::limits::{LATE_UPLOAD_PATIENCE, MAX_UPLOAD_BYTES, MAX_WAITING_UPLOADS, PLAYBACK_PATIENCE, UPLOAD_PATIENCE};
use crate::routes::App;
use crate::{Front, paths};

/// A sender that is cut off in mid-upload never sees its answer, so a refused one is heard out, up to this.
const HEARD_OUT_BYTES: u64 = 4 * MAX_UPLOAD_BYTES;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct IngestPath {
    /// The stream's name in unpadded base64url.
    stream: String,
    /// The stream key.
    key: String,
    file: String,
}

/// Publish a playlist or a segment
///
/// Give an encoder the `ingest_url` of `POST /v1/live/{stream}`. DELETE does nothing: segments are the recording.
#[utoipa::path(
    method(put, post, delete),
    path = "/v1/ingest/{stream}/{key}/{file}",
    params(IngestPath),
    request_body(content = [u8], content_type = "application/octet-stream"),
    security(()),
    responses((status = 200, description = "Stored"), (status = 202, description = "Stored, and still to be examined"))
)]
pub async fn ingest(
    State(App(front)): State<App>,
    method: Method,
    PathParams(path): PathParams<IngestPath>,
    body: Body,
) -> Result<StatusCode, Problem> {
    // FFmpeg hangs up as soon as it has sent the last byte, and that drops a handler, but not a task.
    tokio::spawn(receive(front, method, path, body).in_current_span()).await.map_err(StoreError::unavailable)?
}

async fn receive(front: Arc<Front>, method: Method, path: IngestPath, body: Body) -> Result<StatusCode, Problem> {
    let name = paths::key_of(&path.stream).and_then(|name| StreamName::new(&name).ok());
    let found = match name {
        Some(name) => front.streams.get(&name).await?.map(|(stream, _)| (name, stream)),
        None => None,
    };
    // Digests, so that the time that it takes says nothing of the key.
    let admitted = found.as_ref().filter(|(_, stream)| Signature::of(&stream.key) == Signature::of(&path.key));
    let limit = admitted.map_or(0, |_| front.ladder.max_segment_bytes.unwrap_or(MAX_UPLOAD_BYTES));
    let too_slow = || Problem::new(StatusCode::REQUEST_TIMEOUT, "it took too long to arrive: lower the bit rate");
    let outcome =
        match (admitted, timeout(UPLOAD_PATIENCE, read(body, limit)).await.unwrap_or_else(|_| Err(too_slow()))) {
            (None, _) => Err(Problem::new(StatusCode::UNAUTHORIZED, "the stream key is wrong")),
            (Some(_), Err(refusal)) => Err(refusal),
            (Some(_), Ok(_)) if method == Method::DELETE => Ok(StatusCode::OK),
            (Some((name, _)), Ok(bytes)) => front.take_upload(name, &path.file, bytes).await,
        };
    if let (Some((name, _)), Err(refusal)) = (&found, &outcome) {
        tracing::info!(video = name.key(), refusal.status, refusal.detail, "refused an upload");
        front.note_refusal(name, &path.file, refusal).await;
    }
    outcome
}

async fn read(body: Body, limit: u64) -> Result<Bytes, Problem> {
    let (mut chunks, mut kept, mut length) = (body.into_data_stream(), Vec::new(), 0);
    while length <= HEARD_OUT_BYTES
        && let Some(chunk) = chunks.next().await
    {
        let chunk = chunk.map_err(|_| Problem::bad_request("the upload broke off"))?;
        length += chunk.len() as u64;
        kept.extend((length <= limit).then_some(chunk));
    }
    if length > limit {
        let advice = "lower the bit rate, or send a key frame every 2 s";
        return Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format_args!("a segment is at most {limit} bytes: {advice}"),
        ));
    }
    Ok(kept.concat().into())
}

impl Front {
    async fn take_upload(&self, name: &StreamName, file: &str, bytes: Bytes) -> Result<StatusCode, Problem> {
        let (file, digest) = (check_file_name(file)?, || Signature::of_bytes(&bytes).short());
        let store = async |blob: String| {
            let upload = Upload { key: name.blob_prefix() + &blob, size: bytes.len() as u64 };
            self.jobs.blobs.create(&upload.key, bytes.clone()).await.map(|_| upload)
        };
        let (at, mut status) = (self.now(), StatusCode::OK);
        match recognise(&bytes)? {
            Kind::Unused => {}
            Kind::Playlist(listing) => {
                let take = |Stream { inbox, .. }: &mut Stream| {
                    inbox.follow(file, at).then(|| inbox.take_playlist(&listing, at))
                };
                let several = "it is the playlist of a second rendition: send one, with both picture and sound";
                self.change_stream(name, take).await?.1.ok_or_else(|| Problem::new(StatusCode::CONFLICT, several))?;
                // An unwatched stream has no other requests to help it on.
                self.stream(name).await?;
            }
            Kind::Init => {
                // Named by its bytes, so that sending it again is no change.
                let init = store(format!("init-{}", digest())).await?;
                let (stream, ()) = self.change_stream(name, |stream| stream.inbox.take_init(&init, at)).await?;
                self.examine_left(name, &stream, |_| true).await;
            }
            Kind::Segment { needs_init } => {
                let upload = store(random_secret()).await?;
                let arrival =
                    Arrival { name: file.into(), digest: digest(), upload, at, needs_init, init: None, contents: None };
                status = self.take_segment(name, arrival).await?;
            }
        }
        self.streams.records.sync().await?;
        Ok(status)
    }

    /// It is listed before it is examined: an encoder does not send it again because our workers were busy.
    async fn take_segment(&self, name: &StreamName, arrival: Arrival) -> Result<StatusCode, Problem> {
        let (stream, taken) = self.change_stream(name, |stream| stream.inbox.take_segment(&arrival)).await?;
        if let Err(why) = taken {
            self.jobs.blobs.delete(&arrival.upload.key).await?;
            return Err(match why {
                TurnedAway::TooLate => Problem::new(
                    StatusCode::CONFLICT,
                    format_args!("it came over {LATE_UPLOAD_PATIENCE:?} late, and the stream has gone on without it"),
                ),
                TurnedAway::Full => Problem::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    format_args!("{MAX_WAITING_UPLOADS} segments are waiting: send a file at its own pace, with -re"),
                ),
            });
        }
        let Some(listed) = stream.inbox.unexamined().find(|each| each.upload == arrival.upload) else {
            return Ok(StatusCode::ACCEPTED);
        };
        match self.examine(name, listed, Instant::now() + PLAYBACK_PATIENCE).await {
            Err(passing) if passing.status >= 500 => Ok(StatusCode::ACCEPTED),
            verdict => verdict.map(|()| StatusCode::OK),
        }
    }
}
