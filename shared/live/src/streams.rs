//! Changes a stream's record, and does what follows from the change.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use braidcast_channels::{Channel, OnAir};
use braidcast_http::{Explain, Problem};
use braidcast_jobs::limits::PLAYBACK_DEADLINE;
use braidcast_jobs::{Descriptions, Dispatcher, JobInput, MergeAll, Task};
use braidcast_media::{Ladder, Output, Presentation};
use braidcast_storage::{Cdn, WallTime};
use futures::future::try_join_all;
use tokio::time::Instant;

use crate::StreamName;
use crate::audience::Audience;
use crate::limits::{EXAMINATION_WAIT, MAX_UPLOAD_BYTES};
use crate::model::{Piece, Recording, Stream};
use crate::refusals::Refusals;
use crate::store::StreamStore;

const ANNOUNCE_EVERY: Duration = Duration::from_secs(20);
/// Viewers are at most this many pieces behind. When a backlog clears, older pieces are not encoded in advance.
const LATEST_PIECES: usize = 3;

pub struct StreamsSetup {
    pub jobs: Dispatcher,
    pub descriptions: Arc<Descriptions>,
    pub cdn: Arc<dyn Cdn>,
    pub ladder: Ladder,
    pub reconnect_window: Duration,
}

/// The live streams in a state. It keeps only hints in memory, so any number of fronts can each have one.
pub struct Streams {
    pub(crate) jobs: Dispatcher,
    pub(crate) cdn: Arc<dyn Cdn>,
    pub(crate) max_upload_bytes: u64,
    pub(crate) reconnect_window: Duration,
    pub(crate) store: StreamStore,
    pub(crate) audience: Audience,
    pub(crate) refusals: Refusals,
    descriptions: Arc<Descriptions>,
    ladder: Ladder,
    /// The streams that this front has seen with something left to do.
    unsettled: Mutex<BTreeSet<StreamName>>,
}

impl Streams {
    pub fn new(setup: StreamsSetup) -> Self {
        let StreamsSetup { jobs, descriptions, cdn, ladder, reconnect_window } = setup;
        let records = jobs.batches.records.clone();
        Self {
            store: StreamStore::new(records.clone()),
            audience: Audience::new(records.clone()),
            refusals: Refusals(records),
            unsettled: Mutex::default(),
            // On Lambda, a request has the same size limit as a response.
            max_upload_bytes: ladder.max_segment_bytes.unwrap_or(MAX_UPLOAD_BYTES),
            jobs,
            descriptions,
            cdn,
            ladder,
            reconnect_window,
        }
    }

    pub async fn pieces(
        &self,
        name: &StreamName,
        recording: &Recording,
        range: Range<u32>,
    ) -> Result<Vec<Piece>, Problem> {
        self.store.pieces(name, recording, range).await
    }

    pub async fn mark_watched(&self, name: &StreamName, recording: &Recording, rendition: &str) {
        self.audience.mark(name, recording, rendition, self.now()).await;
    }

    pub(crate) fn now(&self) -> WallTime {
        self.jobs.batches.now()
    }

    pub(crate) fn note_unsettled(&self, name: &StreamName) {
        self.unsettled.lock().expect("nothing panics while holding it").insert(name.clone());
    }

    pub(crate) fn take_unsettled(&self) -> BTreeSet<StreamName> {
        std::mem::take(&mut self.unsettled.lock().expect("nothing panics while holding it"))
    }

    /// Applies `change`, and then whatever is due. `change` may run more than once, and may see its own earlier result.
    pub(crate) async fn change<T>(
        &self,
        name: &StreamName,
        mut change: impl FnMut(&mut Stream) -> T,
    ) -> Result<(Stream, T), Problem> {
        let changed = self.store.update(name, |stream| {
            let outcome = change(stream);
            let now = self.now();
            let pieces = stream.advance(now, self.reconnect_window);
            let announced = stream.announced;
            let is_fresh = announced.is_some_and(|at| pieces.is_empty() || now < at + ANNOUNCE_EVERY);
            stream.announced = match (stream.is_on_air(), is_fresh) {
                (false, _) => None,
                (true, true) => announced,
                (true, false) => Some(now),
            };
            (outcome, pieces, stream.announced != announced)
        });
        let (stream, (outcome, pieces, announcement_changed)) = changed.await?;
        if stream.is_unsettled() {
            self.note_unsettled(name);
        }
        // The change is already stored, so it must be acknowledged even if these follow-ups fail.
        let announce =
            async { if announcement_changed { self.announce(name, stream.is_on_air()).await } else { Ok(()) } };
        let (started, announced, archived, emptied) = tokio::join!(
            biased;
            self.start_watched(name, &stream, &pieces),
            announce,
            self.store.archive(name, &stream),
            self.delete_trashed_blobs(name, &stream.trash.blobs),
        );
        for error in [started, announced, archived, emptied].into_iter().filter_map(Result::err) {
            tracing::warn!(%error, "could not follow up a change to a stream");
        }
        Ok((stream, outcome))
    }

    /// Starts one job for all the watched qualities of a new piece, and one for its audio. Viewers then join them.
    async fn start_watched(&self, name: &StreamName, stream: &Stream, pieces: &[Piece]) -> Result<(), Problem> {
        let (Some(recording), [_, ..]) = (stream.recording(), pieces) else { return Ok(()) };
        let watched = self.audience.watched(name).await?;
        if watched.is_empty() {
            return Ok(());
        }
        let first = recording.first_source(name);
        let deadline = Instant::now() + EXAMINATION_WAIT;
        let description = self.descriptions.get(&first, deadline).await.explain(first.video())?;
        let renditions = Presentation::of(&description, &self.ladder).renditions.into_iter();
        let outputs: Vec<Output> =
            renditions.filter(|each| watched.contains(&each.name)).filter_map(|each| each.output()).collect();
        for piece in &pieces[pieces.len().saturating_sub(LATEST_PIECES)..] {
            let source = piece.source(&first, piece.position(recording.rate));
            let read_ahead = piece.segments.len() as u32 - 1;
            let start = async |together: &[Output]| {
                let task = |output: &Output| self.jobs.awaited(*output, PLAYBACK_DEADLINE, read_ahead);
                let tasks: Vec<Task> = together.iter().map(task).collect();
                self.jobs.ask(&JobInput::of(&source, &together[0], 0), &tasks, &MergeAll).await
            };
            let jobs: Vec<_> = outputs.chunk_by(Output::shares_decode_with).map(start).collect();
            try_join_all(jobs).await.explain(&name.video_key())?;
        }
        Ok(())
    }

    /// Tells the recommender whether the stream is on air. The announcement expires by itself, in case nobody notices
    /// that the encoder has vanished.
    pub(crate) async fn announce(&self, name: &StreamName, is_on_air: bool) -> Result<(), Problem> {
        let on_air = OnAir(self.store.records.clone());
        let name = name.as_str().to_owned();
        if !is_on_air {
            return Ok(on_air.withdraw(vec![name]).await?);
        }
        let lifetime = 2 * ANNOUNCE_EVERY + self.reconnect_window;
        Ok(on_air.announce(vec![Channel { name, viewers: None, tags: Vec::new() }], lifetime).await?)
    }

    async fn delete_trashed_blobs(&self, name: &StreamName, keys: &[String]) -> Result<(), Problem> {
        if keys.is_empty() {
            return Ok(());
        }
        self.jobs.blobs.delete_all(keys).await?;
        self.store.update(name, |stream| stream.trash.blobs.retain(|key| !keys.contains(key))).await.map(drop)
    }
}
