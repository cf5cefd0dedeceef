//! The worker's side of the protocol. The media work itself is a [`Maker`]'s.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use braidcast_media::Output;
use braidcast_storage::{Blobs, EventLog, StoreError};
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::planner::HandOn;
use crate::{
    Batch, Board, Data, Effort, Failure, Forecast, JobEvent, Round, Signature, Ticket, Want, WorkerId, WorkerMessage,
};

/// A count that rises while work advances. The lease is renewed only so long as it does.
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

pub type Made = (Output, Result<Bytes, Failure>);

#[async_trait]
pub trait Maker: Send + Sync {
    /// Does what can be done before it is known which outputs are wanted.
    async fn fetch(&self, data: &Data) -> Result<(), Failure>;

    /// Sends each output as soon as it is ready. A later call for the same data should not decode it again.
    async fn make(&self, data: &Data, wants: &[Want], made: mpsc::UnboundedSender<Made>) -> Result<Effort, Failure>;

    fn progress(&self) -> &Progress;
}

pub struct Worker {
    pub board: Board,
    pub blobs: Arc<dyn Blobs>,
    pub maker: Arc<dyn Maker>,
    pub tell: Box<dyn Fn(WorkerMessage) + Send + Sync>,
}

/// Native code is stuck, and only ending the process will stop it.
#[derive(Debug, thiserror::Error)]
#[error("the job made no progress")]
pub struct Stalled;

/// One job in one worker's hands.
struct Run<'a> {
    worker: &'a Worker,
    ticket: &'a Ticket,
    id: WorkerId,
    /// Stored, but not yet struck off the batch.
    done: Vec<Output>,
    made_before: bool,
    forecast: Option<Forecast>,
    successors: Vec<Ticket>,
}

impl Worker {
    /// Runs the job, unless another worker has it. Returns the jobs that its read-ahead opened on the next segment,
    /// which are cheapest to run here, where the decoder already stands at their first frame.
    pub async fn run(&self, ticket: &Ticket) -> Result<Vec<Ticket>, Stalled> {
        let id = WorkerId(fastrand::u64(..));
        match self.claim(ticket, id).await {
            Ok(true) => {}
            Ok(false) => return Ok(Vec::new()),
            Err(error) => {
                tracing::warn!(%error, "could not claim a job");
                return Ok(Vec::new());
            }
        }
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
            result = run.rounds() => (result.err(), false),
            () = self.renew_while_advancing(ticket, id) => (Some(Failure::worker_died()), true),
        };
        if let Some(failure) = failure {
            tracing::warn!(video = ticket.data.source.key, part = ?ticket.data.part, %failure, "a job failed");
            // If this write fails too, the lease says the same a moment later.
            let abandon = self
                .board
                .update(&ticket.data, |batch, now| batch.abandon(ticket.job, Some(id), &run.done, &failure, now));
            abandon.await.ok();
            (self.tell)(WorkerMessage::News(ticket.data.signature()));
        }
        if stalled { Err(Stalled) } else { Ok(run.successors) }
    }

    /// Runs the job and then its successors, for as long as `has_time` says.
    pub async fn run_on(&self, ticket: Ticket, has_time: impl Fn() -> bool) -> Result<(), Stalled> {
        let mut tickets = VecDeque::from(self.run(&ticket).await?);
        while let Some(ticket) = tickets.pop_front().filter(|_| has_time()) {
            tickets.extend(self.run(&ticket).await?);
        }
        Ok(())
    }

    async fn claim(&self, ticket: &Ticket, id: WorkerId) -> Result<bool, StoreError> {
        self.board.update(&ticket.data, |batch, now| batch.claim(ticket.job, id, now + self.board.timing.lease)).await
    }

    async fn renew_while_advancing(&self, ticket: &Ticket, id: WorkerId) {
        let (timing, progress) = (self.board.timing, self.maker.progress());
        let (mut count, mut advanced) = (progress.count(), Instant::now());
        loop {
            sleep(timing.lease / 4).await;
            if progress.count() != count {
                (count, advanced) = (progress.count(), Instant::now());
            } else if advanced.elapsed() >= timing.stall {
                return;
            }
            // A lost lease does not stop the round: its outputs are as good as the next worker's, and sooner.
            self.claim(ticket, id).await.ok();
        }
    }
}

impl Run<'_> {
    async fn rounds(&mut self) -> Result<(), Failure> {
        let (Worker { board, maker, .. }, Ticket { data, job }) = (self.worker, self.ticket);
        maker.fetch(data).await?;
        loop {
            let next_round = |batch: &mut Batch, _| (batch.next_round(*job, self.id, &self.done), batch.forecast(*job));
            let wants;
            (wants, self.forecast) = board.update(data, next_round).await?;
            self.done.clear();
            if wants.is_empty() {
                return Ok(());
            }
            let missing = self.skip_stored(wants).await?;
            if missing.is_empty() {
                self.hand_on().await;
            } else {
                self.round(&missing).await?;
            }
            maker.progress().advance();
        }
    }

    async fn skip_stored(&mut self, wants: Vec<Want>) -> Result<Vec<Want>, Failure> {
        let (blobs, data) = (&self.worker.blobs, &self.ticket.data);
        let found =
            try_join_all(wants.iter().map(|want| async { blobs.head(&data.blob_key(&want.output)).await })).await?;
        let (stored, missing): (Vec<_>, Vec<_>) = wants.into_iter().zip(found).partition(|(_, found)| found.is_some());
        self.done.extend(stored.iter().map(|(want, _)| want.output));
        Ok(missing.into_iter().map(|(want, _)| want).collect())
    }

    async fn round(&mut self, wants: &[Want]) -> Result<(), Failure> {
        let (Worker { blobs, maker, tell, .. }, data) = (self.worker, &self.ticket.data);
        let began = Instant::now();
        let (sender, mut made) = mpsc::unbounded_channel::<Made>();
        let (mut outputs, mut stored_bytes, mut first_failure) = (Vec::new(), 0, None);
        let merged = wants.len() > 1 || self.made_before;
        self.made_before = true;
        let store = async {
            let mut handed_on = false;
            while let Some((output, result)) = made.recv().await {
                let store = async {
                    let bytes = result?;
                    // Before the viewer is answered, so that its next request finds a job to join.
                    if !std::mem::replace(&mut handed_on, true) {
                        self.hand_on().await;
                    }
                    let size = bytes.len() as u64;
                    blobs.create(&data.blob_key(&output), bytes).await?;
                    Ok(size)
                };
                match store.await {
                    Ok(size) => {
                        stored_bytes += size;
                        outputs.push(output);
                        self.done.push(output);
                        tell(WorkerMessage::News(data.signature()));
                    }
                    Err(failure) => _ = first_failure.get_or_insert(failure),
                }
            }
        };
        let (effort, ()) = tokio::join!(maker.make(data, wants, sender), store);
        let complete = outputs.len() == wants.len();
        let spent = effort.as_ref().copied().unwrap_or_default();
        let round = Round { data: data.clone(), outputs, merged, stored_bytes, effort: spent };
        self.log(&round, began.elapsed().as_secs_f64()).await;
        tell(WorkerMessage::Round(round));
        effort?;
        if complete { Ok(()) } else { Err(first_failure.unwrap_or_else(Failure::worker_died)) }
    }

    async fn log(&self, round: &Round, seconds: f64) {
        let (board, Effort { cpu_seconds, decoded_frames, footage: Some(footage), .. }) =
            (&self.worker.board, round.effort)
        else {
            return;
        };
        let (video, outputs, forecast) =
            (Signature::of(&round.data.source.key).short(), round.outputs.clone(), self.forecast.clone());
        let event = JobEvent { video, footage, outputs, forecast, cpu_seconds, seconds, decoded_frames };
        if let Err(error) = EventLog(board.records.clone()).append(board.now(), event).await {
            tracing::warn!(%error, "could not log a job");
        }
    }

    /// Lists the read-ahead in the next segment's batch. It is only speculation, so a failure here fails nothing.
    async fn hand_on(&mut self) {
        let (board, Ticket { data, job }) = (&self.worker.board, self.ticket);
        let Some(next) = data.next() else { return };
        let wants = board.update(data, |batch, _| batch.read_ahead(*job)).await.unwrap_or_default();
        if !wants.is_empty()
            && let Ok(asked) = board.ask(&next, &wants, &HandOn(self.forecast.clone())).await
        {
            self.successors.extend(asked.to_launch.into_iter().map(|job| Ticket { data: next.clone(), job }));
        }
    }
}
