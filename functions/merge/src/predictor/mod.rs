//! The boosted trees that predict what a job costs and what merging saves, and the decisions that rest on them.

mod decisions;
mod estimate;
mod features;
mod terms;

use std::sync::Arc;

use braidcast_jobs::{Forecast, Planner, Task};
use braidcast_media::{Footage, Output};
use braidcast_models::{Model, Schema, loads_as};
use braidcast_storage::WallTime;
pub use decisions::Capacity;
pub use estimate::Estimate;
pub use features::{FEATURES, FIRST_TERM, PAPER_FEATURES, features};

use crate::audience::Habits;
use crate::limits::MAX_READ_AHEAD;

/// The model corrects an [`Estimate`], because trees cannot extrapolate and the estimate can. Its first output is added
/// to the saving. Its second is the logarithm of a factor for the CPU time.
pub static SCHEMA: Schema = Schema {
    name: "merge",
    features: &FEATURES,
    width: FEATURES.len(),
    outputs: 2,
    shipped: include_bytes!("../../../../models/merge/model.onnx"),
    loads: loads_as::<Model>,
};

/// What the model says of one job.
#[derive(Debug, Clone, Copy)]
pub struct Prediction {
    /// The share of CPU time that the job saves, compared with making each output alone.
    pub saving: f32,
    pub cpu_seconds: f32,
}

/// Predicts any number of jobs in one run of the model.
pub fn predict(model: &Model, jobs: &[(Footage, &[Output])]) -> anyhow::Result<Vec<Prediction>> {
    let rows: Vec<f32> = jobs.iter().flat_map(|(footage, outputs)| features(footage, outputs)).collect();
    let prediction = |((footage, outputs), correction): (&(Footage, &[Output]), &[f32; 2])| {
        let (saving, cpu_seconds) = Estimate::of(footage, outputs).corrected(*correction);
        Prediction { saving: if outputs.len() > 1 { saving } else { 0.0 }, cpu_seconds }
    };
    Ok(jobs.iter().zip(model.run(&rows)?.as_chunks().0).map(prediction).collect())
}

/// The model, applied to one segment.
pub struct Predictor {
    pub model: Arc<Model>,
    pub footage: Footage,
    pub capacity: Capacity,
    pub habits: Arc<Habits>,
}

impl Predictor {
    /// Forecasts several jobs in one run of the model. Each job is given as its catch-up frames and its outputs.
    pub fn forecasts(&self, jobs: &[(u32, &[Output])]) -> Option<Vec<Forecast>> {
        let jobs: Vec<_> =
            jobs.iter().map(|&(catch_up, outputs)| (Footage { catch_up, ..self.footage }, outputs)).collect();
        let predictions = predict(&self.model, &jobs)
            .inspect_err(|error| tracing::warn!("the merge model failed: {error:#}"))
            .ok()?;
        let forecast = |((footage, outputs), prediction): (&(Footage, &[Output]), Prediction)| Forecast {
            model: self.model.version.clone(),
            outputs: outputs.to_vec(),
            catch_up: footage.catch_up,
            saving: prediction.saving,
            cpu_seconds: prediction.cpu_seconds * self.habits.pace.of(outputs),
        };
        Some(jobs.iter().zip(predictions).map(forecast).collect())
    }

    /// Returns how many segments to make after this one. `catch_ups` yields the catch-up frames of each later segment,
    /// and `trail` is how many segments the viewer has watched in a row.
    pub fn read_ahead(&self, output: Output, trail: u32, catch_ups: impl Iterator<Item = u32>) -> Option<u32> {
        let outputs = &[output][..];
        let jobs: Vec<_> = [0]
            .into_iter()
            .chain(catch_ups.take(MAX_READ_AHEAD as usize))
            .map(|catch_up| (catch_up, outputs))
            .collect();
        let forecasts = self.forecasts(&jobs)?;
        Some(decisions::read_ahead(&forecasts[0], &forecasts[1..], self.habits.stays[trail as usize], self.capacity))
    }

    /// Whether to make `neighbour` too, in case the viewer of `output` switches to it.
    pub fn adds_neighbour(&self, output: Output, neighbour: Output, trail: u32) -> bool {
        self.apart_and_together(&[output], neighbour)
            .is_some_and(|jobs| decisions::adds_neighbour(&jobs, trail, self.capacity))
    }

    fn apart_and_together(&self, job: &[Output], new: Output) -> Option<decisions::Jobs> {
        let catch_up = self.footage.catch_up;
        let [job, new, merged] = self
            .forecasts(&[(catch_up, job), (catch_up, &[new]), (catch_up, &[job, &[new]].concat())])?
            .try_into()
            .ok()?;
        Some(decisions::Jobs { job, new, merged })
    }
}

impl Planner for Predictor {
    fn merges(&self, job: &[Task], new: &Task, now: WallTime) -> bool {
        let outputs: Vec<Output> = job.iter().map(|task| task.output).collect();
        let slack = |task: &Task| decisions::slack(task.due, now);
        let job_slack = job.iter().map(slack).fold(f32::INFINITY, f32::min);
        self.apart_and_together(&outputs, new.output)
            .is_none_or(|jobs| decisions::merges(&jobs, job_slack, slack(new), self.capacity))
    }

    fn forecast(&self, outputs: &[Output]) -> Option<Forecast> {
        self.forecasts(&[(self.footage.catch_up, outputs)])?.pop()
    }
}
