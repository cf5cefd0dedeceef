//! The stored outcome of each retraining run.

use std::time::Duration;

use braidcast_storage::{RecordKey, Records, Result, Versioned, WallTime};
use braidcast_telemetry::metrics::Metric;
use serde::{Deserialize, Serialize};

use crate::ModelName;

const RETENTION: Duration = Duration::from_secs(90 * 86_400);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Promoted,
    Refused,
    Skipped,
    /// A SageMaker job was started. Its result will be recorded as another run.
    Submitted,
    Failed,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Promoted => "promoted",
            Self::Refused => "refused",
            Self::Skipped => "skipped",
            Self::Submitted => "submitted",
            Self::Failed => "failed",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub at: WallTime,
    pub outcome: Outcome,
    pub reason: String,
    /// The version that was promoted.
    pub version: Option<String>,
}

impl Versioned for Run {
    const FORMAT: u32 = 1;
}

fn partition(model: ModelName) -> String {
    format!("runs/{}", model.schema().name)
}

impl Run {
    pub(super) fn new(outcome: Outcome, reason: impl std::fmt::Display) -> Self {
        Self { at: WallTime::now(), outcome, reason: format!("{reason:#}"), version: None }
    }

    pub(super) async fn record(self, records: &dyn Records, model: ModelName) -> Result<Self> {
        tracing::info!(model = model.schema().name, outcome = self.outcome.name(), reason = self.reason, "retraining");
        Metric::Retrainings.record(self.outcome.name(), 1.0);
        let key = RecordKey {
            partition: partition(model),
            // The time counts down, so that the latest run sorts first.
            name: format!("{:019}-{:08x}", i64::MAX - self.at.0, fastrand::u32(..)),
        };
        records.put(&key, self.encode(), Some(self.at + RETENTION)).await?;
        Ok(self)
    }
}

/// Returns a model's runs, latest first.
pub async fn runs(records: &dyn Records, model: ModelName, limit: usize) -> Result<Vec<Run>> {
    let found = records.query_up_to(&partition(model), limit).await?;
    Ok(Run::decode_readable(&found))
}
