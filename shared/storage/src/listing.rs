//! Lists the names in a folder in order, and caches the listings of large folders.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, UNIX_EPOCH};

use quick_cache::sync::Cache;

/// Listings this long are cached. A folder can only be read whole, so paging through it would take quadratic time.
const LARGE_FOLDER_NAMES: usize = 2000;
const CACHED_FOLDERS: usize = 32;
/// A folder that changed more recently than this is not cached. Timestamps are coarse, so it could change again without
/// getting a new one.
const SETTLING_TIME: Duration = Duration::from_secs(3);

/// The key is a folder's path and its change time.
type Listings = Cache<(PathBuf, Duration), Arc<[String]>>;
static LARGE_FOLDERS: LazyLock<Listings> = LazyLock::new(|| Cache::new(CACHED_FOLDERS));

/// Names of folders end in a slash, and hidden names are left out. A folder that is missing or unreadable, such as
/// lost+found, counts as empty.
pub fn names_in(folder: &Path) -> io::Result<Arc<[String]>> {
    let changed =
        folder.metadata().map(|metadata| Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32));
    let is_settled =
        |changed: &Duration| UNIX_EPOCH.elapsed().is_ok_and(|now| now.saturating_sub(*changed) > SETTLING_TIME);
    let key = changed.ok().filter(is_settled).map(|changed| (folder.to_owned(), changed));
    if let Some(names) = key.as_ref().and_then(|key| LARGE_FOLDERS.get(key)) {
        return Ok(names);
    }
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => return Ok([].into()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let named = entries.into_iter().filter_map(|entry| {
        let slash = if entry.file_type().ok()?.is_dir() { "/" } else { "" };
        Some(entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))? + slash)
    });
    let mut names: Vec<String> = named.collect();
    names.sort_unstable();
    let names: Arc<[String]> = names.into();
    if let Some(key) = key
        && names.len() >= LARGE_FOLDER_NAMES
    {
        LARGE_FOLDERS.insert(key, names.clone());
    }
    Ok(names)
}
