use std::sync::Arc;

use braidcast_storage::{RecordKey, Records, Result, WallTime, Write, update};
use braidcast_telemetry::metrics::Metric;

use crate::batch::{Listed, ListingContext};
use crate::limits::VERDICT_MEMORY;
use crate::{Batch, JobId, JobInput, Planner, Task, Timing};

pub type Clock = Arc<dyn Fn() -> WallTime + Send + Sync>;

/// The batches in the record store.
#[derive(Clone)]
pub struct BatchStore {
    pub records: Arc<dyn Records>,
    pub timing: Timing,
    pub clock: Clock,
}

impl BatchStore {
    pub fn new(records: Arc<dyn Records>, timing: Timing) -> Self {
        Self { records, timing, clock: Arc::new(WallTime::now) }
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
        let key = RecordKey::new(format!("batch/{}", input.signature()), "batch");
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
        update(&*self.records, &key, decide).await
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
        for &cause in &listed.recoveries {
            tracing::warn!(video = input.source.video(), part = ?input.part, cause, "recovered a job");
            Metric::Recoveries.record(cause, 1.0);
        }
        Ok(listed)
    }
}
