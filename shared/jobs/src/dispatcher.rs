//! The front's side of the protocol.

use std::sync::Arc;
use std::time::Duration;

use braidcast_media::Output;
use braidcast_storage::{Blobs, StoreError};
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::sync::broadcast;
use tokio::time::{Instant, timeout, timeout_at};

use crate::{BatchStore, Failure, JobInput, Launcher, NotLaunched, Planner, Signature, Task, TaskStatus, Ticket};

const FIRST_POLL: Duration = Duration::from_millis(60);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, thiserror::Error)]
pub enum WaitError {
    #[error("it is still being made")]
    NotYet,
    #[error(transparent)]
    Failed(Failure),
    #[error(transparent)]
    Busy(#[from] NotLaunched),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Whether a request started the work on its segment, joined that work, or found the segment cached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheStatus {
    Started,
    Joined,
    Cached,
}

impl CacheStatus {
    /// Its label in the metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Joined => "joined",
            Self::Cached => "cached",
        }
    }
}

#[derive(Clone)]
pub struct Dispatcher {
    pub batches: BatchStore,
    pub blobs: Arc<dyn Blobs>,
    pub launcher: Arc<dyn Launcher>,
}

impl Dispatcher {
    /// Returns a task that is due within `time`.
    pub fn awaited(&self, output: Output, time: Duration, read_ahead: u32) -> Task {
        Task { output, due: Some(self.batches.now() + time), read_ahead }
    }

    /// Waits as [`Self::obtain`] does, and returns the output of the first task.
    pub async fn fetch(
        &self,
        input: &JobInput,
        tasks: &[Task],
        planner: &dyn Planner,
        deadline: Instant,
    ) -> Result<(Bytes, CacheStatus), WaitError> {
        // The output may be evicted before we read it. The loop then has it made again.
        while Instant::now() < deadline {
            let added = self.obtain(input, tasks, planner, deadline).await?;
            if let Some(bytes) = self.blobs.get(&input.blob_key(&tasks[0].output)).await? {
                return Ok((bytes, if added { CacheStatus::Started } else { CacheStatus::Joined }));
            }
        }
        Err(WaitError::NotYet)
    }

    /// Waits until every output that is due is in the blob store. Returns whether this caller added any of the tasks.
    ///
    /// A timeout or a dropped future cancels nothing: the job goes on, and the next caller joins it.
    pub async fn obtain(
        &self,
        input: &JobInput,
        tasks: &[Task],
        planner: &dyn Planner,
        deadline: Instant,
    ) -> Result<bool, WaitError> {
        let mut news = self.launcher.news();
        let signature = input.signature();
        let mut missing = tasks.to_vec();
        let mut added = false;
        let mut pause = FIRST_POLL;
        let mut setback = WaitError::NotYet;
        let wait = async {
            loop {
                match self.poll(input, &mut missing, planner, &mut added).await {
                    Ok(()) if missing.is_empty() => return Ok(()),
                    Ok(()) => setback = WaitError::NotYet,
                    Err(WaitError::Store(passing @ (StoreError::Unavailable(_) | StoreError::Full))) => {
                        setback = passing.into()
                    }
                    Err(lasting) => return Err(lasting),
                }
                timeout(pause.mul_f64(0.5 + fastrand::f64()), hear(&mut news, signature)).await.ok();
                pause = pause.mul_f64(1.15).min(SLOWEST_POLL);
            }
        };
        timeout_at(deadline, wait).await.unwrap_or(Err(setback))?;
        Ok(added)
    }

    /// Lists tasks that nobody waits for yet, if there is a worker to spare.
    pub async fn speculate(&self, input: &JobInput, tasks: &[Task], planner: &dyn Planner) -> Result<(), WaitError> {
        if self.launcher.has_room() { self.ask(input, tasks, planner).await.map(drop) } else { Ok(()) }
    }

    /// Lists the tasks and launches the jobs that they need, without waiting for them.
    pub async fn ask(
        &self,
        input: &JobInput,
        tasks: &[Task],
        planner: &dyn Planner,
    ) -> Result<Vec<TaskStatus>, WaitError> {
        let listed = self.batches.ask(input, tasks, planner).await?;
        let ticket = |job| Ticket { input: input.clone(), job };
        listed.to_hurry.into_iter().for_each(|job| self.launcher.hurry(&ticket(job)));
        for ticket in listed.to_launch.into_iter().map(ticket) {
            if let Err(refusal) = self.launcher.launch(&ticket).await {
                self.batches.update(input, |batch, now| batch.expire_start(ticket.job, now)).await?;
                return Err(refusal.into());
            }
        }
        Ok(listed.statuses)
    }

    /// Only a stored blob proves that a task is done, so every poll checks the blobs before the batch.
    async fn poll(
        &self,
        input: &JobInput,
        missing: &mut Vec<Task>,
        planner: &dyn Planner,
        added: &mut bool,
    ) -> Result<(), WaitError> {
        let heads = missing.iter().map(|task| async { self.blobs.head(&input.blob_key(&task.output)).await });
        let mut found = try_join_all(heads).await?.into_iter();
        missing.retain(|_| found.next().flatten().is_none());
        if missing.iter().all(|task| task.due.is_none()) {
            missing.clear();
            return Ok(());
        }
        let statuses = self.ask(input, missing, planner).await?;
        let listed = std::mem::take(missing).into_iter().zip(statuses);
        // A speculative task is listed once, and is not polled again.
        for (task, status) in listed.filter(|(task, _)| task.due.is_some()) {
            missing.push(task);
            match status {
                TaskStatus::Added => *added = true,
                TaskStatus::Joined => {}
                TaskStatus::Failed(failure) => return Err(WaitError::Failed(failure)),
            }
        }
        Ok(())
    }
}

async fn hear(news: &mut Option<broadcast::Receiver<Signature>>, of: Signature) {
    let Some(news) = news else { return std::future::pending().await };
    // A receiver that lags may have missed the signature, so lagging also ends the wait.
    while news.recv().await.is_ok_and(|signature| signature != of) {}
}
