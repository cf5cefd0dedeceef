//! Retraining outside Lambda: once, or on a server's schedule.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use braidcast_retrain::ModelName;
use braidcast_retrain::schedule::{Fitter, Outcome, RetrainSettings, Retrainer, runs};
use braidcast_retrain::torch::Python;
use braidcast_storage::{Records, WallTime};
use braidcast_telemetry::LogFormat;

use crate::node::StateSettings;

/// Retraining gets the CPU only after the server and its workers.
const NICENESS: i32 = 15;

#[derive(clap::Args)]
pub struct Retrain {
    /// The models to retrain [default: all]
    models: Vec<ModelName>,
    #[command(flatten)]
    settings: RetrainSettings,
    #[command(flatten)]
    python: Python,
    #[command(flatten)]
    state: StateSettings,
}

impl Retrain {
    pub async fn run(self) -> Result<()> {
        rustix::process::nice(NICENESS).ok();
        let state = self.state.open_existing().await?;
        let retrainer = Retrainer {
            blobs: state.blobs,
            records: state.records,
            fitter: Fitter::Local(self.python),
            settings: self.settings,
        };
        let mut has_failed = false;
        for model in if self.models.is_empty() { ModelName::ALL.into() } else { self.models } {
            let run = retrainer.run(model).await?;
            println!("{} {}: {}", model.schema().name, run.outcome.name(), run.reason);
            has_failed |= run.outcome == Outcome::Failed;
        }
        anyhow::ensure!(!has_failed, "a run failed, and its model is as it was");
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Retraining")]
pub struct Schedule {
    /// Retrain every model from this server's traffic at this interval, such as 1day
    #[arg(long, env = "BRAIDCAST_RETRAIN_EVERY", value_parser = humantime::parse_duration, value_name = "TIME")]
    retrain_every: Option<Duration>,
    #[command(flatten)]
    settings: RetrainSettings,
    #[command(flatten)]
    python: Python,
}

impl Schedule {
    /// Each run is a separate process, so that its memory is freed afterwards and a crash affects no viewer.
    pub async fn run(self, state: StateSettings, records: Arc<dyn Records>, log_format: LogFormat) -> Result<()> {
        let Some(every) = self.retrain_every else { return Ok(()) };
        // The schedule continues from the last recorded run, so a restart never delays one. The first run starts at
        // once.
        let recorded = runs(&*records, ModelName::Merge, 1).await.unwrap_or_default();
        let mut last_run = recorded.first().map_or(WallTime(0), |run| run.at);
        loop {
            let wait_ms = ((last_run + every).0 - WallTime::now().0).max(0);
            tokio::time::sleep(Duration::from_millis(wait_ms as u64)).await;
            last_run = WallTime::now();
            let mut command = state.own_program("retrain", log_format)?;
            command
                .env("BRAIDCAST_RETRAIN_WINDOW", humantime::format_duration(self.settings.retrain_window).to_string());
            command.env("BRAIDCAST_RETRAIN_STEPS", self.settings.retrain_steps.to_string());
            if let Some(python) = &self.python.python {
                command.env("BRAIDCAST_PYTHON", python);
            }
            match command.stdout(std::process::Stdio::null()).kill_on_drop(true).status().await {
                Ok(status) if status.success() => {}
                ended => tracing::warn!("retraining ended badly: {ended:?}"),
            }
        }
    }
}
