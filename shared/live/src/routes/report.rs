//! What operators and viewers are told about a stream.

use axum::http::HeaderMap;
use braidcast_http::{Operator, Problem, ViewerPass};
use braidcast_storage::{StoreError, WallTime};
use serde::Serialize;
use utoipa::ToSchema;

use super::address;
use super::app::App;
use crate::StreamName;
use crate::limits::MAX_LEFT_OUT_SHOWN;
use crate::model::{LeftOut, Recording, Stream};
use crate::refusals::Refusal;
use crate::tending::current;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Phase {
    Waiting,
    Live,
    Ended,
}

#[derive(Serialize, ToSchema)]
pub struct StreamInfo {
    state: Phase,
    /// Seconds recorded so far.
    duration: f64,
    /// About how many seconds pass between the encoder's uploads.
    target_duration: Option<u32>,
}

impl StreamInfo {
    pub fn of(recording: Option<&Recording>) -> Self {
        let Some(recording) = recording else {
            return Self { state: Phase::Waiting, duration: 0.0, target_duration: None };
        };
        let state = if recording.ended.is_some() { Phase::Ended } else { Phase::Live };
        Self { state, duration: recording.seconds(), target_duration: Some(recording.target_seconds) }
    }
}

#[derive(Serialize, ToSchema)]
pub struct LiveStream {
    name: String,
    /// The video key that stands for the stream in tokens, and names its swarm.
    key: String,
    #[serde(flatten)]
    info: StreamInfo,
    /// The URL that an encoder publishes to. It contains the stream key.
    ingest_url: String,
    /// The master playlist's URL. It includes `token` if viewers need one.
    playback_url: String,
    token: Option<String>,
    /// An FFmpeg command that publishes a file. Put the file's name in place of INPUT.
    command: String,
    /// An FFmpeg command that listens for RTMP on the machine where it runs, and publishes what it receives.
    bridge_command: String,
    /// The renditions that are being encoded.
    watched: Vec<String>,
    /// What is wrong on the server's side at this moment, if anything is.
    trouble: Option<String>,
    refusals: Vec<Refusal>,
    /// The first hundred uploads that are kept but cannot be played.
    left_out: Vec<LeftOutInfo>,
    /// The recordings, oldest first.
    recordings: Vec<RecordingInfo>,
}

#[derive(Serialize, ToSchema)]
struct RecordingInfo {
    /// When the recording began, in Unix milliseconds.
    id: i64,
    /// The length in seconds.
    duration: f64,
}

#[derive(Serialize, ToSchema)]
struct LeftOutInfo {
    /// When the upload arrived, in Unix seconds.
    at: i64,
    file: String,
    reason: String,
    /// The upload's key in the blob store.
    blob: String,
}

/// Returns `None` if there is no such stream.
pub async fn report(
    App { streams, access }: &App,
    operator: &Operator,
    name: &StreamName,
    headers: &HeaderMap,
) -> Result<Option<LiveStream>, Problem> {
    let Some(stream) = current(streams, name).await? else { return Ok(None) };
    let (watched, refusals, left_out, recordings, room) = tokio::join!(
        biased;
        streams.audience.watched(name),
        streams.refusals.list(name),
        streams.store.left_out(name, &stream, MAX_LEFT_OUT_SHOWN),
        streams.store.recordings(name, &stream),
        streams.jobs.blobs.make_room(0),
    );
    let recordings = recordings?;
    let origin = address::origin(access, headers);
    let ingest_url = format!("{origin}{}", address::ingest_path(access, name, &stream.stream_key));
    let ViewerPass(token) = access.grant(operator, &name.video_key());
    let recording_info = |recording: &Recording| RecordingInfo { id: recording.id.0, duration: recording.seconds() };
    let left_out_info =
        |LeftOut { at, file, reason, upload, .. }| LeftOutInfo { at: at.0 / 1000, file, reason, blob: upload.blob };
    Ok(Some(LiveStream {
        name: name.as_str().into(),
        key: name.video_key(),
        info: StreamInfo::of(recordings.last()),
        playback_url: format!("{origin}{}", address::master_path(access, name, token.as_deref())),
        command: address::command(&ingest_url),
        bridge_command: address::bridge_command(&ingest_url),
        ingest_url,
        token,
        watched: if stream.is_on_air() { watched? } else { Vec::new() },
        trouble: trouble(&stream, room.err(), streams.now()),
        refusals: refusals?,
        left_out: left_out?.into_iter().map(left_out_info).collect(),
        recordings: recordings.iter().map(recording_info).collect(),
    }))
}

/// This is computed for each report, because a full disk could not store a note that says it is full.
fn trouble(stream: &Stream, no_room: Option<StoreError>, now: WallTime) -> Option<String> {
    if let Some(cause) = no_room {
        return Some(format!("uploads are refused, because {cause}"));
    }
    let overdue = stream.inbox.unexamined().filter(|arrival| arrival.is_overdue(now)).count();
    (overdue > 0).then(|| format!("workers are failing or busy, so {overdue} stored uploads have not been played yet"))
}
