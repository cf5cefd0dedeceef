//! Frees space in a [`Folder`](crate::Folder). It is safe to run beside readers and writers in any process.
//!
//! Errors are ignored here: either someone else removed the file first, or the next sweep will meet it again.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::writing::{is_unfinished, remove_empty_folders, remove_if_abandoned};
use crate::{BEST_PREFIX, CACHE_PREFIX};

/// A byte of a best rendition takes about this many times the CPU of any other byte in the cache.
const BEST_WORTH: u32 = 20;

pub struct StoredFile {
    last_used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

/// Lists the blobs under `folder`. On the way it removes empty folders, and files that dead writers left unfinished.
pub fn tidy(folder: &Path) -> impl Iterator<Item = StoredFile> {
    WalkDir::new(folder).min_depth(1).contents_first(true).into_iter().flatten().filter_map(|entry| {
        if entry.file_type().is_dir() {
            fs::remove_dir(entry.path()).ok();
            return None;
        }
        if is_unfinished(entry.path()) {
            remove_if_abandoned(entry.path());
            return None;
        }
        let metadata = entry.metadata().ok()?;
        Some(StoredFile { last_used: metadata.modified().ok()?, bytes: metadata.len(), path: entry.into_path() })
    })
}

/// Keeps the cache under `root` within a limit, which `limit_for` computes from its size. If it exceeds that, the blobs
/// that have been idle longest for their worth are deleted, until the rest fill nine tenths of it. Returns the bytes
/// that remain.
pub fn evict(root: &Path, limit_for: impl FnOnce(u64) -> u64) -> u64 {
    let now = SystemTime::now();
    let folders = [(root.join(CACHE_PREFIX), 1), (root.join(BEST_PREFIX), BEST_WORTH)];
    let mut files = Vec::new();
    for (folder, worth) in &folders {
        let staleness = |file: &StoredFile| now.duration_since(file.last_used).unwrap_or_default() / *worth;
        files.extend(tidy(folder).map(|file| (staleness(&file), file, folder)));
    }
    let mut total: u64 = files.iter().map(|(_, file, _)| file.bytes).sum();
    let limit = limit_for(total);
    if total <= limit {
        return total;
    }
    files.sort_unstable_by_key(|(staleness, ..)| Reverse(*staleness));
    for (_, file, folder) in files {
        if total <= limit / 10 * 9 {
            break;
        }
        // A reader that has opened the file keeps its bytes.
        fs::remove_file(&file.path).ok();
        remove_empty_folders(&file.path, folder);
        total -= file.bytes;
    }
    total
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{BlobReader, Blobs, Folder};

    #[tokio::test]
    async fn the_least_recently_used_goes_first_and_takes_its_empty_folder_along() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::open(root.path()).unwrap();
        for (key, age) in [("cache/table", 60), ("cache/a", 40), ("cache/b/c", 30), ("cache/d", 20), ("models/m", 50)] {
            folder.create(key, vec![0; 100].into()).await.unwrap();
            let file = fs::File::open(root.path().join(key)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        folder.get("cache/a").await.unwrap();
        folder.get_range("cache/table", 5..9).await.unwrap();

        assert_eq!(evict(root.path(), |_| 400), 400);
        assert_eq!(evict(root.path(), |_| 350), 300);
        assert_eq!(folder.list("", None, 9).await.unwrap().items, ["cache/a", "cache/d", "cache/table", "models/m"]);
        assert!(!root.path().join("cache/b").exists());
    }

    #[tokio::test]
    async fn a_best_segment_outlasts_a_fast_one_unless_it_has_been_idle_far_longer() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::open(root.path()).unwrap();
        for (key, age) in [("best/forgotten", 9000), ("best/idle", 900), ("cache/recent", 100)] {
            folder.create(key, vec![0; 100].into()).await.unwrap();
            let file = fs::File::open(root.path().join(key)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        evict(root.path(), |_| 250);
        assert_eq!(folder.list("", None, 9).await.unwrap().items, ["best/idle", "cache/recent"]);
        evict(root.path(), |_| 150);
        assert_eq!(folder.list("", None, 9).await.unwrap().items, ["best/idle"]);
    }
}
