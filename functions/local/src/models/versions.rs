use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use braidcast_models::{Manifest, version_of};
use clap::ValueEnum;

use super::ModelName;
use crate::node::StateSettings;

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
                self.state.existing_registry(model.schema()).await?.promote(&version).await?;
                (model, version)
            }
            Action::Rollback { model } => {
                (model, self.state.existing_registry(model.schema()).await?.rollback().await?)
            }
        };
        println!("{} {version} is now current", model.schema().name);
        Ok(())
    }
}

async fn list(state: &StateSettings) -> Result<()> {
    for schema in ModelName::value_variants().iter().map(|model| model.schema()) {
        let registry = state.existing_registry(schema).await?;
        let current = registry.lineage().await?.remove(0);
        let line = |version: &str, about: &str| {
            println!("{} {} {version}  {about}", if version == current { '*' } else { ' ' }, schema.name)
        };
        line(&version_of(schema.shipped), "shipped");
        for manifest in registry.versions().await? {
            let created =
                humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(manifest.created.0 as u64));
            line(&manifest.version, &format!("{created}  {}", about(&manifest)));
        }
    }
    Ok(())
}

pub fn about(manifest: &Manifest) -> String {
    let scores = manifest.scores.iter().map(|(name, score)| format!(", {name} {score:.3}"));
    format!("{}; seed {}{}", manifest.data, manifest.seed, scores.collect::<String>())
}
