//! `braidcast models` and `GET /v1/models`: each model's versions and retraining runs.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use axum::{Extension, Json};
use braidcast_http::{Operator, Problem};
use braidcast_models::{Manifest, Registry, version_of};
use braidcast_retrain::ModelName;
use braidcast_retrain::schedule::{Run, runs};
use braidcast_storage::{Blobs, Records, WallTime};
use serde::Serialize;
use serde_json::{Value, json};

use crate::node::StateSettings;

const SHOWN_RUNS: usize = 10;

#[derive(clap::Args)]
pub struct Models {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    state: StateSettings,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List every model's versions and its latest retraining runs. A star marks the current version
    List,
    /// Make a version current. Running servers switch to it within a minute
    Promote { model: ModelName, version: String },
    /// Undo the last promotion
    Rollback { model: ModelName },
}

impl Models {
    pub async fn run(self) -> Result<()> {
        let state = self.state.open_existing().await?;
        let registry = |model: ModelName| Registry {
            schema: model.schema(),
            blobs: state.blobs.clone(),
            records: state.records.clone(),
        };
        let (model, version) = match self.action {
            Action::List => {
                for history in histories(state.blobs, state.records).await? {
                    history.print();
                }
                return Ok(());
            }
            Action::Promote { model, version } => {
                registry(model).promote(&version).await?;
                (model, version)
            }
            Action::Rollback { model } => (model, registry(model).rollback().await?),
        };
        println!("{} {version} is now current", model.schema().name);
        Ok(())
    }
}

#[derive(Serialize)]
struct History {
    name: &'static str,
    current: String,
    shipped: String,
    /// The oldest version comes first.
    versions: Vec<Manifest>,
    /// The newest run comes first.
    runs: Vec<Run>,
}

async fn histories(blobs: Arc<dyn Blobs>, records: Arc<dyn Records>) -> Result<Vec<History>> {
    let mut histories = Vec::new();
    for model in ModelName::ALL {
        let registry = Registry { schema: model.schema(), blobs: blobs.clone(), records: records.clone() };
        histories.push(History {
            name: registry.schema.name,
            current: registry.lineage().await?.remove(0),
            shipped: version_of(registry.schema.shipped),
            versions: registry.versions().await?,
            runs: runs(&*records, model, SHOWN_RUNS).await?,
        });
    }
    Ok(histories)
}

impl History {
    fn print(&self) {
        let date = |at: WallTime| humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(at.0 as u64));
        let line = |version: &str, about: &str| {
            println!("{} {} {version}  {about}", if version == self.current { '*' } else { ' ' }, self.name)
        };
        line(&self.shipped, "shipped");
        for manifest in &self.versions {
            line(&manifest.version, &format!("{}  {}", date(manifest.created), about(manifest)));
        }
        for Run { at, outcome, reason, version, .. } in self.runs.iter().rev() {
            let version = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
            println!("    run at {}: {}{version}: {reason}", date(*at), outcome.name());
        }
    }
}

/// Describes a version's data, seed and scores in one line.
pub fn about(manifest: &Manifest) -> String {
    let scores = manifest.scores.iter().map(|(name, score)| format!(", {name} {score:.3}"));
    format!("{}; seed {}{}", manifest.data, manifest.seed, scores.collect::<String>())
}

pub type Stores = (Arc<dyn Blobs>, Arc<dyn Records>);

/// List every model's versions and its latest retraining runs
#[utoipa::path(get, path = "/v1/models", responses((status = 200, body = Object)))]
pub async fn report(_: Operator, Extension((blobs, records)): Extension<Stores>) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({ "models": histories(blobs, records).await.map_err(Problem::unavailable)? })))
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(utoipa::OpenApi)]
    #[openapi(paths(report))]
    struct Api;
    <Api as utoipa::OpenApi>::openapi()
}
