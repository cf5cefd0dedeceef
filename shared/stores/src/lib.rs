//! Opens a function's library and state, each of which is either a folder or on AWS.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::{fmt, io};

use anyhow::{Context, bail, ensure};
use braidcast_aws::{DynamoDb, S3, S3Location};
use braidcast_storage::{BlobReader, Blobs, Folder, Records, Sqlite};

const RECORDS_FILE: &str = "records.sqlite";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    S3(S3Location),
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.starts_with("s3://") { text.parse().map(Self::S3) } else { Ok(Self::Folder(text.into())) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::S3(S3Location { bucket, prefix }) => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

#[derive(Debug, Clone, clap::Args)]
pub struct StoreSettings {
    /// The videos: a folder, or s3://BUCKET/PREFIX
    #[arg(long, env = "BRAIDCAST_LIBRARY")]
    pub library: Location,

    /// Where everything is written: a folder, or s3://BUCKET/PREFIX
    #[arg(long, env = "BRAIDCAST_STATE")]
    pub state: Location,

    /// The DynamoDB table that goes with a state on S3
    #[arg(long, env = "BRAIDCAST_TABLE")]
    pub table: Option<String>,
}

pub struct Stores {
    pub library: Arc<dyn BlobReader>,
    pub blobs: Arc<dyn Blobs>,
    pub records: Arc<dyn Records>,
    /// The concrete stores, if the state is a folder. The caller must expire their records and evict their blobs,
    /// because nothing else does.
    pub embedded: Option<(Folder, Arc<Sqlite>)>,
}

impl StoreSettings {
    pub async fn open(&self) -> anyhow::Result<Stores> {
        let library: Arc<dyn BlobReader> = match &self.library {
            Location::Folder(path) => {
                Arc::new(Folder::open(path).with_context(|| format!("cannot read the library {}", self.library))?)
            }
            Location::S3(at) => Arc::new(S3::new(braidcast_aws::config().await, at.clone())),
        };
        ensure!(
            !self.state_shows_in_library(),
            "the state {} lies inside the library, which is never written to: choose another with --state",
            self.state
        );
        let State { blobs, records, embedded } = State::open(&self.state, self.table.as_deref()).await?;
        Ok(Stores { library, blobs, records, embedded })
    }

    /// Returns whether the state lies inside the library. It may do so under a hidden name, as when a home folder is
    /// served, because hidden files are not part of the library.
    fn state_shows_in_library(&self) -> bool {
        let inside = match (&self.library, &self.state) {
            (Location::Folder(library), Location::Folder(state)) => path_within(library, state),
            (Location::S3(library), Location::S3(state)) if library.bucket == state.bucket => {
                state.prefix.strip_prefix(&library.prefix).map(Into::into)
            }
            _ => None,
        };
        inside.is_some_and(|path| !path.split('/').any(|name| name.starts_with('.')))
    }
}

/// Returns the state's path relative to the library, if it lies inside. The state need not exist yet.
fn path_within(library: &Path, state: &Path) -> Option<String> {
    let state = std::path::absolute(state).unwrap_or_default();
    // Links can be resolved only in the part of the path that exists.
    let resolve_from = |existing: &Path| Some(existing.canonicalize().ok()?.join(state.strip_prefix(existing).ok()?));
    let resolved = state.ancestors().find_map(resolve_from)?;
    let library = library.canonicalize().ok()?;
    Some(resolved.strip_prefix(library).ok()?.display().to_string())
}

/// The stores without the library.
pub struct State {
    pub blobs: Arc<dyn Blobs>,
    pub records: Arc<dyn Records>,
    embedded: Option<(Folder, Arc<Sqlite>)>,
}

impl State {
    pub async fn open(state: &Location, table: Option<&str>) -> anyhow::Result<Self> {
        match (state, table) {
            (Location::Folder(path), None) => {
                let cannot_write = || format!("cannot write the state {state}");
                let blobs = open_privately(path).with_context(cannot_write)?;
                let records = Arc::new(Sqlite::open(&path.join(RECORDS_FILE)).with_context(cannot_write)?);
                Ok(Self { blobs: Arc::new(blobs.clone()), records: records.clone(), embedded: Some((blobs, records)) })
            }
            (Location::S3(at), Some(table)) => {
                let config = braidcast_aws::config().await;
                let blobs = S3::new(config, at.clone());
                let records = DynamoDb::new(config, table.into());
                Ok(Self { blobs: Arc::new(blobs), records: Arc::new(records), embedded: None })
            }
            _ => bail!("a state on S3 and a DynamoDB --table go together"),
        }
    }
}

/// Opens the state's blobs, and makes the state readable only by its owner. It holds stream keys, recordings and
/// viewings.
///
/// A state folder that already exists keeps its own permissions, because it may hold other things too.
fn open_privately(state: &Path) -> io::Result<Folder> {
    DirBuilder::new().recursive(true).mode(0o700).create(state.join("blobs"))?;
    for entry in fs::read_dir(state)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == "blobs" || name.as_encoded_bytes().starts_with(RECORDS_FILE.as_bytes()) {
            // Failures are ignored: SQLite may have just removed its log, and another user's file is theirs to protect.
            let owner_only = |file: Metadata| Permissions::from_mode(file.permissions().mode() & 0o700);
            fs::metadata(entry.path()).and_then(|file| fs::set_permissions(entry.path(), owner_only(file))).ok();
        }
    }
    Folder::open(&state.join("blobs"))
}
