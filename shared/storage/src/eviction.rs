use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

/// Longer than any write takes. Younger files and empty folders may be in a writer's hands.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// If the blobs of a [`Folder`](crate::Folder) under `folder` exceed `limit` bytes, deletes the least recently used
/// until they fill nine tenths of it. Returns the bytes that remain.
///
/// Safe beside readers and writers in any process: a reader that has opened a file keeps its bytes.
pub fn evict_down_to(folder: &Path, limit: u64) -> u64 {
    let abandoned = SystemTime::now() - ABANDONED_AFTER;
    let mut blobs = Vec::new();
    // Every failure here is a file that someone else removed first, or one that the next sweep will meet again.
    for entry in WalkDir::new(folder).min_depth(1).contents_first(true).into_iter().flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        let Ok(used) = metadata.modified() else { continue };
        let unfinished = entry.file_name().as_encoded_bytes().starts_with(b".");
        if metadata.is_file() && !unfinished {
            blobs.push((used, metadata.len(), entry.into_path()));
        } else if used < abandoned {
            fs::remove_file(entry.path()).or_else(|_| fs::remove_dir(entry.path())).ok();
        }
    }
    let mut total: u64 = blobs.iter().map(|(_, size, _)| size).sum();
    let goal = if total > limit { limit / 10 * 9 } else { limit };
    blobs.sort_unstable();
    for (_, size, path) in blobs {
        if total <= goal {
            break;
        }
        fs::remove_file(path).ok();
        total -= size;
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BlobReader, Blobs, Folder};

    #[tokio::test]
    async fn the_least_recently_used_goes_first() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::open(root.path()).unwrap();
        for (key, age) in [("cache/table", 60), ("cache/a", 40), ("cache/b", 30), ("cache/c/d", 20), ("models/m", 50)] {
            folder.create(key, vec![0; 100].into()).await.unwrap();
            let file = fs::File::open(root.path().join(key)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        folder.get("cache/a").await.unwrap();
        folder.get_range("cache/table", 5..9).await.unwrap();

        assert_eq!(evict_down_to(&root.path().join("cache"), 400), 400);
        assert_eq!(evict_down_to(&root.path().join("cache"), 350), 300);
        assert_eq!(folder.list("", None, 9).await.unwrap().items, ["cache/a", "cache/c/d", "cache/table", "models/m"]);
    }
}
