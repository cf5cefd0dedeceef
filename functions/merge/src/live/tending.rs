//! Moves a stream on, and does what follows from that. Any request may, so none that is cut off leaves it stuck.

use std::time::Duration;

use axum::http::StatusCode;
use braidcast_channels::{Channel, OnAir};
use braidcast_http::Problem;
use braidcast_jobs::{Data, FailureKind, MergeAll, Part, Role, Source, WaitError};
use braidcast_media::Output;
use braidcast_media::live::Examined;
use braidcast_storage::StoreError;
use futures::future::join_all;
use tokio::time::Instant;

use super::StreamName;
use super::inbox::Arrival;
use super::store::no_such_stream;
use super::stream::{Advanced, Stream};
use crate::Front;
use crate::limits::PLAYBACK_DEADLINE;
use crate::problems::Explain;

const ANNOUNCE_EVERY: Duration = Duration::from_secs(20);
/// By now the request that brought a segment has had it examined, or has been cut off.
const LEFT_AFTER: Duration = Duration::from_secs(2);
/// What a request spends on segments that others have left.
const HELPING_PATIENCE: Duration = Duration::from_secs(1);
const HELPED_AT_ONCE: usize = 8;

impl Front {
    /// The stream as it is now.
    pub(super) async fn stream(&self, name: &StreamName) -> Result<Stream, Problem> {
        tracing::Span::current().record("video", name.key());
        let (stored, _) = self.streams.get(name).await?.ok_or_else(|| no_such_stream(name))?;
        let (mut stream, now) = (stored.clone(), self.now());
        let helped = self.examine_left(name, &stored, |arrival| arrival.at + LEFT_AFTER <= now).await;
        stream.advance(now, self.streams.reconnect_window, &mut Advanced::default());
        if helped || stream != stored { Ok(self.change_stream(name, |_| ()).await?.0) } else { Ok(stored) }
    }

    /// Whether there were any. Their senders have had their answers, so a refusal is only noted.
    pub(super) async fn examine_left(
        &self,
        name: &StreamName,
        stream: &Stream,
        is_left: impl Fn(&Arrival) -> bool,
    ) -> bool {
        let examine =
            async |arrival: &Arrival| match self.examine(name, arrival, Instant::now() + HELPING_PATIENCE).await {
                Err(refusal) if refusal.status < 500 => self.note_refusal(name, &arrival.name, &refusal).await,
                _ => {}
            };
        let left: Vec<_> =
            stream.inbox.unexamined().filter(|each| is_left(each)).take(HELPED_AT_ONCE).map(examine).collect();
        !join_all(left).await.is_empty()
    }

    /// Has a worker look into a segment, and lets it take its turn or takes it out. A 5xx leaves it waiting.
    pub(super) async fn examine(&self, name: &StreamName, arrival: &Arrival, deadline: Instant) -> Result<(), Problem> {
        let uploads = arrival.uploads().expect("only those with their init segment are examined");
        let data =
            Data { source: Source::live(name.key(), uploads, Role::Arrival, self.ladder.clone()), part: Part::Index };
        let want = self.awaited(Output::Contents, PLAYBACK_DEADLINE, 0);
        let found = match self.wait_for(&data, &[want], &MergeAll, deadline).await {
            Ok((bytes, _)) => Examined::from_bytes(&bytes).ok_or(StoreError::unavailable("the cache is damaged"))?.0,
            Err(WaitError::Failed(failure)) if [FailureKind::Unplayable, FailureKind::Gone].contains(&failure.kind) => {
                Err(failure.reason)
            }
            Err(error) => return Err(error).explain(&data.source.key),
        };
        let (_, holds) =
            self.change_stream(name, |stream| stream.inbox.note_contents(arrival, found.as_ref().ok())).await?;
        let (Err(reason), true) = (found, holds) else { return Ok(()) };
        self.jobs.blobs.delete(&arrival.upload.key).await?;
        Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, format_args!("it cannot be played: {reason}")))
    }

    pub(super) async fn change_stream<T>(
        &self,
        name: &StreamName,
        change: impl Fn(&mut Stream) -> T,
    ) -> Result<(Stream, T), Problem> {
        let changed = self.streams.update(name, |stream| {
            let (outcome, now, mut advanced) = (change(stream), self.now(), Advanced::default());
            stream.advance(now, self.streams.reconnect_window, &mut advanced);
            let before = stream.announced;
            let still_holds = before.filter(|at| advanced.pieces.is_empty() || now < *at + ANNOUNCE_EVERY);
            stream.announced = stream.is_on_air().then(|| still_holds.unwrap_or(now));
            (outcome, advanced, stream.announced != before)
        });
        let (stream, (outcome, advanced, has_news)) = changed.await?;
        // The change is stored, and must be acknowledged even if none of this can be done.
        if let Some(recording) = stream.recording()
            && let Err(error) = self.start_watched(name, recording, &advanced.pieces).await
        {
            tracing::warn!(%error, "could not start on a live piece");
        }
        if has_news && let Err(error) = self.announce(name, stream.is_on_air()).await {
            tracing::warn!(%error, "could not say whether a stream is on air");
        }
        for useless in advanced.useless {
            self.discard(name, &stream, useless).await;
        }
        Ok((stream, outcome))
    }

    /// It lapses by itself, because nobody may be there to notice that an encoder has vanished.
    pub(super) async fn announce(&self, name: &StreamName, is_on_air: bool) -> Result<(), StoreError> {
        let (on_air, name) = (OnAir(self.streams.records.clone()), name.as_str().to_owned());
        if !is_on_air {
            return on_air.withdraw(vec![name]).await;
        }
        let lasting = 2 * ANNOUNCE_EVERY + self.streams.reconnect_window;
        on_air.announce(vec![Channel { name, viewers: None, tags: Vec::new() }], lasting).await
    }

    async fn discard(&self, name: &StreamName, stream: &Stream, arrival: Arrival) {
        if arrival.uploads().is_none() {
            let refusal =
                Problem::new(StatusCode::CONFLICT, "it is a fragment of MP4, and no init segment came for it");
            self.note_refusal(name, &arrival.name, &refusal).await;
        }
        // A write whose answer was lost can list one upload twice.
        let mut pieces = stream.recordings.iter().flat_map(|recording| &recording.latest);
        if pieces.all(|piece| piece.upload != arrival.upload) {
            self.jobs.blobs.delete(&arrival.upload.key).await.ok();
        }
    }
}
