//! The commands that train, judge and choose models.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use braidcast_merge::predictor;
use braidcast_models::{Manifest, Schema, version_of};
use braidcast_retrain::merge;
use clap::ValueEnum;

use crate::bench::Figures;
use crate::node::StateSettings;

const GENERATED_VIDEOS: usize = 30;

#[derive(Clone, Copy, ValueEnum)]
pub enum ModelName {
    /// What a transcoding job costs, and what merging saves
    Merge,
}

impl ModelName {
    fn schema(self) -> &'static Schema {
        match self {
            Self::Merge => &predictor::SCHEMA,
        }
    }
}

#[derive(clap::Args)]
pub struct Train {
    model: ModelName,
    /// For `merge`: what `braidcast bench merge` wrote
    #[arg(long, env = "BRAIDCAST_DATA", value_name = "PATH")]
    data: PathBuf,
    #[arg(long, env = "BRAIDCAST_SEED", default_value = "1")]
    seed: u64,
    #[command(flatten)]
    state: StateSettings,
}

impl Train {
    pub async fn run(self) -> Result<()> {
        let (measurements, registry) = (merge::read(&self.data)?, self.state.registry(self.model.schema()).await?);
        let evaluation = merge::evaluate(&measurements, self.seed)?;
        let files = braidcast_models::Files::of(merge::train(&measurements.iter().collect::<Vec<_>>(), self.seed)?);

        let name = self.data.file_name().unwrap_or_default().display();
        let data = format!("{name}: {} jobs on {} videos", measurements.len(), evaluation.videos);
        let mut manifest = Manifest::new(registry.schema, &files, data, self.seed);
        manifest.window =
            measurements.iter().filter_map(|job| job.at).min().zip(measurements.iter().filter_map(|job| job.at).max());
        let ours = evaluation.scores.last().expect("there is a score over all degrees");
        let scores =
            [("rmse", ours.rmse), ("within_0.12", ours.within_012), ("median_time_error", evaluation.time_errors[0])];
        manifest.scores = scores.map(|(name, score)| (name.into(), score)).into();
        registry.add(&manifest, &files).await?;
        registry.promote(&manifest.version).await?;
        println!(
            "{} {} is now current. On unseen videos: {}",
            registry.schema.name,
            manifest.version,
            scores_of(&manifest)
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Eval {
    model: ModelName,
    /// As for `train` [default: generated data]
    #[arg(long, env = "BRAIDCAST_DATA", value_name = "PATH")]
    data: Option<PathBuf>,
    #[arg(long, env = "BRAIDCAST_SEED", default_value = "1")]
    seed: u64,
    /// Print the figures as JSON
    #[arg(long, env = "BRAIDCAST_JSON")]
    json: bool,
}

impl Eval {
    pub fn run(self) -> Result<()> {
        let (data, measurements) = match (self.model, &self.data) {
            (ModelName::Merge, Some(path)) => (path.display().to_string(), merge::read(path)?),
            (ModelName::Merge, None) => ("generated data".into(), merge::generate(GENERATED_VIDEOS, self.seed)),
        };
        let merge::Evaluation { videos, scores, time_errors: [median, worst_tenth] } =
            merge::evaluate(&measurements, self.seed)?;
        let mut figures = Figures::new(&["jobs", "RMSE of the saving", "within 0.12", "within 0.05"]);
        for score in scores {
            let degree = score.degree.map_or("all".into(), |degree| format!("{degree} outputs"));
            figures.add(
                format!("{degree}: {}", score.method),
                &[vec![score.jobs as f64, score.rmse, score.within_012, score.within_005]],
            );
        }
        if self.json {
            let time = serde_json::json!({ "median": median, "p90": worst_tenth });
            println!(
                "{:#}",
                serde_json::json!({ "data": data, "videos": videos, "saving": figures.to_json(), "time_error": time })
            );
        } else {
            println!("Cross-validated by video, on {data} ({videos} videos).\n\n{figures}");
            println!(
                "Our trees miss a job's CPU time by {:.0}% at the median and {:.0}% at the 90th percentile.",
                median * 100.0,
                worst_tenth * 100.0
            );
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Models {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    state: StateSettings,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Every version of every model. A star marks the current one
    List,
    /// Make a version current. Running servers take it up within a minute
    Promote { model: ModelName, version: String },
    /// Undo the last promotion
    Rollback { model: ModelName },
}

impl Models {
    pub async fn run(self) -> Result<()> {
        let (model, version) = match self.action {
            Action::List => return list(&self.state).await,
            Action::Promote { model, version } => {
                self.state.registry(model.schema()).await?.promote(&version).await?;
                (model, version)
            }
            Action::Rollback { model } => (model, self.state.registry(model.schema()).await?.rollback().await?),
        };
        println!("{} {version} is now current", model.schema().name);
        Ok(())
    }
}

async fn list(state: &StateSettings) -> Result<()> {
    for schema in ModelName::value_variants().iter().map(|model| model.schema()) {
        let registry = state.registry(schema).await?;
        let current = registry.lineage().await?.remove(0);
        let line = |version: &str, about: &str| {
            println!("{} {} {version}  {about}", if version == current { '*' } else { ' ' }, schema.name)
        };
        line(&version_of(schema.shipped), "shipped");
        for manifest in registry.versions().await? {
            let created =
                humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(manifest.created.0 as u64));
            line(
                &manifest.version,
                &format!("{created}  {}  seed {}  {}", manifest.data, manifest.seed, scores_of(&manifest)),
            );
        }
    }
    Ok(())
}

fn scores_of(manifest: &Manifest) -> String {
    manifest.scores.iter().map(|(name, score)| format!("{name} {score:.3}")).collect::<Vec<_>>().join(", ")
}
