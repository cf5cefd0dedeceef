//! Orders work on a ladder, starts its jobs, and records how far they have got.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use braidcast_jobs::{Failure, FailureKind, JobInput, MergeAll, Task, TaskStatus, WaitError};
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
/// Jobs go on by themselves for only this many segments, so that they soon stop if their order is gone.
const MAX_SEGMENTS_AHEAD: u32 = 24;
/// An order is given up after this many jobs in a row have made nothing, because each costs money.
const MAX_FRUITLESS_STARTS: u32 = 8;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(7 * 86_400);

/// How many segments of best renditions exist, over all qualities and codecs, and how many were asked for.
#[derive(Default)]
pub struct Tally {
    pub done: u64,
    pub total: u64,
}

/// Who wants the work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Orderer {
    /// The budget does not hold them back, and they are told of every gap.
    Operator,
    Plan,
}

impl Best {
    /// Orders the first `segments` long segments in both codecs, whatever they cost. Without `start` it only looks.
    pub(crate) async fn prepare(&self, video: &Video, segments: u32, start: bool) -> Result<Tally, WaitError> {
        let mut work = Work::on(video, &self.ladder);
        let standing = self.refresh(&mut work, Orderer::Operator).await?;
        let mut tally = Tally::default();
        for (codec, outputs) in work.outputs.iter().enumerate().filter(|(_, outputs)| !outputs.is_empty()) {
            let Progress { ladder, order, .. } = &standing.progress[codec];
            tally.done += u64::from(ladder.made.min(segments)) * outputs.len() as u64;
            tally.total += u64::from(segments) * outputs.len() as u64;
            if !start || ladder.made >= segments {
                continue;
            }
            let ordered = order.as_ref().map_or(ladder.made, |order| order.until);
            if ordered < segments {
                let cpu_seconds = work.forecast(&self.forecaster, codec, ordered..segments).await.iter().sum();
                self.order(&work, codec, segments, cpu_seconds, Orderer::Operator).await?;
            }
            self.start(&work, codec, ladder.made..segments.max(ordered)).await?;
        }
        Ok(tally)
    }

    /// Brings the video's standing up to date with the cache, and credits the recent views with what they saved.
    pub(super) async fn refresh(&self, work: &mut Work<'_>, orderer: Orderer) -> Result<Standing> {
        let video = work.source.video();
        let edition = work.edition();
        let mut before = self.standings.get(video).await?;
        before.turn_to(&edition);
        work.list_stored(&*self.jobs.blobs).await?;
        let mut ladders = before.ladders();
        for (codec, (ladder, progress)) in ladders.iter_mut().zip(&before.progress).enumerate() {
            let from = if orderer == Orderer::Operator { 0 } else { progress.lost.unwrap_or(ladder.made) };
            self.measure(work, codec, ladder, from).await?;
        }
        let saving_per_view =
            if before.has_work() { self.outlook(work, &before).await.saving_per_view(&before.ladders()) } else { 0.0 };
        let record = |standing: &mut Standing| {
            standing.turn_to(&edition);
            standing.saved_bytes += saving_per_view * std::mem::take(&mut standing.uncredited_views);
            for ((progress, ladder), seen) in standing.progress.iter_mut().zip(&ladders).zip(&before.progress) {
                // Another front may have recorded a later state meanwhile.
                if (&progress.ladder, progress.lost) == (&seen.ladder, seen.lost) {
                    standing.needs_review |= progress.advance_to(ladder.clone(), work.segment_count());
                }
            }
        };
        Ok(self.standings.update(video, record).await?.0)
    }

    pub(super) async fn outlook<'a>(&self, work: &'a Work<'a>, standing: &'a Standing) -> Outlook<'a> {
        let keeps_up = [work.keeps_up(&self.forecaster, 0).await, work.keeps_up(&self.forecaster, 1).await];
        Outlook::new(work, &standing.audience, &*self.forecaster.habits.get().await, keeps_up)
    }

    /// The segments before `from` are taken to exist.
    async fn measure(&self, work: &Work<'_>, codec: usize, ladder: &mut BestLadder, from: u32) -> Result<()> {
        let outputs = &work.outputs[codec];
        if outputs.is_empty() {
            return Ok(());
        }
        let stored = work.first_missing(codec, from);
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

    /// It does nothing if the plan is the `orderer`, and the month's budget does not allow for the work.
    pub(super) async fn order(
        &self,
        work: &Work<'_>,
        codec: usize,
        until: u32,
        cpu_seconds: f64,
        orderer: Orderer,
    ) -> Result<()> {
        let batches = &self.jobs.batches;
        let now = batches.now();
        let cost = self.settings.cost_of_cpu(cpu_seconds);
        let budget = if orderer == Orderer::Plan { self.settings.best_budget } else { f64::INFINITY };
        if !ledger::charge(&*batches.records, now, cost, budget).await? {
            return Ok(());
        }
        let edition = work.edition();
        let place = |standing: &mut Standing| {
            standing.turn_to(&edition);
            let progress = &mut standing.progress[codec];
            let is_new = progress.order.as_ref().is_none_or(|order| order.until < until);
            if is_new {
                progress.order =
                    Some(Order { until, placed: now, furthest: progress.ladder.made, fruitless_starts: 0 });
                progress.pause = None;
                progress.segments = work.segment_count();
                progress.ladder.is_planned = orderer == Orderer::Plan;
                standing.spent_cpu_seconds += cpu_seconds;
            }
            is_new
        };
        let (_, is_new) = self.standings.update(work.source.video(), place).await?;
        if !is_new {
            // Another request has just ordered the same, and paid for it.
            ledger::charge(&*batches.records, now, -cost, f64::INFINITY).await?;
        }
        self.has_news.store(true, Relaxed);
        Ok(())
    }

    /// Starts a job on the first of the `segments` that is missing, or joins the one that is running. Each job lists
    /// the next. Fails if the order has to be given up.
    pub(super) async fn start(&self, work: &Work<'_>, codec: usize, segments: Range<u32>) -> Result<(), WaitError> {
        let first = work.first_missing(codec, segments.start);
        let Some(further) = segments.end.checked_sub(first + 1) else { return Ok(()) };
        let read_ahead = further.min(MAX_SEGMENTS_AHEAD);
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
            let order = progress.order.as_mut()?;
            order.fruitless_starts += 1;
            let failure = match &verdict {
                Some(failure) if failure.kind == FailureKind::Unplayable => failure.clone(),
                _ if order.fruitless_starts > MAX_FRUITLESS_STARTS => {
                    Failure::internal("its best jobs keep failing, or the cache drops what they make")
                }
                _ => return None,
            };
            progress.order = None;
            progress.pause = Some(Pause { until: resume_at, reason: failure.reason.clone() });
            Some(failure)
        };
        let (_, given_up) = self.standings.update(work.source.video(), note_start).await?;
        given_up.or(verdict).map_or(Ok(()), |failure| Err(WaitError::Failed(failure)))
    }
}

impl Progress {
    /// Returns whether that has completed the order.
    fn advance_to(&mut self, ladder: BestLadder, segments: u32) -> bool {
        let made = ladder.made;
        if made > 0 {
            self.segments = segments;
        }
        self.ladder = ladder;
        self.lost = None;
        if let Some(order) = self.order.as_mut().filter(|order| made > order.furthest) {
            order.furthest = made;
            order.fruitless_starts = 0;
        }
        self.order.take_if(|order| made >= order.until).is_some()
    }
}
