//! A run writes nothing that serving reads until its very last step, one compare-and-swap. So it may be killed at any
//! moment, or run twice at once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use braidcast_aws::SageMaker;
use braidcast_models::{Files, Manifest, Registry};
use braidcast_storage::{Blobs, EventLog, Records, WallTime};
use serde::{Deserialize, Serialize};

use super::gate::{beats, mean};
use super::{Challenger, Lesson, Outcome, Recipe, Run, TooLittle, remote};
use crate::torch::{Fitted, Folder, Python};
use crate::{ModelName, fec, merge, recommend, tracker};

/// Of the events, the newest that are kept for judging.
const JUDGED: f64 = 0.2;
const READ_AT_ONCE: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Retraining")]
pub struct RetrainSettings {
    /// How far back a run reads the event log, which keeps 30 days
    #[arg(long, env = "BRAIDCAST_RETRAIN_WINDOW", default_value = "30days", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub retrain_window: Duration,
    /// Batches that a neural model is fitted for in a run
    #[arg(long, env = "BRAIDCAST_RETRAIN_STEPS", default_value = "2000", value_parser = clap::value_parser!(u32).range(20..))]
    pub retrain_steps: u32,
}

/// Where the neural models are fitted.
pub enum Fitter {
    Here(Python),
    SageMaker(Box<SageMaker>),
    Nowhere,
}

impl Fitter {
    fn check(&self) -> Result<()> {
        match self {
            Self::Here(python) => python.check(),
            Self::SageMaker(_) => Ok(()),
            Self::Nowhere => anyhow::bail!("it needs a GPU job, and the stack has no TrainingInstance"),
        }
    }
}

pub struct Retrainer {
    pub blobs: Arc<dyn Blobs>,
    pub records: Arc<dyn Records>,
    pub fitter: Fitter,
    pub settings: RetrainSettings,
}

/// What a challenger was made from. It outlives the invocation while a GPU works.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trial {
    pub model: ModelName,
    champion: String,
    /// The end of the stretch of the log that was read.
    read_to: WallTime,
    /// When the first event happened, the first that is judged by, and the last.
    times: [WallTime; 3],
    events: usize,
    seed: u64,
}

impl Retrainer {
    /// Fails only if its outcome cannot be recorded.
    pub async fn run(&self, model: ModelName) -> Result<Run> {
        self.conclude(model, None).await
    }

    /// From the start, or from a trial whose fitting has ended.
    pub(super) async fn conclude(&self, model: ModelName, fitted: Option<(Trial, Folder)>) -> Result<Run> {
        let run = match model {
            ModelName::Merge => self.attempt::<merge::Jobs>(model, fitted).await,
            ModelName::Fec => self.attempt::<fec::Links>(model, fitted).await,
            ModelName::Tracker => self.attempt::<tracker::Decisions>(model, fitted).await,
            ModelName::Recommend => self.attempt::<recommend::Watches>(model, fitted).await,
        };
        Ok(run.unwrap_or_else(|error| Run::new(Outcome::Failed, error)).record(&*self.records, model).await?)
    }

    async fn attempt<L: Lesson>(&self, model: ModelName, fitted: Option<(Trial, Folder)>) -> Result<Run> {
        let registry = Registry { schema: model.schema(), blobs: self.blobs.clone(), records: self.records.clone() };
        if let (ModelName::Fec | ModelName::Tracker, Err(reason)) = (model, self.fitter.check()) {
            return Ok(Run::new(Outcome::Skipped, reason));
        }
        let (trial, output) = fitted.unzip();
        let read_to = trial.as_ref().map_or_else(WallTime::now, |trial| trial.read_to);
        let events = self.read::<L>(read_to).await?;
        let trial = match trial {
            Some(trial) => trial,
            None => Trial::of(model, &registry, &events, read_to).await?,
        };
        let lesson = match L::new(events, trial.times[1]) {
            Ok(lesson) => lesson,
            Err(TooLittle(reason)) => return Ok(Run::new(Outcome::Skipped, reason)),
        };
        let champion = registry.serving_files().await?;
        let recipe = Recipe { steps: self.settings.retrain_steps as usize, seed: trial.seed };
        let from_output = |output| Fitted::from_output(registry.schema, output).map(|fitted| fitted.files);
        let challenger = match (output, &self.fitter) {
            (Some(output), _) => from_output(output),
            (None, fitter) => match (lesson.challenger(&champion, recipe)?, fitter) {
                (Challenger::Trained(files), _) => Ok(files),
                (Challenger::ForPyTorch(fitting), Fitter::Here(python)) => from_output(python.run(fitting.input()?)?),
                (Challenger::ForPyTorch(fitting), Fitter::SageMaker(service)) => {
                    return remote::submit(service, &*self.records, trial, fitting).await;
                }
                (Challenger::ForPyTorch(_), Fitter::Nowhere) => unreachable!("that was skipped above"),
            },
        };
        match challenger.and_then(|files| Ok((lesson.scores(&files)?, files))) {
            Ok((scores, files)) => trial.judge(&lesson, &registry, &champion, &files, &scores).await,
            Err(fault) => Ok(Run::new(Outcome::Refused, fault.context("the challenger is broken"))),
        }
    }

    /// Oldest first.
    async fn read<L: Lesson>(&self, to: WallTime) -> Result<Vec<(WallTime, L::Event)>> {
        let log = EventLog(self.records.clone());
        let mut events = Vec::new();
        let mut end = to;
        let first = to - self.settings.retrain_window.min(braidcast_storage::EVENT_RETENTION);
        while end > first && events.len() < L::MOST_EVENTS {
            let start = first.max(end - READ_AT_ONCE);
            // The start of a busy stretch, which at an event is when the viewers join.
            let some =
                log.read_about::<L::Event>(start..end, (L::MOST_EVENTS - events.len()).min(L::MOST_EVENTS / 2)).await?;
            events.extend(some.into_iter().rev().map(|(logged, event)| (L::time_of(logged, &event), event)));
            end = start;
        }
        events.reverse();
        events.sort_by_key(|(at, _)| *at);
        Ok(events)
    }
}

impl Trial {
    async fn of<E>(model: ModelName, registry: &Registry, events: &[(WallTime, E)], read_to: WallTime) -> Result<Self> {
        let champion = registry.lineage().await?.remove(0);
        let seen = registry.manifest(&champion).await.ok().map(|own| own.window.map_or(own.created, |(_, last)| last));
        let at = |share: f64| {
            events.get((events.len().saturating_sub(1) as f64 * share) as usize).map_or(read_to, |event| event.0)
        };
        // What was rolled back must not return on the same evidence.
        let seen = seen.max(registry.rolled_back().await?);
        let cut = seen.map(|seen| seen + Duration::from_millis(1)).into_iter().fold(at(1.0 - JUDGED), WallTime::max);
        Ok(Self {
            model,
            champion,
            read_to,
            times: [at(0.0), cut, at(1.0)],
            events: events.len(),
            seed: events.len() as u64,
        })
    }

    async fn judge<L: Lesson>(
        self,
        lesson: &L,
        registry: &Registry,
        champion: &Files,
        files: &Files,
        scores: &[f64],
    ) -> Result<Run> {
        let [simple, uninformed] = lesson.baselines()?;
        let reigning = ("the champion", lesson.scores(champion)?);
        let against = [&reigning, &simple, &uninformed].map(|(name, theirs)| format!("{:.4} for {name}", mean(theirs)));
        let figures = format!(
            "{} {:.4} on {} {}, against {}",
            L::MEASURE,
            mean(scores),
            scores.len(),
            L::CASES,
            against.join(", ")
        );
        let unbeaten = [&reigning, &uninformed].into_iter().find(|(_, theirs)| !beats(scores, theirs));
        if let Some((name, _)) = unbeaten.or((mean(scores) <= mean(&simple.1)).then_some(&simple)) {
            return Ok(Run::new(Outcome::Refused, format_args!("no clear win over {name}: {figures}")));
        }
        if let Some(((name, own), (_, theirs))) = lesson.side_scores(files)?.zip(lesson.side_scores(champion)?)
            && beats(&theirs, &own)
        {
            return Ok(Run::new(
                Outcome::Refused,
                format_args!("{name} is clearly worse than the champion's: {figures}"),
            ));
        }
        let mut manifest = Manifest::new(registry.schema, files, format!("{} logged events", self.events), self.seed);
        manifest.window = Some((self.times[0], self.times[2]));
        manifest.scores = [(L::MEASURE.into(), mean(scores))].into();
        registry.add(&manifest, files).await?;
        if !registry.promote_over(&manifest.version, Some(&self.champion)).await? {
            return Ok(Run::new(Outcome::Refused, format_args!("another version became current meanwhile: {figures}")));
        }
        let mut run = Run::new(Outcome::Promoted, figures);
        run.version = Some(manifest.version);
        Ok(run)
    }
}
