//! Takes in one upload of an encoder's. Once it is acknowledged, it goes only when its recording is deleted.

use std::time::Duration;

use axum::http::StatusCode;
use braidcast_http::Problem;
use braidcast_jobs::{Signature, Upload};
use braidcast_storage::WallTime;
use bytes::Bytes;

use crate::examination::{examine, examine_backlog};
use crate::limits::{EXAMINATION_PATIENCE, LATE_UPLOAD_PATIENCE, MAX_INIT_BYTES, MAX_WAITING_UPLOADS, SETTLING_TIME};
use crate::model::{Arrival, Finding, Listing, Reservation, Stream, TurnedAway};
use crate::recognition::{Kind, check_file_name, recognise};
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
            Kind::Unused => return Ok(StatusCode::OK),
            Kind::Playlist(listing) => self.take_playlist(file, &listing).await?,
            Kind::Init => self.take_init(bytes).await?,
            Kind::Segment { needs_init } => self.take_segment(file, bytes, needs_init).await?,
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

    async fn take_playlist(&self, file: &str, listing: &Listing) -> Result<StatusCode, Problem> {
        let now = self.streams.now();
        let take = |stream: &mut Stream| {
            if !stream.inbox.follow(file, now) {
                let cause = "it is the playlist of a second rendition: send one, with both video and audio";
                return Err(Problem::new(StatusCode::CONFLICT, cause));
            }
            stream.inbox.take_playlist(listing, now);
            Ok(())
        };
        let (stream, ()) = self.change(take).await?;
        // A stream that nobody watches has no other requests to move it on. The playlist is stored even if this fails.
        examine_backlog(self.streams, self.name, &stream, Duration::ZERO).await.ok();
        Ok(StatusCode::OK)
    }

    async fn take_init(&self, bytes: Bytes) -> Result<StatusCode, Problem> {
        if bytes.len() > MAX_INIT_BYTES {
            let cause = format!("an init segment is at most {MAX_INIT_BYTES} bytes");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
        }
        let now = self.streams.now();
        let name_by_digest = format!("{}{INIT_PREFIX}{}", self.folder, Signature::of_bytes(&bytes).short());
        let renew = |stream: &mut Stream| {
            let same = stream.inbox.init().filter(|init| init.blob.starts_with(&name_by_digest)).cloned();
            Ok(same.inspect(|init| stream.inbox.take_init(init, now)).is_some())
        };
        let (_, is_current) = self.change(renew).await?;
        if !is_current {
            let init = Upload { blob: format!("{name_by_digest}-{}", unique_name(now)), size: bytes.len() as u64 };
            let list = |stream: &mut Stream| {
                stream.inbox.take_init(&init, now);
                Ok(())
            };
            self.store(&init, bytes, true, list).await?;
        }
        Ok(StatusCode::OK)
    }

    /// It is listed before it is examined, because an encoder does not send it again when our workers are busy.
    async fn take_segment(&self, file: &str, bytes: Bytes, needs_init: bool) -> Result<StatusCode, Problem> {
        let at = self.streams.now();
        let upload = Upload { blob: format!("{}{}", self.folder, unique_name(at)), size: bytes.len() as u64 };
        let digest = Signature::of_bytes(&bytes).short();
        let arrival =
            Arrival { name: file.into(), digest, upload, at, needs_init, init: None, info: None, strikes: None };
        let list =
            |stream: &mut Stream| stream.take_segment(&arrival, self.streams.reconnect_window).map_err(turned_away);
        let stream = self.store(&arrival.upload, bytes, false, list).await?;

        let Some(listed) = stream.inbox.unexamined().find(|waiting| waiting.upload == arrival.upload) else {
            return Ok(StatusCode::ACCEPTED);
        };
        // While workers are behind, waiting for them would only put the sender behind too.
        let is_behind = stream.inbox.unexamined().any(|waiting| waiting.at + EXAMINATION_PATIENCE <= at);
        let patience = if is_behind { Duration::ZERO } else { EXAMINATION_PATIENCE };
        match examine(self.streams, self.name, listed, patience).await {
            Some(Finding::Playable(_)) => Ok(StatusCode::OK),
            Some(Finding::WorkersFailed) | None => Ok(StatusCode::ACCEPTED),
            Some(Finding::Unplayable(reason)) => {
                Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format_args!("it cannot be played: {reason}")))
            }
        }
    }

    /// Reserves the blob, writes it, and then has `list` put it in the inbox, exactly once.
    async fn store(
        &self,
        upload: &Upload,
        bytes: Bytes,
        is_init: bool,
        list: impl Fn(&mut Stream) -> Result<(), Problem>,
    ) -> Result<Stream, Problem> {
        let Self { streams, name, .. } = self;
        streams.jobs.blobs.make_room(upload.size).await?;
        let reservation = Reservation { blob: upload.blob.clone(), at: streams.now() };
        self.change(|stream| stream.reserve(&reservation, upload.size, is_init)).await?;
        streams.jobs.blobs.create(&upload.blob, bytes).await?;

        // A store may report a conflict for a write that landed. The reservation is then gone, and this still holds.
        let mut outcome = None;
        let settle = |stream: &mut Stream| {
            if stream.take_reservation(&reservation) {
                let listed = if stream.admits(self.key) { list(stream) } else { Err(wrong_key()) };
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
            // Any later, the reservation may have gone to the trash instead.
            Some(listed) if streams.now() < reservation.at + SETTLING_TIME / 2 => listed.map(|()| stream),
            _ => Err(Problem::unavailable("storing it took too long")),
        }
    }
}

/// A blob's name is never used again, so a late delete cannot reach a later upload.
fn unique_name(at: WallTime) -> String {
    format!("{}-{:016x}", at.0, fastrand::u64(..))
}

fn turned_away(why: TurnedAway) -> Problem {
    match why {
        TurnedAway::TooLate => Problem::new(
            StatusCode::CONFLICT,
            format_args!("it came over {LATE_UPLOAD_PATIENCE:?} late, and the stream has gone on without it"),
        ),
        TurnedAway::Full => Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format_args!("{MAX_WAITING_UPLOADS} segments are waiting: send a file at its own pace, with -re"),
        ),
    }
}
