//! The commands that train, judge and choose models.

mod fec;
mod merge;
mod progress;
mod recommend;
mod report;
mod retrain;
mod tracker;
mod versions;

use std::path::PathBuf;

use anyhow::{Result, bail};
use braidcast_models::{Files, Manifest, Registry};
use braidcast_retrain::ModelName;
use braidcast_retrain::recommend::Layout;
use braidcast_retrain::torch::Python;

use progress::Progress;
pub use retrain::{Retrain, Schedule};
pub use versions::{Models, api, report};

use crate::node::StateSettings;

#[derive(clap::Args)]
struct Data {
    /// The data to read. `merge` takes the file that `braidcast bench merge` wrote. `fec` takes loss traces, or folders
    /// of them. `recommend` takes a viewing log as CSV. `tracker` takes bandwidth traces, to fit its simulator to
    #[arg(long = "data", env = "BRAIDCAST_DATA", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// The random seed. The same seed and data give the same model
    #[arg(long, env = "BRAIDCAST_SEED", default_value = "1")]
    seed: u64,
    /// For `tracker`: the number of events to simulate [default: 40 in each pass of `train`, and 12 in `eval`]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    events: Option<u16>,
    #[command(flatten)]
    layout: Layout,
}

impl Data {
    fn only_path(&self) -> Result<&PathBuf> {
        let [path] = &self.paths[..] else { bail!("this model takes one --data path") };
        Ok(path)
    }

    fn name(&self) -> String {
        let names = self.paths.iter().map(|path| path.file_name().unwrap_or_default().display().to_string());
        if self.paths.is_empty() { "generated data".into() } else { names.collect::<Vec<_>>().join(", ") }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Neural models")]
struct Neural {
    /// The number of training batches
    #[arg(long, env = "BRAIDCAST_STEPS", default_value = "2000", value_parser = clap::value_parser!(u32).range(20..))]
    steps: u32,
    /// For `tracker`: the number of passes. Each plays events and then fits the model to them
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u8).range(1..60))]
    passes: u8,
    /// Start from random weights instead of the current version's
    #[arg(long)]
    from_scratch: bool,
    /// Also fit the baseline that `eval` compares with, and write it here as ONNX
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    python: Python,
}

#[derive(clap::Args)]
#[command(mut_arg("paths", |data| data.required(true)))]
pub struct Train {
    model: ModelName,
    #[command(flatten)]
    data: Data,
    /// For `recommend`: fit only the ranker, which suits any site, to the first 85% of the log. The shipped model is
    /// made this way
    #[arg(long, help_heading = "Viewing logs")]
    ranker_only: bool,
    #[command(flatten)]
    neural: Neural,
    #[command(flatten)]
    state: StateSettings,
}

impl Train {
    pub async fn run(self) -> Result<()> {
        let registry = self.state.registry(self.model.schema()).await?;
        let start = async || match self.neural.from_scratch {
            true => Ok(None),
            false => registry.serving_files().await.map(Some),
        };
        let (manifest, files): (Manifest, Files) = match self.model {
            ModelName::Merge => merge::train(&self.data)?,
            ModelName::Fec => fec::train(&self.data, &self.neural, start().await?)?,
            ModelName::Recommend => recommend::train(&self.data, self.ranker_only)?,
            ModelName::Tracker => tracker::train(&self.data, &self.neural, start().await?)?,
        };
        registry.add(&manifest, &files).await?;
        registry.promote(&manifest.version).await?;
        println!("{} {} is now current. {}", registry.schema.name, manifest.version, versions::about(&manifest));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Eval {
    model: ModelName,
    #[command(flatten)]
    data: Data,
    /// Print the figures as JSON
    #[arg(long, env = "BRAIDCAST_JSON", help_heading = "Output")]
    json: bool,
    /// For `fec`: where to write the plot of recovery against overhead
    #[arg(long, default_value = "braidcast-fec.svg", help_heading = "Output", value_name = "FILE")]
    plot: PathBuf,
    #[command(flatten)]
    state: StateSettings,
}

impl Eval {
    pub async fn run(self) -> Result<()> {
        let schema = self.model.schema();
        let files = if self.state.is_given() {
            let state = self.state.open_existing().await?;
            Registry { schema, blobs: state.blobs, records: state.records }.serving_files().await?
        } else {
            Files::of(schema.shipped)
        };
        let report = match self.model {
            ModelName::Merge => merge::evaluate(&self.data)?,
            ModelName::Fec => fec::evaluate(&self.data, &files, &self.plot)?,
            ModelName::Recommend => recommend::evaluate(&self.data)?,
            ModelName::Tracker => tracker::evaluate(&self.data, &files)?,
        };
        if self.json {
            println!("{:#}", report.to_json());
        } else {
            print!("{report}");
        }
        Ok(())
    }
}
