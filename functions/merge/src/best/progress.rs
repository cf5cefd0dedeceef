//! Orders work on a ladder, starts its jobs, and records how far they have got.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use braidcast_jobs::{FailureKind, JobInput, MergeAll, Task, TaskStatus, WaitError};
use braidcast_media::BestLadder;
use braidcast_storage::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::Best;
use super::ledger;
use super::plan::Outlook;
use super::standing::{Order, Pause, Progress, Standing};
use super::work::Work;
use crate::library::Video;

/// One look at a ladder measures at most this many new segments, so that it ends within a request's time.
const MEASURED_AT_ONCE: u32 = 200;
const READS_AT_ONCE: usize = 32;
/// An order is given up after this many jobs in a row have made nothing, because each costs money.
const MAX_FRUITLESS_STARTS: u32 = 8;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(7 * 86_400);

impl Best {
    /// Orders the first `segments` long segments in both codecs, whatever they cost and whatever the budget is. Without
    /// `start` it only looks. Returns how many segments of best renditions are offered, and how many were asked for.
    pub(crate) async fn prepare(&self, video: &Video, segments: u32, start: bool) -> Result<[u64; 2], WaitError> {
        let mut work = Work::on(video, &self.ladder);
        let standing = self.refresh(&mut work).await?;
        let mut counts = [0, 0];
        for (codec, outputs) in work.outputs.iter().enumerate().filter(|(_, outputs)| !outputs.is_empty()) {
            let Progress { ladder, order, .. } = &standing.progress[codec];
            counts[0] += u64::from(ladder.made.min(segments)) * outputs.len() as u64;
            counts[1] += u64::from(segments) * outputs.len() as u64;
            if !start || ladder.made >= segments {
                continue;
            }
            let ordered = order.as_ref().map_or(ladder.made, |order| order.until);
            if ordered < segments {
                let cpu_seconds = work.forecast(&self.forecaster, codec, ordered..segments).await.iter().sum();
                self.order(&work, codec, segments, cpu_seconds, f64::INFINITY).await?;
            }
            self.start(&work, codec, segments.max(ordered)).await?;
        }
        Ok(counts)
    }

    /// Brings the video's standing up to date with the cache, and credits the recent views with what they saved.
    pub(super) async fn refresh(&self, work: &mut Work<'_>) -> Result<Standing> {
        let video = work.source.video();
        let edition = work.edition();
        let mut before = self.standings.get(video).await?;
        before.turn_to(&edition);
        let mut ladders = before.ladders();
        let mut saving_per_view = 0.0;
        if before.has_work() {
            work.list_stored(&*self.jobs.blobs).await?;
            for (codec, ladder) in ladders.iter_mut().enumerate() {
                self.measure(work, codec, ladder).await?;
            }
            saving_per_view = self.outlook(work, &before).await.saving_per_view(&before.ladders());
        }
        let record = |standing: &mut Standing| {
            standing.turn_to(&edition);
            standing.saved_bytes += saving_per_view * std::mem::take(&mut standing.uncredited_views);
            for ((progress, ladder), seen) in standing.progress.iter_mut().zip(&ladders).zip(&before.progress) {
                // Another front may have recorded a later state meanwhile.
                if progress.ladder == seen.ladder {
                    standing.needs_review |= progress.advance_to(ladder.clone());
                }
            }
        };
        Ok(self.standings.update(video, record).await?.0)
    }

    pub(super) async fn outlook<'a>(&self, work: &'a Work<'a>, standing: &'a Standing) -> Outlook<'a> {
        let keeps_up = [work.keeps_up(&self.forecaster, 0).await, work.keeps_up(&self.forecaster, 1).await];
        Outlook::new(work, &standing.audience, &*self.forecaster.habits.get().await, keeps_up)
    }

    async fn measure(&self, work: &Work<'_>, codec: usize, ladder: &mut BestLadder) -> Result<()> {
        let outputs = &work.outputs[codec];
        if outputs.is_empty() {
            return Ok(());
        }
        let stored = work.first_missing(codec);
        let new = ladder.measured..stored.min(ladder.measured + MEASURED_AT_ONCE);
        let keys: Vec<String> =
            new.flat_map(|segment| outputs.iter().map(move |output| work.blob_key(output, segment))).collect();
        let heads: Vec<_> = keys.iter().map(|key| self.jobs.blobs.head(key)).collect();
        let found: Vec<_> = stream::iter(heads).buffered(READS_AT_ONCE).try_collect().await?;
        let sizes: Vec<u64> = found.into_iter().map_while(|blob| Some(blob?.size)).collect();
        for of_one_segment in sizes.chunks_exact(outputs.len()) {
            ladder.measure(&work.description.long_cuts, of_one_segment);
        }
        ladder.made = stored.min(ladder.measured);
        Ok(())
    }

    /// Returns false if the month's `budget` does not allow for it.
    pub(super) async fn order(
        &self,
        work: &Work<'_>,
        codec: usize,
        until: u32,
        cpu_seconds: f64,
        budget: f64,
    ) -> Result<bool> {
        let batches = &self.jobs.batches;
        if !ledger::charge(&*batches.records, batches.now(), self.settings.cost_of_cpu(cpu_seconds), budget).await? {
            return Ok(false);
        }
        let edition = work.edition();
        let place = |standing: &mut Standing| {
            standing.turn_to(&edition);
            let progress = &mut standing.progress[codec];
            if progress.order.as_ref().is_none_or(|order| order.until < until) {
                let order = Order { until, placed: batches.now(), furthest: progress.ladder.made, fruitless_starts: 0 };
                progress.order = Some(order);
                progress.pause = None;
                progress.segments = work.segment_count();
                standing.spent_cpu_seconds += cpu_seconds;
            }
        };
        self.standings.update(work.source.video(), place).await?;
        self.has_news.store(true, Relaxed);
        Ok(true)
    }

    /// Starts a job on the first missing segment, or joins the one that is running. Each job lists the next.
    pub(super) async fn start(&self, work: &Work<'_>, codec: usize, until: u32) -> Result<(), WaitError> {
        let first = work.first_missing(codec);
        let Some(read_ahead) = until.checked_sub(first + 1) else { return Ok(()) };
        let outputs = &work.outputs[codec];
        let tasks: Vec<Task> = outputs.iter().map(|&output| Task { output, due: None, read_ahead }).collect();
        let statuses = match self.jobs.ask(&JobInput::of(work.source, &outputs[0], first), &tasks, &MergeAll).await {
            // The order stays, so a later round of tending starts it.
            Err(WaitError::Busy(_)) => return Ok(()),
            asked => asked?,
        };
        let verdict = statuses.iter().find_map(|status| match status {
            TaskStatus::Failed(failure) if failure.kind != FailureKind::Internal => Some(failure.clone()),
            _ => None,
        });
        if verdict.is_none() && !statuses.contains(&TaskStatus::Added) {
            return Ok(());
        }
        let resume_at = self.jobs.batches.now() + PAUSE_AFTER_FAILURE;
        let note_start = |standing: &mut Standing| {
            let progress = &mut standing.progress[codec];
            let Some(order) = &mut progress.order else { return };
            order.fruitless_starts += 1;
            let reason = match &verdict {
                Some(failure) if failure.kind == FailureKind::Unplayable => failure.reason.clone(),
                _ if order.fruitless_starts > MAX_FRUITLESS_STARTS => {
                    "its jobs keep failing, or the cache drops what they make".into()
                }
                _ => return,
            };
            progress.order = None;
            progress.pause = Some(Pause { until: resume_at, reason });
        };
        self.standings.update(work.source.video(), note_start).await?;
        verdict.map_or(Ok(()), |failure| Err(WaitError::Failed(failure)))
    }
}

impl Progress {
    /// Returns whether that has completed the order.
    fn advance_to(&mut self, ladder: BestLadder) -> bool {
        let made = ladder.made;
        self.ladder = ladder;
        if let Some(order) = self.order.as_mut().filter(|order| made > order.furthest) {
            order.furthest = made;
            order.fruitless_starts = 0;
        }
        self.order.take_if(|order| made >= order.until).is_some()
    }
}
