//! The worker's side of the protocol. An [`OutputMaker`] does the media work.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use braidcast_media::Output;
use braidcast_storage::{Blobs, EventLog};
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::planner::HandOn;
use crate::{
    Batch, BatchStore, Cost, Failure, Forecast, JobEvent, JobId, JobInput, Round, Signature, Task, Ticket, WorkerId,
    WorkerMessage,
};

/// A counter that rises while work advances. The worker renews its lease only while the counter keeps rising.
#[derive(Clone, Default)]
pub struct Progress(Arc<AtomicU64>);

impl Progress {
    pub fn advance(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

pub type MadeOutput = (Output, Result<Bytes, Failure>);

#[async_trait]
pub trait OutputMaker: Send + Sync {
    /// Does the work that does not depend on which outputs are requested.
    async fn fetch(&self, input: &JobInput) -> Result<(), Failure>;

    /// Whether [`Self::fetch`] would have nothing to do.
    fn has_fetched(&self, _input: &JobInput) -> bool {
        false
    }

    /// Sends each output as soon as it is ready. A later call for the same input should not decode it again.
    async fn make(
        &self,
        input: &JobInput,
        tasks: &[Task],
        made: mpsc::UnboundedSender<MadeOutput>,
    ) -> Result<Cost, Failure>;

    fn progress(&self) -> &Progress;
}

pub struct Worker {
    pub batches: BatchStore,
    pub blobs: Arc<dyn Blobs>,
    pub maker: Arc<dyn OutputMaker>,
    pub tell: Box<dyn Fn(WorkerMessage) + Send + Sync>,
}

/// Native code is stuck, and only ending the process will stop it.
#[derive(Debug, thiserror::Error)]
#[error("the job made no progress")]
pub struct Stalled;

/// The state of one job while a worker runs it.
struct Run<'a> {
    worker: &'a Worker,
    ticket: &'a Ticket,
    id: WorkerId,
    /// Outputs that are stored, but still listed in the batch.
    done: Vec<Output>,
    made_before: bool,
    forecast: Option<Forecast>,
    successors: Vec<Ticket>,
}

impl Worker {
    /// Runs the job, unless another worker has it. Returns any read-ahead jobs that were added for the next segment.
    /// They are cheapest to run on this worker, whose decoder is already at their first frame.
    pub async fn run(&self, ticket: &Ticket) -> Result<Vec<Ticket>, Stalled> {
        let id = WorkerId(fastrand::u64(..));
        // Tasks may join while the input is fetched. If there is no such pause, one write does for two.
        let is_ready = self.maker.has_fetched(&ticket.input);
        let claim = self.batches.update(&ticket.input, |batch, now| {
            let is_claimed = batch.claim(ticket.job, id, now + self.batches.timing.lease);
            is_claimed.then(|| is_ready.then(|| next_round(batch, ticket.job, id, &[])))
        });
        let first_round = match claim.await {
            Ok(Some(first_round)) => first_round,
            Ok(None) => return Ok(Vec::new()),
            Err(error) => {
                tracing::warn!(%error, "could not claim a job");
                return Ok(Vec::new());
            }
        };
        let mut run = Run {
            worker: self,
            ticket,
            id,
            done: Vec::new(),
            made_before: false,
            forecast: None,
            successors: Vec::new(),
        };
        let (failure, stalled) = tokio::select! {
            biased;
            result = run.rounds(first_round) => (result.err(), false),
            () = self.renew_while_advancing(ticket, id) => (Some(Failure::worker_died()), true),
        };
        if let Some(failure) = failure {
            tracing::warn!(video = ticket.input.source.video(), part = ?ticket.input.part, %failure, "a job failed");
            // If this write fails too, waiters learn of the failure when the lease expires.
            let abandon = self
                .batches
                .update(&ticket.input, |batch, now| batch.abandon(ticket.job, Some(id), &run.done, &failure, now));
            abandon.await.ok();
            (self.tell)(WorkerMessage::News(ticket.input.signature()));
        }
        if stalled { Err(Stalled) } else { Ok(run.successors) }
    }

    /// Runs the job, and then its successors while `has_time` returns true. That is told how long the longest job took.
    pub async fn run_on(&self, ticket: Ticket, has_time: impl Fn(Duration) -> bool) -> Result<(), Stalled> {
        let mut tickets = VecDeque::from([ticket]);
        let mut longest = Duration::ZERO;
        while let Some(ticket) = tickets.pop_front() {
            let began = Instant::now();
            tickets.extend(self.run(&ticket).await?);
            longest = longest.max(began.elapsed());
            if !has_time(longest) {
                break;
            }
        }
        Ok(())
    }

    async fn renew_while_advancing(&self, ticket: &Ticket, id: WorkerId) {
        let timing = self.batches.timing;
        let progress = self.maker.progress();
        let mut count = progress.count();
        let mut advanced = Instant::now();
        loop {
            sleep(timing.lease / 4).await;
            if progress.count() != count {
                count = progress.count();
                advanced = Instant::now();
            } else if advanced.elapsed() >= timing.stall {
                return;
            }
            // If the renewal fails, the round goes on, because this worker will finish sooner than a replacement could.
            self.batches.update(&ticket.input, |batch, now| batch.claim(ticket.job, id, now + timing.lease)).await.ok();
        }
    }
}

type NextRound = (Vec<Task>, Option<Forecast>);

fn next_round(batch: &mut Batch, job: JobId, worker: WorkerId, done: &[Output]) -> NextRound {
    (batch.next_round(job, worker, done), batch.forecast(job))
}

impl Run<'_> {
    async fn rounds(&mut self, mut first_round: Option<NextRound>) -> Result<(), Failure> {
        let Worker { batches, maker, .. } = self.worker;
        let Ticket { input, job } = self.ticket;
        maker.fetch(input).await?;
        loop {
            let tasks;
            (tasks, self.forecast) = match first_round.take() {
                Some(round) => round,
                None => batches.update(input, |batch, _| next_round(batch, *job, self.id, &self.done)).await?,
            };
            self.done.clear();
            if tasks.is_empty() {
                return Ok(());
            }
            let missing = self.skip_stored(tasks).await?;
            if missing.is_empty() {
                self.hand_on().await;
            } else {
                self.round(&missing).await?;
            }
            maker.progress().advance();
        }
    }

    async fn skip_stored(&mut self, tasks: Vec<Task>) -> Result<Vec<Task>, Failure> {
        let blobs = &self.worker.blobs;
        let input = &self.ticket.input;
        let found =
            try_join_all(tasks.iter().map(|task| async { blobs.head(&input.blob_key(&task.output)).await })).await?;
        let (stored, missing): (Vec<_>, Vec<_>) = tasks.into_iter().zip(found).partition(|(_, found)| found.is_some());
        self.done.extend(stored.iter().map(|(task, _)| task.output));
        Ok(missing.into_iter().map(|(task, _)| task).collect())
    }

    async fn round(&mut self, tasks: &[Task]) -> Result<(), Failure> {
        let Worker { blobs, maker, tell, .. } = self.worker;
        let input = &self.ticket.input;
        let began = Instant::now();
        let (sender, mut made) = mpsc::unbounded_channel::<MadeOutput>();
        let mut outputs = Vec::new();
        let mut stored_bytes = 0;
        let mut first_failure = None;
        let merged = tasks.len() > 1 || self.made_before;
        self.made_before = true;
        let store = async {
            let mut handed_on = false;
            while let Some((output, result)) = made.recv().await {
                let store = async {
                    let bytes = result?;
                    // The read-ahead is listed before the viewer is answered, so their next request finds a job to
                    // join.
                    if !std::mem::replace(&mut handed_on, true) {
                        self.hand_on().await;
                    }
                    let size = bytes.len() as u64;
                    blobs.create(&input.blob_key(&output), bytes).await?;
                    Ok(size)
                };
                match store.await {
                    Ok(size) => {
                        stored_bytes += size;
                        outputs.push(output);
                        self.done.push(output);
                        tell(WorkerMessage::News(input.signature()));
                    }
                    Err(failure) => _ = first_failure.get_or_insert(failure),
                }
            }
        };
        let (cost, ()) = tokio::join!(maker.make(input, tasks, sender), store);
        let complete = outputs.len() == tasks.len();
        let spent = cost.as_ref().copied().unwrap_or_default();
        let round = Round { input: input.clone(), outputs, merged, stored_bytes, cost: spent };
        self.log(&round, began.elapsed().as_secs_f64()).await;
        tell(WorkerMessage::Round(round));
        cost?;
        if complete { Ok(()) } else { Err(first_failure.unwrap_or_else(Failure::worker_died)) }
    }

    async fn log(&self, round: &Round, seconds: f64) {
        let Cost { cpu_seconds, decoded_frames, footage: Some(footage), .. } = round.cost else { return };
        let batches = &self.worker.batches;
        let video = Signature::of(&round.input.source.video()).short();
        let outputs = round.outputs.clone();
        let forecast = self.forecast.clone();
        let event = JobEvent { video, footage, outputs, forecast, cpu_seconds, seconds, decoded_frames };
        if let Err(error) = EventLog(batches.records.clone()).append(batches.now(), event).await {
            tracing::warn!(%error, "could not log a job");
        }
    }

    /// Lists the read-ahead in the next segment's batch. Errors are ignored, because nobody waits for those tasks.
    async fn hand_on(&mut self) {
        let batches = &self.worker.batches;
        let Ticket { input, job } = self.ticket;
        let Some(next) = input.next() else { return };
        let tasks = batches.update(input, |batch, _| batch.read_ahead(*job)).await.unwrap_or_default();
        if tasks.is_empty() {
            return;
        }
        batches.expect_empty(&next);
        if let Ok(listed) = batches.ask(&next, &tasks, &HandOn(self.forecast.clone())).await {
            self.successors.extend(listed.to_launch.into_iter().map(|job| Ticket { input: next.clone(), job }));
        }
    }
}
