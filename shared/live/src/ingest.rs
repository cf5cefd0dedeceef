//! Receives one upload from an encoder. An acknowledged upload is kept until its recording is deleted.

use std::time::Duration;

use axum::http::StatusCode;
use braidcast_http::Problem;
use braidcast_jobs::{Signature, Upload};
use braidcast_storage::WallTime;
use bytes::Bytes;

use crate::examination::{examine, examine_backlog};
use crate::limits::{EXAMINATION_WAIT, LATE_UPLOAD_WAIT, MAX_INIT_BYTES, MAX_WAITING_UPLOADS, SETTLING_TIME};
use crate::model::{Arrival, EncoderPlaylist, Finding, Rejection, Reservation, Stream};
use crate::recognition::{UploadKind, check_file_name, recognise};
use crate::{StreamName, Streams};

/// The start of an init segment's name in its stream's folder.
pub const INIT_PREFIX: &str = "init-";

/// An encoder that has shown a stream's key. Every change checks the key again, in case it has been replaced.
pub struct Sender<'a> {
    pub streams: &'a Streams,
    pub name: &'a StreamName,
    pub key: &'a str,
    /// The stream's folder when the request began.
    pub folder: String,
}

pub fn wrong_key() -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "the stream key is wrong")
}

impl Sender<'_> {
    /// Returns the status of the acknowledgement.
    pub async fn upload(&self, file: &str, bytes: Bytes) -> Result<StatusCode, Problem> {
        let file = check_file_name(file)?;
        let status = match recognise(&bytes)? {
            UploadKind::Ignored => return Ok(StatusCode::OK),
            UploadKind::Playlist(listing) => self.receive_playlist(file, &listing).await?,
            UploadKind::Init => self.receive_init(bytes).await?,
            UploadKind::Segment { needs_init } => self.receive_segment(file, bytes, needs_init).await?,
        };
        self.streams.store.records.sync().await?;
        Ok(status)
    }

    async fn change<T>(
        &self,
        mut change: impl FnMut(&mut Stream) -> Result<T, Problem>,
    ) -> Result<(Stream, T), Problem> {
        let admitted = |stream: &mut Stream| if stream.admits(self.key) { change(stream) } else { Err(wrong_key()) };
        let (stream, outcome) = self.streams.change(self.name, admitted).await?;
        Ok((stream, outcome?))
    }

    async fn receive_playlist(&self, file: &str, listing: &EncoderPlaylist) -> Result<StatusCode, Problem> {
        let now = self.streams.now();
        let add = |stream: &mut Stream| {
            if !stream.inbox.follow_playlist(file, now) {
                let cause = "it is the playlist of a second rendition: send one, with both video and audio";
                return Err(Problem::new(StatusCode::CONFLICT, cause));
            }
            stream.inbox.add_playlist(listing, now);
            Ok(())
        };
        let (stream, ()) = self.change(add).await?;
        // If nobody watches, only uploads move the stream on. The playlist is stored even if this call fails.
        examine_backlog(self.streams, self.name, &stream, Duration::ZERO).await.ok();
        Ok(StatusCode::OK)
    }

    async fn receive_init(&self, bytes: Bytes) -> Result<StatusCode, Problem> {
        if bytes.len() > MAX_INIT_BYTES {
            let cause = format!("an init segment is at most {MAX_INIT_BYTES} bytes");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
        }
        let now = self.streams.now();
        let name_by_digest = format!("{}{INIT_PREFIX}{}", self.folder, Signature::of_bytes(&bytes).short());
        let renew = |stream: &mut Stream| {
            let same = stream.inbox.init().filter(|init| init.blob.starts_with(&name_by_digest)).cloned();
            if let Some(init) = &same {
                stream.inbox.set_init(init, now);
            }
            Ok(same.is_some())
        };
        let (_, is_current) = self.change(renew).await?;
        if !is_current {
            let init = Upload { blob: format!("{name_by_digest}-{}", unique_name(now)), size: bytes.len() as u64 };
            let add_to_inbox = |stream: &mut Stream| {
                stream.inbox.set_init(&init, now);
                Ok(())
            };
            self.store(&init, bytes, true, add_to_inbox).await?;
        }
        Ok(StatusCode::OK)
    }

    /// Puts the segment in the inbox before it is examined, because an encoder does not resend it if workers are busy.
    async fn receive_segment(&self, file: &str, bytes: Bytes, needs_init: bool) -> Result<StatusCode, Problem> {
        let at = self.streams.now();
        let upload = Upload { blob: format!("{}{}", self.folder, unique_name(at)), size: bytes.len() as u64 };
        let digest = Signature::of_bytes(&bytes).short();
        let arrival =
            Arrival { name: file.into(), digest, upload, at, needs_init, init: None, info: None, strikes: None };
        let add_to_inbox = |stream: &mut Stream| {
            stream.add_segment(&arrival, self.streams.reconnect_window).map_err(explain_rejection)
        };
        let stream = self.store(&arrival.upload, bytes, false, add_to_inbox).await?;

        let Some(listed) = stream.inbox.unexamined().find(|waiting| waiting.upload == arrival.upload) else {
            return Ok(StatusCode::ACCEPTED);
        };
        // While workers are behind, waiting for them would only put the sender behind too.
        let workers_are_behind = stream.inbox.unexamined().any(|waiting| waiting.at + EXAMINATION_WAIT <= at);
        let max_wait = if workers_are_behind { Duration::ZERO } else { EXAMINATION_WAIT };
        match examine(self.streams, self.name, listed, max_wait).await {
            Some(Finding::Playable(_)) => Ok(StatusCode::OK),
            Some(Finding::WorkersFailed) | None => Ok(StatusCode::ACCEPTED),
            Some(Finding::Unplayable(reason)) => {
                Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format_args!("it cannot be played: {reason}")))
            }
        }
    }

    /// Reserves the blob, writes it, and then has `add_to_inbox` put it in the inbox, exactly once.
    async fn store(
        &self,
        upload: &Upload,
        bytes: Bytes,
        is_init: bool,
        add_to_inbox: impl Fn(&mut Stream) -> Result<(), Problem>,
    ) -> Result<Stream, Problem> {
        let Self { streams, name, .. } = self;
        streams.jobs.blobs.make_room(upload.size).await?;
        let reservation = Reservation { blob: upload.blob.clone(), at: streams.now() };
        self.change(|stream| stream.reserve(&reservation, upload.size, is_init)).await?;
        streams.jobs.blobs.create(&upload.blob, bytes).await?;

        // The store may report a conflict for a write that landed. `settle` then runs again and finds no reservation,
        // so the outcome of its first run is kept here.
        let mut outcome = None;
        let settle = |stream: &mut Stream| {
            if stream.remove_reservation(&reservation) {
                let listed = if stream.admits(self.key) { add_to_inbox(stream) } else { Err(wrong_key()) };
                if listed.is_err() {
                    stream.trash.blobs.push(upload.blob.clone());
                }
                outcome = Some(listed);
            }
        };
        let (stream, ()) = streams.change(name, settle).await?;
        if stream.is_deleted || stream.folder(name) != self.folder {
            streams.jobs.blobs.delete(&upload.blob).await?;
            return Err(wrong_key());
        }
        match outcome {
            // After this long, the reservation may have expired and sent the blob to the trash.
            Some(listed) if streams.now() < reservation.at + SETTLING_TIME / 2 => listed.map(|()| stream),
            _ => Err(Problem::unavailable("storing it took too long")),
        }
    }
}

/// A blob's name is never used again, so a late delete cannot reach a later upload.
fn unique_name(at: WallTime) -> String {
    format!("{}-{:016x}", at.0, fastrand::u64(..))
}

fn explain_rejection(why: Rejection) -> Problem {
    match why {
        Rejection::TooLate => Problem::new(
            StatusCode::CONFLICT,
            format_args!("it came over {LATE_UPLOAD_WAIT:?} late, and the stream has gone on without it"),
        ),
        Rejection::Full => Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format_args!("{MAX_WAITING_UPLOADS} segments are waiting: send a file at its own pace, with -re"),
        ),
    }
}
