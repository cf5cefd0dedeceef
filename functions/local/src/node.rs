//! Sets up a *node*: a front with its own pool of worker processes.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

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

/// The spare workers keep short jobs, such as probes and audio, from queueing behind video.
const SPARE_WORKERS: usize = 2;
/// A best job gets only the CPU that nothing else wants, so on a busy machine it may rightly stand still for long.
const BEST_JOB_STALL: Duration = Duration::from_secs(600);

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

    /// Fails if the folder given as `--state` does not exist, so that a typo is not taken for an empty state.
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

    /// The cache's size limit. Past it, idle segments are dropped, the cheap ones first. For a bucket, use lifecycle rules
    /// instead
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
    /// This is `None` if the state is in a bucket.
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
        // Read from each remote store once, so that a wrong name or credential fails at start-up.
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

        let round_caretaker = caretaker.clone();
        let on_round = Arc::new(on_round);
        let on_round = move |round: Round| {
            round.record();
            if let Some(caretaker) = &round_caretaker {
                caretaker.stored(round.stored_bytes);
            }
            on_round(&round);
        };
        let cores = std::thread::available_parallelism()?.get();
        let size = self.workers.map_or(cores + SPARE_WORKERS, usize::from);
        let batches = BatchStore::new(stores.records, self.timing);
        let workers_with = |timing: Timing| {
            let settings = settings.clone();
            move || worker(&settings, &timing, log_format)
        };
        let patient = Timing { stall: self.timing.stall.max(BEST_JOB_STALL), ..self.timing };
        let background = Pool::for_best_jobs(batches.clone(), workers_with(patient), on_round.clone());
        let pool =
            Pool::start(size, batches.clone(), workers_with(self.timing), on_round).context("cannot start a worker")?;
        let model = Current::new(Registry {
            schema: &predictor::SCHEMA,
            blobs: stores.blobs.clone(),
            records: batches.records.clone(),
        });
        // The model is loaded now, so that the first viewer does not wait for it.
        if model.get().await.is_none() {
            tracing::warn!("no merge model can be loaded, so jobs are merged by the simple rule");
        }
        let blobs = stores.blobs.clone();
        let records = batches.records.clone();
        let jobs = Dispatcher { batches, blobs: stores.blobs, launcher: Arc::new(pool) };
        let front = FrontSetup {
            reconnect_window: *self.front.reconnect_window,
            background: Arc::new(background),
            best: self.front.best,
            policy: Policy::Predicted(Arc::new(model), Capacity::shared(cores)),
            ..FrontSetup::new(stores.library.clone(), jobs, access, self.front.ladder())
        };
        Ok(Node { front, library: stores.library, blobs, records, caretaker })
    }
}

/// Returns a command that runs this same program, even after an upgrade has replaced its file.
fn own_program(subcommand: &str, state: &Location, table: Option<&str>, log_format: LogFormat) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("braidcast").arg(subcommand).process_group(0);
    // The child handles untrusted data, and does not need the secrets.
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
