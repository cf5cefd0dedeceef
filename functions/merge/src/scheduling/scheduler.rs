//! Turns a request for an output into tasks, and waits for them.

use std::sync::Arc;
use std::time::Duration;

use braidcast_http::{Explain, Problem};
use braidcast_jobs::limits::PLAYBACK_DEADLINE;
use braidcast_jobs::{CacheStatus, Dispatcher, JobInput, MergeAll, Signature, Source, Task, WaitError};
use braidcast_media::{Description, Ladder, Output, Presentation, SegmentIndex};
use braidcast_telemetry::metrics::Metric;
use bytes::Bytes;
use futures::future::try_join_all;
use quick_cache::sync::Cache;
use tokio::time::Instant;

use super::forecaster::Forecaster;
use super::policy::{Plan, Policy, window};
use crate::limits::API_PATIENCE;
use crate::predictor::Predictor;

/// A viewer's *trail* is how many of the segments just before theirs are in the cache. It is counted up to this.
const LONGEST_TRAIL: u32 = 2;
/// This is shorter than the time between a player's requests for segments.
const LOOK_AHEAD_AGAIN_AFTER: Duration = Duration::from_secs(1);
const REMEMBERED_LOOK_AHEADS: usize = 4096;
const REMEMBERED_SCANS: usize = 1024;

pub struct Fetched {
    pub bytes: Bytes,
    pub cache_status: CacheStatus,
    /// The version of the model that scheduled it, unless it was cached.
    pub model: Option<String>,
}

pub struct Scheduler {
    jobs: Dispatcher,
    forecaster: Arc<Forecaster>,
    ladder: Ladder,
    /// When each look-ahead task was last checked, so that a crowd of viewers on one segment causes only one check.
    looked_ahead: Cache<Signature, Instant>,
    scans_started: Cache<Signature, ()>,
}

impl Scheduler {
    pub(crate) fn new(jobs: Dispatcher, forecaster: Arc<Forecaster>, ladder: Ladder) -> Self {
        Self {
            jobs,
            forecaster,
            ladder,
            scans_started: Cache::new(REMEMBERED_SCANS),
            looked_ahead: Cache::new(REMEMBERED_LOOK_AHEADS),
        }
    }

    /// Returns a segment of an encoded rendition.
    pub async fn segment(
        &self,
        source: &Source,
        description: &Description,
        output: Output,
        segment: u32,
        deadline: Instant,
    ) -> Result<Fetched, Problem> {
        let input = JobInput::of(source, &output, segment);
        let served = |bytes, cache_status: CacheStatus, model| {
            Metric::Segments.record(cache_status.name(), 1.0);
            Ok(Fetched { bytes, cache_status, model })
        };
        if let Some(bytes) = self.jobs.blobs.get(&input.blob_key(&output)).await.explain(source.video())? {
            // This comes before the answer, because Lambda freezes a function that has answered.
            self.look_ahead(source, description, output, segment + 1).await;
            return served(bytes, CacheStatus::Cached, None);
        }
        let plan = self.forecaster.plan(&input, description).await;
        let tasks = self.tasks(&plan, source, description, output, segment).await;
        let fetched = self.jobs.fetch(&input, &tasks, plan.planner(), deadline).await;
        let (bytes, cache_status) = fetched.explain(source.video())?;
        served(bytes, cache_status, Some(plan.name()))
    }

    /// Returns an output that is not read ahead, such as a poster or an init segment.
    pub(crate) async fn single(
        &self,
        source: &Source,
        output: Output,
        segment: u32,
        deadline: Instant,
    ) -> Result<Bytes, Problem> {
        let input = JobInput::of(source, &output, segment);
        if let Some(bytes) = self.jobs.blobs.get(&input.blob_key(&output)).await.explain(source.video())? {
            return Ok(bytes);
        }
        let tasks = [self.jobs.awaited(output, PLAYBACK_DEADLINE, 0)];
        Ok(self.jobs.fetch(&input, &tasks, &MergeAll, deadline).await.explain(source.video())?.0)
    }

    /// Waits until the clips are in the cache, and returns the version of the model that scheduled them.
    pub async fn make_clips(
        &self,
        input: &JobInput,
        description: &Description,
        outputs: &[Output],
        deadline: Instant,
    ) -> Result<String, Problem> {
        self.forecaster.model().await;
        let plan = self.forecaster.plan(input, description).await;
        let tasks: Vec<_> = outputs.iter().map(|output| self.jobs.awaited(*output, API_PATIENCE, 0)).collect();
        self.jobs.obtain(input, &tasks, plan.planner(), deadline).await.explain(input.source.video())?;
        Ok(plan.name())
    }

    /// Has a worker scan a skimmed file whole, for the sake of later viewers. A front asks for this only once.
    pub(crate) async fn scan_whole(&self, source: &Source) {
        let input = JobInput::whole(&source.scanned_whole());
        if self.scans_started.get(&input.signature()).is_some() || !self.jobs.launcher.has_room() {
            return;
        }
        self.scans_started.insert(input.signature(), ());
        let task = Task { output: Output::Description, due: None, read_ahead: 0 };
        if let Err(error) = self.jobs.speculate(&input, &[task], &MergeAll).await {
            tracing::warn!(%error, "could not start scanning a file");
        }
    }

    /// Whether a viewer could watch this rendition without stalls: it is made quickly enough, or is in the cache.
    pub(crate) async fn keeps_up(&self, source: &Source, description: &Description, output: Output) -> bool {
        if self.forecaster.keeps_up(source, description, output).await {
            return true;
        }
        let middle = description.grid.segment_count() / 2;
        // Read-ahead does not reach from the middle to the end, so both are cached only if the video was prepared.
        let keys = [middle, description.grid.segment_count() - 1]
            .map(|at| JobInput::of(source, &output, at).blob_key(&output));
        let stored = try_join_all(keys.iter().map(|key| self.jobs.blobs.head(key))).await;
        stored.is_ok_and(|stored| stored.iter().all(Option::is_some))
    }

    /// Starts a job for the segment that a viewer will request next, unless it is cached. A failure is only logged.
    pub(crate) async fn look_ahead(&self, source: &Source, description: &Description, output: Output, segment: u32) {
        let next = JobInput::of(source, &output, segment);
        let task = next.task_signature(&output);
        let was_just_checked = self.looked_ahead.get(&task).is_some_and(|at| at.elapsed() < LOOK_AHEAD_AGAIN_AFTER);
        let is_past_the_end = segment == description.cuts_of(&output).segment_count();
        if was_just_checked || is_past_the_end || matches!(self.forecaster.policy, Policy::NeverMerge) {
            return;
        }
        self.looked_ahead.insert(task, Instant::now());
        let start = async {
            if self.jobs.blobs.head(&next.blob_key(&output)).await?.is_some() {
                return Ok(());
            }
            let plan = self.forecaster.plan(&next, description).await;
            let task = self.tasks(&plan, source, description, output, segment).await[0];
            self.jobs.speculate(&next, &[Task { due: None, ..task }], plan.planner()).await
        };
        if let Err(error) = start.await {
            tracing::warn!(%error, "could not read ahead");
        }
    }

    /// Returns the viewer's own task, followed by any speculative task that is worth running with it.
    async fn tasks(
        &self,
        plan: &Plan,
        source: &Source,
        description: &Description,
        output: Output,
        segment: u32,
    ) -> Vec<Task> {
        let trail = self.trail(source, output, segment).await.unwrap_or(0);
        let count = description.cuts_of(&output).segment_count();
        let by_rule = || match &description.video {
            Some(video) if output.encoding().is_some() => window(segment, trail, count, Some(&video.gop_starts)),
            _ => window(segment, trail, count, None),
        };
        let own = |read_ahead| self.jobs.awaited(output, PLAYBACK_DEADLINE, read_ahead);
        match plan {
            Plan::NeverMerge => vec![own(0)],
            Plan::Simple => vec![own(by_rule())],
            Plan::Predicted(predictor) => {
                let catch_up = |later| Some(description.footage(source.own_bytes(), SegmentIndex(later))?.catch_up);
                let read_ahead = predictor.read_ahead(output, trail, (segment + 1..count).filter_map(catch_up));
                let lower = self.lower_quality_task(predictor, source, description, output, trail);
                [own(read_ahead.unwrap_or_else(by_rule))].into_iter().chain(lower).collect()
            }
        }
    }

    /// A task for the next lower quality, if the viewer is likely enough to switch to it.
    fn lower_quality_task(
        &self,
        predictor: &Predictor,
        source: &Source,
        description: &Description,
        output: Output,
        trail: u32,
    ) -> Option<Task> {
        // A live stream is encoded only in the qualities that are watched.
        let Source::File(_) = source else { return None };
        let presentation = Presentation::of(description, &self.ladder);
        let qualities = presentation.outputs().filter(|each| matches!(each, Output::Quality(_)));
        let lower = qualities.skip_while(|each| *each != output).nth(1)?;
        predictor.adds_neighbour(output, lower, trail).then_some(Task { output: lower, due: None, read_ahead: 0 })
    }

    /// The trail is read from the cache, because that is the same whichever front or CDN the viewer came through.
    async fn trail(&self, source: &Source, output: Output, segment: u32) -> Result<u32, WaitError> {
        let earlier = (segment.saturating_sub(LONGEST_TRAIL)..segment).rev();
        let keys = earlier.map(|at| JobInput::of(source, &output, at).blob_key(&output));
        let stored = try_join_all(keys.map(|key| async move { self.jobs.blobs.head(&key).await })).await?;
        Ok(stored.iter().take_while(|found| found.is_some()).count() as u32)
    }
}
