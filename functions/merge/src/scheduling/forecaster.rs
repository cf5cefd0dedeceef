//! Forecasts jobs with the policy's model, corrected by what this deployment has learnt.

use std::sync::Arc;
use std::time::Duration;

use braidcast_jobs::{BatchStore, JobEvent, JobInput, Part, Source};
use braidcast_media::{Description, Footage, Output, SegmentIndex};
use braidcast_models::Model;
use braidcast_storage::{EventLog, Result};

use super::policy::{Plan, Policy};
use crate::audience::{CurrentHabits, Pace, TimedJob};
use crate::predictor::{Estimate, Predictor, predict};

/// The model seldom corrects the rough estimate of a job's time by more than this factor.
const ROUGH_ERROR: f32 = 2.0;
/// The pace is measured on up to about this many jobs from this long a time.
const RECENT_JOBS: usize = 400;
const RECENT: Duration = Duration::from_secs(3600);

pub struct Forecaster {
    pub policy: Policy,
    pub habits: CurrentHabits,
    batches: BatchStore,
}

impl Forecaster {
    pub fn new(policy: Policy, batches: BatchStore) -> Self {
        Self { policy, habits: CurrentHabits::new(batches.records.clone()), batches }
    }

    /// Waits until the model has loaded. Returns `None` if the policy has none.
    pub(super) async fn model(&self) -> Option<Arc<Model>> {
        let Policy::Predicted(current, _) = &self.policy else { return None };
        current.get().await
    }

    /// The CPU seconds to make `outputs` from each of some segments, with a decoder that never has to catch up.
    pub async fn in_a_row(&self, footage: impl IntoIterator<Item = Footage>, outputs: &[Output]) -> Vec<f32> {
        let jobs: Vec<_> = footage.into_iter().map(|footage| (Footage { catch_up: 0, ..footage }, outputs)).collect();
        let pace = self.habits.get().await.pace.of(outputs);
        self.unpaced(&jobs).await.into_iter().map(|cpu_seconds| pace * cpu_seconds).collect()
    }

    /// The rule of thumb stands in for a model that is missing or fails.
    async fn unpaced(&self, jobs: &[(Footage, &[Output])]) -> Vec<f32> {
        match self.model().await.and_then(|model| predict(&model, jobs).ok()) {
            Some(predictions) => predictions.into_iter().map(|each| each.cpu_seconds).collect(),
            None => jobs.iter().map(|(footage, outputs)| Estimate::of(footage, outputs).cpu_seconds()).collect(),
        }
    }

    /// Compares recent jobs with what the current model says of them.
    pub async fn measure_pace(&self, before: Pace) -> Result<Pace> {
        let now = self.batches.now();
        let log = EventLog(self.batches.records.clone());
        let events = log.read_about::<JobEvent>(now - RECENT..now, RECENT_JOBS).await?;
        let whole =
            events.iter().filter_map(|(_, job)| Some(((job.footage_as_run()?, &job.outputs[..]), job.cpu_seconds)));
        let (jobs, measured): (Vec<_>, Vec<f64>) = whole.unzip();
        if jobs.is_empty() {
            return Ok(before);
        }
        let each = jobs.iter().zip(measured).zip(self.unpaced(&jobs).await);
        let timed =
            each.map(|((&(_, outputs), measured), forecast)| TimedJob { outputs, measured: measured as f32, forecast });
        Ok(before.learnt_from(&timed.collect::<Vec<_>>()))
    }

    /// Whether a worker makes `output` faster than it plays. Without a predictor, that is simply assumed.
    pub async fn keeps_up(&self, source: &Source, description: &Description, output: Output) -> bool {
        let Policy::Predicted(_, capacity) = &self.policy else { return true };
        let middle = SegmentIndex(description.grid.segment_count() / 2);
        let Some(footage) = description.footage(source.own_bytes(), middle) else { return true };
        let seconds = description.grid.seconds(middle) as f32;
        let rough = Estimate::of(&Footage { catch_up: 0, ..footage }, &[output]).cpu_seconds();
        // Most videos are far from the limit, and their first viewer should not wait for the model to load.
        capacity.keeps_up(ROUGH_ERROR * rough * self.habits.get().await.pace.fast, seconds)
            || capacity.keeps_up(self.in_a_row([footage], &[output]).await[0], seconds)
    }

    /// The simple rule stands in for the model until that has loaded.
    pub(super) async fn plan(&self, input: &JobInput, description: &Description) -> Plan {
        match (&self.policy, input.part) {
            (Policy::Predicted(current, capacity), Part::Video(segment)) => {
                let model = current.get_if_loaded().await;
                match model.zip(description.footage(input.source.own_bytes(), segment)) {
                    Some((model, footage)) => {
                        let habits = self.habits.get().await;
                        Plan::Predicted(Predictor { model, footage, capacity: *capacity, habits })
                    }
                    None => Plan::Simple,
                }
            }
            (Policy::NeverMerge, _) => Plan::NeverMerge,
            _ => Plan::Simple,
        }
    }
}
