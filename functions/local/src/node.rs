//! A front with its own pool of workers.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Context;
use braidcast_http::Access;
use braidcast_jobs::{BatchStore, Dispatcher, Pool, Round, Timing};
use braidcast_merge::predictor::{self, Capacity};
use braidcast_merge::{FrontSettings, FrontSetup, Policy};
use braidcast_models::{Current, Registry, Schema};
use braidcast_storage::{BlobReader, Blobs, RecordKey, Records};
use braidcast_stores::{Location, State, StoreSettings};
use braidcast_telemetry::LogFormat;
use bytesize::ByteSize;
use clap::ValueEnum;
use tokio::process::Command;

use crate::cache::Caretaker;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "State")]
pub struct StateSettings {
    /// Where everything is written: a folder, or s3://BUCKET/PREFIX [default: ~/.local/state/braidcast]
    #[arg(long, env = "BRAIDCAST_STATE", value_name = "DIR", global = true)]
    state: Option<Location>,

    /// The DynamoDB table that goes with a state on S3
    #[arg(long, env = "BRAIDCAST_TABLE", global = true)]
    table: Option<String>,
}

impl StateSettings {
    fn location(&self) -> anyhow::Result<Location> {
        let usual = || Some(Location::Folder(dirs::state_dir()?.join("braidcast")));
        self.state.clone().or_else(usual).context("there is no home folder: give --state")
    }

    pub async fn open(&self) -> anyhow::Result<State> {
        State::open(&self.location()?, self.table.as_deref()).await
    }

    pub fn is_given(&self) -> bool {
        self.state.is_some()
    }

    /// For commands that would otherwise take a mistyped state for an empty one.
    pub async fn open_existing(&self) -> anyhow::Result<State> {
        if let Some(Location::Folder(path)) = &self.state {
            anyhow::ensure!(path.is_dir(), "there is no state at {}", path.display());
        }
        self.open().await
    }

    pub fn own_program(&self, subcommand: &str, log_format: LogFormat) -> anyhow::Result<Command> {
        Ok(own_program(subcommand, &self.location()?, self.table.as_deref(), log_format))
    }

    pub async fn registry(&self, schema: &'static Schema) -> anyhow::Result<Registry> {
        let state = self.open().await?;
        Ok(Registry { schema, blobs: state.blobs, records: state.records })
    }
}

#[derive(clap::Args)]
pub struct NodeSettings {
    #[command(flatten)]
    pub state: StateSettings,

    /// Past this, the least recently used segments are dropped. A bucket has lifecycle rules instead
    #[arg(long, env = "BRAIDCAST_CACHE_SIZE", default_value = "10GB", value_name = "SIZE")]
    cache_size: ByteSize,

    #[command(flatten)]
    front: FrontSettings,

    #[command(flatten)]
    timing: Timing,

    /// The most worker processes [default: two more than there are cores]
    #[arg(long, env = "BRAIDCAST_WORKERS")]
    workers: Option<NonZeroUsize>,
}

pub struct Node {
    pub front: FrontSetup,
    pub library: Arc<dyn BlobReader>,
    pub blobs: Arc<dyn Blobs>,
    pub records: Arc<dyn Records>,
    /// `None` where the state is a bucket.
    pub caretaker: Option<Arc<Caretaker>>,
}

impl NodeSettings {
    pub async fn start(
        self,
        library: Location,
        access: Access,
        log_format: LogFormat,
        on_round: impl Fn(&Round) + Send + Sync + 'static,
    ) -> anyhow::Result<Node> {
        let settings = StoreSettings { library, state: self.state.location()?, table: self.state.table };
        let stores = settings.open().await?;
        if matches!(settings.library, Location::S3(_)) {
            stores
                .library
                .list("", None, 1)
                .await
                .with_context(|| format!("cannot read the library {}", settings.library))?;
        }
        if stores.embedded.is_none() {
            stores
                .blobs
                .list("models/", None, 1)
                .await
                .with_context(|| format!("cannot read the state {}", settings.state))?;
            let any = RecordKey { partition: "any".into(), name: "any".into() };
            stores.records.get(&any).await.context("cannot read the table")?;
        }
        let caretaker =
            stores.embedded.map(|(folder, records)| Caretaker::new(folder, records, self.cache_size.as_u64()));

        let tended = caretaker.clone();
        let on_round = move |round: Round| {
            round.record();
            tended.iter().for_each(|caretaker| caretaker.stored(round.stored_bytes));
            on_round(&round);
        };
        // The spare ones keep probes and sound, which take moments, from queueing behind pictures.
        let cores = std::thread::available_parallelism()?.get();
        let size = self.workers.map_or(cores + 2, usize::from);
        let batches = BatchStore::new(stores.records, self.timing);
        let pool = Pool::start(size, batches.clone(), move || worker(&settings, &self.timing, log_format), on_round)
            .context("cannot start a worker")?;
        let model = Current::new(Registry {
            schema: &predictor::SCHEMA,
            blobs: stores.blobs.clone(),
            records: batches.records.clone(),
        });
        // Loaded now, so that the first viewer does not wait for it.
        if model.get().await.is_none() {
            tracing::warn!("no merge model can be loaded, so jobs are merged by the simple rule");
        }
        let blobs = stores.blobs.clone();
        let records = batches.records.clone();
        let jobs = Dispatcher { batches, blobs: stores.blobs, launcher: Arc::new(pool) };
        let front = FrontSetup {
            reconnect_window: *self.front.reconnect_window,
            policy: Policy::Predicted(Arc::new(model), Capacity::shared(cores)),
            ..FrontSetup::new(stores.library.clone(), jobs, access, self.front.ladder)
        };
        Ok(Node { front, library: stores.library, blobs, records, caretaker })
    }
}

/// This very program, even after an upgrade has replaced its file.
fn own_program(subcommand: &str, state: &Location, table: Option<&str>, log_format: LogFormat) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("braidcast").arg(subcommand).process_group(0);
    // It works on strangers' data, and has no use for these.
    command.env_remove("BRAIDCAST_SECRET").env_remove("BRAIDCAST_PREVIOUS_SECRET");
    command.env("BRAIDCAST_STATE", state.to_string()).envs(table.map(|table| ("BRAIDCAST_TABLE", table)));
    command.envs(log_format.to_possible_value().map(|format| ("BRAIDCAST_LOG_FORMAT", format.get_name().to_owned())));
    command
}

fn worker(stores: &StoreSettings, timing: &Timing, log_format: LogFormat) -> Command {
    let mut command = own_program("worker", &stores.state, stores.table.as_deref(), log_format);
    command.env("BRAIDCAST_LIBRARY", stores.library.to_string());
    // SVT-AV1 would print its settings for every segment.
    command.env("SVT_LOG", "1");
    for (name, span) in [
        ("BRAIDCAST_START_DEADLINE", timing.start_deadline),
        ("BRAIDCAST_LEASE", timing.lease),
        ("BRAIDCAST_STALL", timing.stall),
    ] {
        command.env(name, humantime::format_duration(span).to_string());
    }

    command
}
