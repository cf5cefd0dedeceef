use std::sync::Arc;

use braidcast_storage::{RecordKey, Records, Result, Seen, StoreError, WallTime, Write, update_from};
use braidcast_telemetry::metrics::Metric;
use quick_cache::sync::Cache;

use crate::batch::{Listed, ListingContext};
use crate::limits::VERDICT_MEMORY;
use crate::{Batch, JobId, JobInput, Part, Planner, Signature, Task, Timing};

const REMEMBERED_BATCHES: usize = 256;

pub type Clock = Arc<dyn Fn() -> WallTime + Send + Sync>;

/// The batches in the record store.
#[derive(Clone)]
pub struct BatchStore {
    pub records: Arc<dyn Records>,
    pub timing: Timing,
    clock: Clock,
    /// A batch seldom changes between two steps of one job, so its next write starts from this and saves a read.
    last_seen: Arc<Cache<Signature, Seen>>,
}

impl BatchStore {
    pub fn new(records: Arc<dyn Records>, timing: Timing) -> Self {
        Self::with_clock(records, timing, Arc::new(WallTime::now))
    }

    pub fn with_clock(records: Arc<dyn Records>, timing: Timing, clock: Clock) -> Self {
        Self { records, timing, clock, last_seen: Arc::new(Cache::new(REMEMBERED_BATCHES)) }
    }

    /// Makes the next write guess that nobody has listed a task on `input` yet.
    pub(crate) fn expect_empty(&self, input: &JobInput) {
        self.last_seen.insert(input.signature(), None);
    }

    pub fn now(&self) -> WallTime {
        (self.clock)()
    }

    pub async fn get(&self, input: &JobInput) -> Result<Batch> {
        self.update(input, |batch, _| batch.clone()).await
    }

    /// Applies `change` by compare-and-swap. If the batch stays the same, nothing is written.
    pub(crate) async fn update<T>(
        &self,
        input: &JobInput,
        mut change: impl FnMut(&mut Batch, WallTime) -> T,
    ) -> Result<T> {
        let signature = input.signature();
        let key = RecordKey::new(format!("batch/{signature}"), "batch");
        let decide = |stored: Option<&[u8]>| {
            // A batch only tracks work in progress, so an unreadable one is treated as empty.
            let before: Batch = stored.and_then(|bytes| postcard::from_bytes(bytes).ok()).unwrap_or_default();
            let mut batch = before.clone();
            let now = self.now();
            let outcome = change(&mut batch, now);
            let write = if batch == before {
                Write::Nothing
            } else if batch.is_empty() {
                Write::Delete
            } else {
                let value = postcard::to_stdvec(&batch).expect("plain data serializes");
                Write::Put { value, expires: Some(now + 2 * VERDICT_MEMORY) }
            };
            Ok((write, outcome))
        };
        let guess = self.last_seen.remove(&signature).map(|(_, seen)| seen);
        let (outcome, seen) = update_from::<_, _, StoreError>(&*self.records, &key, guess, decide).await?;
        if seen.is_some() {
            self.last_seen.insert(signature, seen);
        }
        Ok(outcome)
    }

    /// Lists the tasks. The caller must launch the new jobs, because nobody else will before their start deadline.
    pub(crate) async fn ask(&self, input: &JobInput, tasks: &[Task], planner: &dyn Planner) -> Result<Listed> {
        let listed = self.update(input, |batch, now| {
            batch.ask(
                tasks,
                &mut ListingContext {
                    input,
                    timing: &self.timing,
                    planner,
                    now,
                    new_job: &mut || JobId(fastrand::u32(..)),
                },
            )
        });
        let listed = listed.await?;
        // Best jobs wait their turn for minutes, and Lambda's time limit leaves one unstarted by design.
        let is_usual = |cause: &str| cause == "late" && matches!(input.part, Part::Best(..));
        for &cause in listed.recoveries.iter().filter(|cause| !is_usual(cause)) {
            tracing::warn!(video = input.source.video(), part = ?input.part, cause, "recovered a job");
            Metric::Recoveries.record(cause, 1.0);
        }
        Ok(listed)
    }
}
