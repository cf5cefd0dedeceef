use std::sync::Arc;

use braidcast_storage::{RecordKey, Records, Result, WallTime, Write, update};
use braidcast_telemetry::metrics::Metric;

use crate::batch::{Asked, Asker};
use crate::limits::VERDICT_MEMORY;
use crate::{Batch, Data, JobId, Planner, Timing, Want};

pub type Clock = Arc<dyn Fn() -> WallTime + Send + Sync>;

/// The batches in the record store.
#[derive(Clone)]
pub struct Board {
    pub records: Arc<dyn Records>,
    pub timing: Timing,
    pub clock: Clock,
}

impl Board {
    pub fn new(records: Arc<dyn Records>, timing: Timing) -> Self {
        Self { records, timing, clock: Arc::new(WallTime::now) }
    }

    pub fn now(&self) -> WallTime {
        (self.clock)()
    }

    /// Applies `change` by compare-and-swap. A change that changes nothing costs one read.
    pub(crate) async fn update<T>(&self, data: &Data, mut change: impl FnMut(&mut Batch, WallTime) -> T) -> Result<T> {
        let key = RecordKey::new(format!("batch/{}", data.signature()), "batch");
        let decide = |stored: Option<&[u8]>| {
            // A batch only says who is busy. One that cannot be read is as good as none, and is written over.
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

    /// Lists the wants. The caller must launch the new jobs: nobody else will, until their start deadline.
    pub(crate) async fn ask(&self, data: &Data, wants: &[Want], planner: &dyn Planner) -> Result<Asked> {
        let asked = self.update(data, |batch, now| {
            batch.ask(
                wants,
                &mut Asker { data, timing: &self.timing, planner, now, new_job: &mut || JobId(fastrand::u32(..)) },
            )
        });
        let asked = asked.await?;
        for &cause in &asked.recoveries {
            tracing::warn!(video = data.source.key, part = ?data.part, cause, "recovered a job");
            Metric::Recoveries.record(cause, 1.0);
        }
        Ok(asked)
    }
}
