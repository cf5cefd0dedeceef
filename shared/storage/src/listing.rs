//! The names in a folder, in order.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, UNIX_EPOCH};

use quick_cache::sync::Cache;

/// A folder can only be read whole, so paging through a large one would take the square of its size.
const LARGE: usize = 2000;
const REMEMBERED: usize = 32;
/// File systems stamp changes coarsely, so a folder that has just changed may change again under the same stamp.
const SETTLED: Duration = Duration::from_secs(3);

/// By path and change time.
type Listings = Cache<(PathBuf, Duration), Arc<[String]>>;
static LARGE_FOLDERS: LazyLock<Listings> = LazyLock::new(|| Cache::new(REMEMBERED));

/// Folders end in a slash, and hidden names are left out. One that is gone or barred, such as lost+found, is empty.
pub fn names_in(folder: &Path) -> io::Result<Arc<[String]>> {
    let changed = folder.metadata().map(|own| Duration::new(own.ctime() as u64, own.ctime_nsec() as u32));
    let is_settled = |changed: &Duration| UNIX_EPOCH.elapsed().is_ok_and(|now| now.saturating_sub(*changed) > SETTLED);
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
    key.filter(|_| names.len() >= LARGE).into_iter().for_each(|key| LARGE_FOLDERS.insert(key, names.clone()));
    Ok(names)
}
