//! The route to which an encoder uploads.

use std::sync::{Arc, LazyLock};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use braidcast_http::play_path::decode_name;
use braidcast_http::{BodyBudget, PathParams, Problem, discard};
use serde::Deserialize;
use tokio::time::timeout;
use tracing::Instrument;
use utoipa::IntoParams;

use crate::ingest::{Sender, wrong_key};
use crate::limits::{UPLOAD_BYTES_PER_STREAM, UPLOAD_BYTES_TOTAL, UPLOAD_TIMEOUT};
use crate::model::Stream;
use crate::{StreamName, Streams};

static BUDGET: LazyLock<BodyBudget> = LazyLock::new(|| BodyBudget::new(UPLOAD_BYTES_TOTAL, UPLOAD_BYTES_PER_STREAM));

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
/// Give an encoder the `ingest_url` from `POST /v1/live/{stream}`. DELETE does nothing, because the segments are kept
/// as the recording.
#[utoipa::path(
    method(put, post, delete),
    path = "/v1/ingest/{stream}/{key}/{file}",
    params(IngestPath),
    request_body(content = [u8], content_type = "application/octet-stream"),
    security(()),
    responses((status = 200, description = "Stored"), (status = 202, description = "Stored, and still to be examined"))
)]
pub async fn ingest(
    State(streams): State<Arc<Streams>>,
    PathParams(path): PathParams<IngestPath>,
    request: Request,
) -> Result<StatusCode, Problem> {
    // FFmpeg hangs up as soon as it has sent the last byte. That cancels a handler, but not a spawned task.
    let task = tokio::spawn(async move { receive(&streams, path, request).await }.in_current_span());
    task.await.map_err(Problem::unavailable)?
}

async fn receive(streams: &Streams, path: IngestPath, request: Request) -> Result<StatusCode, Problem> {
    let (head, body) = request.into_parts();
    let found = find_stream(streams, &path).await?;
    let outcome = match &found {
        Some((name, stream)) if stream.admits(&path.key) => {
            let sender = Sender { streams, name, key: &path.key, folder: stream.folder(name) };
            read_and_upload(&sender, head.method, &path.file, body).await
        }
        // This sender has not sent its body yet, and will read the refusal.
        _ if head.headers.contains_key(header::EXPECT) => Err(wrong_key()),
        _ => {
            timeout(UPLOAD_TIMEOUT, discard(body.into_data_stream())).await.ok();
            Err(wrong_key())
        }
    };
    if let (Some((name, _)), Err(refusal)) = (&found, &outcome) {
        streams.refusals.note(name, &path.file, refusal, streams.now()).await;
    }
    outcome
}

async fn find_stream(streams: &Streams, path: &IngestPath) -> Result<Option<(StreamName, Stream)>, Problem> {
    let Some(name) = decode_name(&path.stream).and_then(|name| StreamName::new(&name).ok()) else { return Ok(None) };
    let stream = streams.store.get(&name).await?.filter(|stream| !stream.is_deleted);
    Ok(stream.map(|stream| (name, stream)))
}

async fn read_and_upload(sender: &Sender<'_>, method: Method, file: &str, body: Body) -> Result<StatusCode, Problem> {
    let limit = sender.streams.max_upload_bytes;
    let read = BUDGET.read(body, limit as usize, || sender.name.as_str().into());
    let (bytes, _memory) = match timeout(UPLOAD_TIMEOUT, read).await {
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "it took too long to arrive: lower the bit rate")),
        Ok(Err(refusal)) if refusal.status == StatusCode::PAYLOAD_TOO_LARGE => {
            let detail =
                format!("a segment is at most {limit} bytes: lower the bit rate, or send a key frame every 2 s");
            Err(Problem { detail, ..refusal })
        }
        Ok(read) => read,
    }?;
    if method == Method::DELETE { Ok(StatusCode::OK) } else { sender.upload(file, bytes).await }
}
