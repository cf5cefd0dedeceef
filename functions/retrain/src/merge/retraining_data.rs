//! Retrains the merge predictor from logged jobs. The log shows what a job cost, but not what its outputs would have
//! cost alone. So a challenger learns the time from the log, and the saving from the champion.

use anyhow::Result;
use braidcast_jobs::JobEvent;
use braidcast_merge::predictor::{Estimate, SCHEMA, predict};
use braidcast_models::{Files, Model};
use braidcast_storage::WallTime;

use super::{Measurement, generate, train};
use crate::schedule::{Challenger, FitSettings, NamedScores, RetrainingData, TooLittleData, split_at_time};

/// Jobs on this many generated videos are added to the training data. The champion labels them, which preserves what it
/// knows about the kinds of job that the log lacks.
const GENERATED_VIDEOS: usize = 20;

pub struct LoggedJobs {
    training: Vec<Measurement>,
    held_out: Vec<Measurement>,
}

/// Predicts the saving and the CPU seconds of each job.
fn forecasts(model: &Files, jobs: &[Measurement]) -> Result<Vec<(f32, f32)>> {
    let jobs: Vec<_> = jobs.iter().map(|job| (job.footage, &job.outputs[..])).collect();
    let predictions = predict(&Model::load(&SCHEMA, &model.onnx)?, &jobs)?;
    Ok(predictions.into_iter().map(|each| (each.saving, each.cpu_seconds)).collect())
}

impl LoggedJobs {
    /// Scores a forecast of each held-out job's CPU time, from 0 to 1.
    fn accuracy(&self, seconds: impl Iterator<Item = f32>) -> Vec<f64> {
        self.held_out
            .iter()
            .zip(seconds)
            .map(|(job, forecast)| f64::from(forecast.min(job.cpu_seconds) / forecast.max(job.cpu_seconds)))
            .collect()
    }
}

impl RetrainingData for LoggedJobs {
    type Event = JobEvent;
    const MAX_EVENTS: usize = 200_000;
    /// The score is the smaller of the forecast and the real CPU time, divided by the larger.
    const MEASURE: &str = "time accuracy";
    const CASES: &str = "jobs";

    fn new(events: Vec<(WallTime, JobEvent)>, held_out_from: WallTime) -> Result<Self, TooLittleData> {
        let measurements = events.into_iter().filter_map(|(at, job)| {
            let footage = job.footage_as_run()?;
            let JobEvent { video, outputs, cpu_seconds, .. } = job;
            Some((
                at,
                Measurement { video, footage, outputs, saving: None, cpu_seconds: cpu_seconds as f32, at: Some(at) },
            ))
        });
        let [training, held_out] = split_at_time(measurements, held_out_from);
        TooLittleData::check(Self::CASES, [training.len(), held_out.len()], [200, 50])?;
        Ok(Self { training, held_out })
    }

    fn challenger(&self, champion: &Files, settings: FitSettings) -> Result<Challenger> {
        let mut generated = generate(GENERATED_VIDEOS, settings.seed);
        let mut logged = self.training.clone();
        let generated_forecasts = forecasts(champion, &generated)?;
        let logged_forecasts = forecasts(champion, &logged)?;

        // The generated jobs are slowed down by the factor by which the logged ones exceed the champion's forecasts.
        let log_ratios =
            logged.iter().zip(&logged_forecasts).map(|(job, (_, seconds))| (job.cpu_seconds / seconds).ln());
        let slowdown = (log_ratios.sum::<f32>() / logged.len() as f32).exp();
        for (job, (saving, seconds)) in generated.iter_mut().zip(generated_forecasts) {
            job.saving = Some(saving);
            job.cpu_seconds = seconds * slowdown;
            job.video = String::new();
        }
        for (job, (saving, _)) in logged.iter_mut().zip(logged_forecasts) {
            job.saving = Some(saving);
        }
        let jobs: Vec<_> = generated.iter().chain(&logged).collect();
        Ok(Challenger::Trained(Files::of(train(&jobs, settings.seed)?)))
    }

    fn scores(&self, model: &Files) -> Result<Vec<f64>> {
        Ok(self.accuracy(forecasts(model, &self.held_out)?.into_iter().map(|(_, seconds)| seconds)))
    }

    fn baselines(&self) -> Result<[NamedScores; 2]> {
        let by_rule = self.held_out.iter().map(|job| Estimate::of(&job.footage, &job.outputs).cpu_seconds());
        let usual =
            (self.training.iter().map(|job| job.cpu_seconds.ln()).sum::<f32>() / self.training.len() as f32).exp();
        Ok([("the rule of thumb", self.accuracy(by_rule)), ("the usual time", self.accuracy(std::iter::repeat(usual)))])
    }
}
