//! Simulates workers on Lambda. Any number can run, each on its own cores. A decoder is reused only within one
//! invocation, as that follows its read-ahead.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use braidcast_jobs::{
    BatchStore, Cost, Failure, JobInput, Launcher, MadeOutput, NotLaunched, OutputMaker, Progress, Signature, Task,
    Ticket, Worker,
};
use braidcast_media::{Footage, Output};
use braidcast_storage::Memory;
use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use super::audience::Video;
use crate::merge::simulation::BUSY_CORES;

const INVOCATION_DELAY: Duration = Duration::from_millis(80);
/// The CPU time to open the source and a decoder.
const START_CPU_SECONDS: f64 = 0.03;

#[derive(Clone)]
pub struct Fleet {
    batches: BatchStore,
    stores: Arc<Memory>,
    videos: Arc<[Video]>,
    /// Each output's blob key, and its share of its job's CPU seconds.
    spent: Arc<Mutex<Vec<(String, f64)>>>,
}

struct Instance {
    fleet: Fleet,
    progress: Progress,
    decoded: Mutex<Option<JobInput>>,
}

impl Fleet {
    pub fn new(batches: BatchStore, stores: Arc<Memory>, videos: Arc<[Video]>) -> Self {
        Self { batches, stores, videos, spent: Arc::default() }
    }

    pub fn spent(&self) -> Vec<(String, f64)> {
        self.spent.lock().expect("one thread uses it").clone()
    }
}

#[async_trait]
impl Launcher for Fleet {
    async fn launch(&self, ticket: &Ticket) -> Result<(), NotLaunched> {
        let maker =
            Arc::new(Instance { fleet: self.clone(), progress: Progress::default(), decoded: Mutex::default() });
        let worker = Worker { batches: self.batches.clone(), blobs: self.stores.clone(), maker, tell: Box::new(drop) };
        let ticket = ticket.clone();
        tokio::spawn(async move {
            sleep(INVOCATION_DELAY).await;
            worker.run_on(ticket, |_| true).await
        });
        Ok(())
    }
}

#[async_trait]
impl OutputMaker for Instance {
    async fn fetch(&self, _: &JobInput) -> Result<(), Failure> {
        Ok(())
    }

    async fn make(&self, input: &JobInput, tasks: &[Task], made: UnboundedSender<MadeOutput>) -> Result<Cost, Failure> {
        let video =
            self.fleet.videos.iter().find(|video| video.source == input.source).expect("jobs come from the audience");
        let footage = input
            .part
            .segment()
            .and_then(|segment| video.description.footage(input.source.size(), segment))
            .expect("they are on pictures");
        let before = self.decoded.lock().expect("one thread uses it").replace(input.clone());
        let kept = before.as_ref() == Some(input);
        let follows_on = before.as_ref().and_then(JobInput::next).as_ref() == Some(input);
        let footage = Footage { catch_up: if follows_on { 0 } else { footage.catch_up }, ..footage };

        // The seed depends only on the work, so every policy sees the same noise.
        let cost = |output: Output| {
            let seed = u64::from_str_radix(&Signature::of(&(input, output)).short()[..16], 16).expect("it is hex");
            video.content.cost(&footage, &[output], &mut fastrand::Rng::with_seed(seed))
        };
        let start = if before.is_none() { START_CPU_SECONDS } else { 0.0 };
        let shared = start + if kept { 0.0 } else { cost(tasks[0].output).decode.into() };
        let shares: Vec<f64> =
            tasks.iter().map(|task| f64::from(cost(task.output).encode) + shared / tasks.len() as f64).collect();
        // A round's encoders are fed together, so they end together.
        let steps = (shares.iter().sum::<f64>() / BUSY_CORES / 0.05).ceil() as u32;
        for _ in 0..steps {
            sleep(Duration::from_millis(50)).await;
            self.progress.advance();
        }
        for (task, share) in tasks.iter().zip(shares) {
            self.fleet.spent.lock().expect("one thread uses it").push((input.blob_key(&task.output), share));
            made.send((task.output, Ok(Bytes::new()))).ok();
        }
        Ok(Cost::default())
    }

    fn progress(&self) -> &Progress {
        &self.progress
    }
}
