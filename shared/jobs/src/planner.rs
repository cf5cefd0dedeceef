use braidcast_media::Output;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use crate::Task;

/// What a model expects of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The model's version.
    pub model: String,
    /// The job that it is for. A round may turn out to hold less, or to need no catching up.
    pub outputs: Vec<Output>,
    pub catch_up: u32,
    /// The share of CPU time that it saves over making each output alone.
    pub saving: f32,
    pub cpu_seconds: f32,
}

/// Decides what shares a job, for one segment.
pub trait Planner: Send + Sync {
    /// Whether `new` may join a job that has room for it.
    fn merges(&self, job: &[Task], new: &Task, now: WallTime) -> bool;

    /// It is kept with the job, and logged beside what the job then costs.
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

/// For the read-ahead that a worker lists. It has no model, so it passes on the forecast of the job before, and stays
/// out of jobs with clips, which may be slow.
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
