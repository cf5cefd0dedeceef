//! Runs the retraining of one model. Serving sees nothing of a run until its last step, which is one compare-and-swap.
//! So a run may be killed at any moment, and two may run at once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use braidcast_aws::SageMaker;
use braidcast_models::Registry;
use braidcast_storage::{Blobs, EventLog, Records, WallTime};

use super::trial::Trial;
use super::{Challenger, FitSettings, Outcome, RetrainingData, Run, TooLittleData, remote};
use crate::torch::{Fitted, Folder, Python};
use crate::{ModelName, fec, merge, recommend, tracker};

/// The log is read backwards, in stretches of this length.
const READ_AT_ONCE: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Retraining")]
pub struct RetrainSettings {
    /// How far back a run reads the event log. The log keeps 30 days
    #[arg(long, env = "BRAIDCAST_RETRAIN_WINDOW", default_value = "30days", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub retrain_window: Duration,
    /// The number of training batches for a neural model in one run
    #[arg(long, env = "BRAIDCAST_RETRAIN_STEPS", default_value = "2000", value_parser = clap::value_parser!(u32).range(20..))]
    pub retrain_steps: u32,
}

/// Where the neural models are fitted.
pub enum Fitter {
    Local(Python),
    SageMaker(Box<SageMaker>),
    Unavailable,
}

impl Fitter {
    fn check(&self) -> Result<()> {
        match self {
            Self::Local(python) => python.check(),
            Self::SageMaker(_) => Ok(()),
            Self::Unavailable => anyhow::bail!("it needs a GPU job, and the stack has no TrainingInstance"),
        }
    }
}

pub struct Retrainer {
    pub blobs: Arc<dyn Blobs>,
    pub records: Arc<dyn Records>,
    pub fitter: Fitter,
    pub settings: RetrainSettings,
}

impl Retrainer {
    /// Retrains one model. Returns an error only if the run's outcome cannot be recorded.
    pub async fn run(&self, model: ModelName) -> Result<Run> {
        self.run_or_resume(model, None).await
    }

    /// Handles the end of a SageMaker job. `failure` is the reason, if the job did not complete.
    ///
    /// Returns `None` if the job is not ours, or if its end has already been handled.
    pub async fn job_ended(&self, job: &str, failure: Option<String>) -> Result<Option<Run>> {
        let Fitter::SageMaker(service) = &self.fitter else { return Ok(None) };
        let Some(trial) = remote::pending_trial(&*self.records, job).await? else { return Ok(None) };
        let model = trial.model;
        let record = async |outcome, reason| {
            Run::new(outcome, format_args!("{job} {reason:#}")).record(&*self.records, model).await
        };
        let run = match failure {
            Some(failure) => record(Outcome::Failed, anyhow::Error::msg(failure)).await?,
            None => match remote::output(service, job).await? {
                Ok(output) => {
                    let run = self.run_or_resume(model, Some((trial, output))).await?;
                    // Nothing is known to be wrong with the output, so an error makes Lambda try again.
                    ensure!(run.outcome != Outcome::Failed, run.reason);
                    run
                }
                Err(error) => record(Outcome::Refused, error.context("left no whole archive")).await?,
            },
        };
        remote::mark_handled(&*self.records, job).await?;
        Ok(Some(run))
    }

    /// Starts a new run. Given `fitted`, it instead resumes a trial with the output of its SageMaker job.
    async fn run_or_resume(&self, model: ModelName, fitted: Option<(Trial, Folder)>) -> Result<Run> {
        let run = match model {
            ModelName::Merge => self.attempt::<merge::LoggedJobs>(model, fitted).await,
            ModelName::Fec => self.attempt::<fec::LoggedLinks>(model, fitted).await,
            ModelName::Tracker => self.attempt::<tracker::LoggedDecisions>(model, fitted).await,
            ModelName::Recommend => self.attempt::<recommend::LoggedViewings>(model, fitted).await,
        };
        Ok(run.unwrap_or_else(|error| Run::new(Outcome::Failed, error)).record(&*self.records, model).await?)
    }

    async fn attempt<D: RetrainingData>(&self, model: ModelName, fitted: Option<(Trial, Folder)>) -> Result<Run> {
        let registry = Registry { schema: model.schema(), blobs: self.blobs.clone(), records: self.records.clone() };
        if let (ModelName::Fec | ModelName::Tracker, Err(reason)) = (model, self.fitter.check()) {
            return Ok(Run::new(Outcome::Skipped, reason));
        }
        let (trial, output) = fitted.unzip();
        let read_to = trial.as_ref().map_or_else(WallTime::now, |trial| trial.read_to);
        let events = self.read_events::<D>(read_to).await?;
        let trial = match trial {
            Some(trial) => trial,
            None => Trial::new(model, &registry, &events, read_to).await?,
        };
        let data = match D::new(events, trial.held_out_from()) {
            Ok(data) => data,
            Err(TooLittleData(reason)) => return Ok(Run::new(Outcome::Skipped, reason)),
        };
        let champion = registry.serving_files().await?;
        let settings = FitSettings { steps: self.settings.retrain_steps as usize, seed: trial.seed };
        let from_output = |output| Fitted::from_output(registry.schema, output).map(|fitted| fitted.files);
        let challenger = match (output, &self.fitter) {
            (Some(output), _) => from_output(output),
            (None, fitter) => match (data.challenger(&champion, settings)?, fitter) {
                (Challenger::Trained(files), _) => Ok(files),
                (Challenger::ForPyTorch(fitting), Fitter::Local(python)) => from_output(python.run(fitting.input()?)?),
                (Challenger::ForPyTorch(fitting), Fitter::SageMaker(service)) => {
                    return remote::submit(service, &*self.records, trial, fitting).await;
                }
                (Challenger::ForPyTorch(_), Fitter::Unavailable) => unreachable!("that was skipped above"),
            },
        };
        match challenger.and_then(|files| Ok((data.scores(&files)?, files))) {
            Ok((scores, files)) => trial.judge(&data, &registry, &champion, &files, &scores).await,
            Err(error) => Ok(Run::new(Outcome::Refused, error.context("the challenger is broken"))),
        }
    }

    /// Returns the events in the window that ends at `to`, oldest first.
    async fn read_events<D: RetrainingData>(&self, to: WallTime) -> Result<Vec<(WallTime, D::Event)>> {
        let log = EventLog(self.records.clone());
        let mut events = Vec::new();
        let mut end = to;
        let first = to - self.settings.retrain_window.min(braidcast_storage::EVENT_RETENTION);
        while end > first && events.len() < D::MAX_EVENTS {
            let start = first.max(end - READ_AT_ONCE);
            // If a stretch has too many events, only the first are read. In a broadcast, that is when viewers join.
            let limit = (D::MAX_EVENTS - events.len()).min(D::MAX_EVENTS / 2);
            let stretch = log.read_about::<D::Event>(start..end, limit).await?;
            events.extend(stretch.into_iter().rev().map(|(logged, event)| (D::time_of(logged, &event), event)));
            end = start;
        }
        events.reverse();
        events.sort_by_key(|(at, _)| *at);
        Ok(events)
    }
}
