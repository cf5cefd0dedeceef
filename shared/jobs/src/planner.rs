use braidcast_media::Output;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use crate::Task;

/// A model's prediction of what a job costs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The model's version.
    pub model: String,
    /// The outputs that the prediction assumes. The actual round may have fewer, or need no catching up.
    pub outputs: Vec<Output>,
    pub catch_up: u32,
    /// The share of CPU time that the job saves, compared with making each output alone.
    pub saving: f32,
    pub cpu_seconds: f32,
}

/// Decides which of one segment's tasks share a job.
pub trait Planner: Send + Sync {
    /// Whether `new` may join a job that has room for it.
    fn merges(&self, job: &[Task], new: &Task, now: WallTime) -> bool;

    /// The forecast is stored with the job, and later logged beside the job's real cost.
    fn forecast(&self, _outputs: &[Output]) -> Option<Forecast> {
        None
    }
}

/// The simple rule: merge everything.
pub struct MergeAll;

impl Planner for MergeAll {
    fn merges(&self, _: &[Task], _: &Task, _: WallTime) -> bool {
        true
    }
}

/// Plans the read-ahead that a worker lists. A worker has no model, so this reuses the previous job's forecast. It
/// never merges into a job that has clips, because those may be slow.
pub(crate) struct HandOn(pub Option<Forecast>);

impl Planner for HandOn {
    fn merges(&self, job: &[Task], _: &Task, _: WallTime) -> bool {
        !job.iter().any(|task| matches!(task.output, Output::Clip(_)))
    }

    fn forecast(&self, outputs: &[Output]) -> Option<Forecast> {
        let same = |before: &Forecast| {
            before.outputs.len() == outputs.len() && outputs.iter().all(|output| before.outputs.contains(output))
        };
        self.0.clone().filter(same)
    }
}
