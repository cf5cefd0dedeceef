use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, IoSliceMut, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{ReadWriteFlags, preadv2};
use tokio::sync::Semaphore;

use crate::listing::names_in;
use crate::{
    BEST_PREFIX, BlobInfo, BlobReader, Blobs, CACHE_PREFIX, Created, DiskSpace, Page, Result, StoreError, blocking,
    eviction, writing,
};

/// A blob's last use is recorded at most this often, so that most reads of a popular blob write nothing.
const USE_RESOLUTION: Duration = Duration::from_secs(1);

/// Without a bound, a burst of requests would hold all their blobs in memory before any had been answered.
static WHOLE_READS: Semaphore = Semaphore::const_new(8);

/// A blob store that keeps each blob as a file under one folder.
#[derive(Clone)]
pub struct Folder {
    root: Arc<Path>,
    handle: Arc<File>,
}

impl Folder {
    pub fn open(root: &Path) -> io::Result<Self> {
        let root = root.canonicalize()?;
        fs::read_dir(&root)?;
        Ok(Self { handle: File::open(&root)?.into(), root: root.into() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Keeps the cache within `limit` and within what the disk can spare. Returns the bytes that remain. It blocks.
    pub fn evict(&self, limit: u64) -> u64 {
        self.evict_to_fit(limit, 0)
    }

    fn evict_to_fit(&self, limit: u64, incoming: u64) -> u64 {
        eviction::evict(&self.root, |cached| {
            DiskSpace::of(&self.root).map_or(limit, |disk| limit.min(disk.room_for_cache(cached, incoming)))
        })
    }

    /// Returns the size of the cache. It blocks.
    pub fn cached_bytes(&self) -> u64 {
        eviction::evict(&self.root, |_| u64::MAX)
    }

    /// Removes the unfinished files that crashed writers left anywhere in the folder. It blocks.
    pub fn tidy(&self) {
        eviction::tidy(&self.root).for_each(drop);
    }

    /// Syncs the folders above `key` to disk. The cache is skipped, because it can be made again after a power cut.
    fn make_durable(&self, key: &str) -> Result<()> {
        if key.starts_with(CACHE_PREFIX) || key.starts_with(BEST_PREFIX) {
            return Ok(());
        }
        Ok(writing::sync_folders(&self.path(key)?, &self.root)?)
    }

    /// The folders at the top stay, because an operator may have made one a link or a mount.
    fn remove_empty_folders_above(&self, key: &str) {
        if let Some((top, _)) = key.trim_end_matches('/').split_once('/') {
            writing::remove_empty_folders(&self.root.join(key), &self.root.join(top));
        }
    }

    fn path(&self, key: &str) -> Result<PathBuf> {
        if !Path::new(key).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(StoreError::Refused { key: key.into(), reason: "is not a path inside the folder" });
        }
        Ok(self.root.join(key))
    }

    /// Opens the file only if the kernel can do so without waiting for the disk. Reads try this first, because a switch
    /// to a blocking thread costs more than reading a popular segment. On `None` they take the blocking path.
    fn open_without_waiting(&self, key: &str, flags: OFlags) -> Option<(File, Metadata)> {
        let resolve = ResolveFlags::BENEATH | ResolveFlags::CACHED;
        let file = File::from(openat2(&self.handle, key, flags | OFlags::CLOEXEC, Mode::empty(), resolve).ok()?);
        let metadata = file.metadata().ok().filter(Metadata::is_file)?;
        Some((file, metadata))
    }

    fn get_without_waiting(&self, key: &str) -> Option<Bytes> {
        let (file, metadata) =
            self.open_without_waiting(key, OFlags::RDONLY).filter(|(_, file)| !use_is_stale(file))?;
        let mut bytes = vec![0; metadata.len() as usize];
        let read = preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT).ok()?;
        (read == bytes.len()).then(|| bytes.into())
    }

    fn use_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let Some(file) = existing(key, File::open(self.path(key)?))? else { return Ok(None) };
        let metadata = file.metadata().map_err(StoreError::unavailable)?;
        if use_is_stale(&metadata) {
            file.set_modified(SystemTime::now()).ok();
        }
        read_range(&file, range.start..range.end.min(metadata.len())).map(Some).map_err(StoreError::unavailable)
    }

    /// Finds the regular file that `key` names. Links are followed only if they stay inside the folder.
    fn find(&self, key: &str) -> Result<Option<(PathBuf, Metadata)>> {
        let Some(path) = existing(key, self.path(key)?.canonicalize())? else { return Ok(None) };
        if !path.starts_with(&self.root) {
            return Err(StoreError::Refused { key: key.into(), reason: "is a link that leads out of the library" });
        }
        Ok(existing(key, path.metadata())?.filter(Metadata::is_file).map(|metadata| (path, metadata)))
    }

    /// Appends the keys under `folder` in byte order, and enters only subfolders that can hold a match. Hidden names
    /// are skipped: they are unfinished blobs, or folders such as `.git`.
    fn walk(&self, folder: &str, prefix: &str, after: &str, limit: usize, keys: &mut Vec<String>) -> io::Result<()> {
        let names = names_in(&self.root.join(folder))?;
        let holds = |key: &str, other: &str| key.ends_with('/') && other.starts_with(key);
        let is_before = |key: &str, other: &str| key < other && !holds(key, other);
        let first = names.partition_point(|name| is_before(&format!("{folder}{name}"), prefix.max(after)));
        let from_first = names[first..].iter().map(|name| format!("{folder}{name}"));
        for key in from_first.take_while(|key| key.starts_with(prefix) || holds(key, prefix)) {
            if keys.len() >= limit {
                break;
            } else if key.ends_with('/') {
                self.walk(&key, prefix, after, limit, keys)?;
            } else if key != after && matches!(self.find(&key), Ok(Some(_))) {
                keys.push(key);
            }
        }
        Ok(())
    }

    async fn with<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Self, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.clone();
        let key = key.to_owned();
        blocking(move || work(&folder, &key)).await
    }
}

/// The version includes the change time, because tools that overwrite a file often restore its modification time.
fn version(file: &Metadata) -> String {
    format!("{}-{}.{}-{}.{}", file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
}

/// The modification time records the last use, because most mounts do not keep access times.
fn use_is_stale(file: &Metadata) -> bool {
    file.modified().is_ok_and(|used| used + USE_RESOLUTION < SystemTime::now())
}

fn existing<T>(key: &str, result: io::Result<T>) -> Result<Option<T>> {
    let cause = match result {
        Ok(found) => return Ok(Some(found)),
        Err(cause) => cause,
    };
    let refused = |reason| Err(StoreError::Refused { key: key.into(), reason });
    match cause.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => Ok(None),
        ErrorKind::PermissionDenied => refused("may not be read by the user that runs the server"),
        _ if rustix::io::Errno::from_io_error(&cause) == Some(rustix::io::Errno::LOOP) => refused("is a loop of links"),
        _ => Err(StoreError::unavailable(cause)),
    }
}

fn read_range(mut file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let length = range.end.saturating_sub(range.start);
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(range.start))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

#[async_trait]
impl BlobReader for Folder {
    async fn head(&self, key: &str) -> Result<Option<BlobInfo>> {
        let found = match self.open_without_waiting(key, OFlags::PATH) {
            Some((_, file)) => Some(file),
            None => self.with(key, Self::find).await?.map(|(_, file)| file),
        };
        Ok(found.map(|file| BlobInfo { size: file.len(), version: version(&file) }))
    }

    async fn read(&self, key: &str, pinned: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        let pinned = pinned.map(str::to_owned);
        self.with(key, move |folder, key| {
            let gone = || StoreError::Gone(key.into());
            let (path, metadata) = folder.find(key)?.ok_or_else(gone)?;
            let file = existing(key, File::open(path))?.ok_or_else(gone)?;
            let bytes =
                read_range(&file, range.start..range.end.min(metadata.len())).map_err(StoreError::unavailable)?;
            // The version is checked after the read, so that a write during the read is noticed too.
            let current = version(&file.metadata().map_err(StoreError::unavailable)?);
            if pinned.is_some_and(|pinned| pinned != current) { Err(gone()) } else { Ok(bytes) }
        })
        .await
    }

    async fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Page<String>> {
        let after = after.unwrap_or_default().to_owned();
        self.with(prefix, move |folder, prefix| {
            let mut keys = Vec::new();
            folder.walk("", prefix, &after, limit + 1, &mut keys).map_err(StoreError::unavailable)?;
            Ok(Page::from_overfetched(keys, limit, |key| key))
        })
        .await
    }
}

#[async_trait]
impl Blobs for Folder {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        if let Some(bytes) = self.get_without_waiting(key) {
            return Ok(Some(bytes));
        }
        let _turn = WHOLE_READS.acquire().await;
        // An earlier reader may have loaded the blob into the page cache meanwhile. Reading it here also saves memory,
        // because each blocking thread would keep that much in its own malloc arena.
        if let Some(bytes) = self.get_without_waiting(key) {
            return Ok(Some(bytes));
        }
        self.with(key, |folder, key| folder.use_range(key, 0..u64::MAX)).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        self.with(key, |folder, key| folder.use_range(key, range)?.ok_or_else(|| StoreError::Gone(key.into()))).await
    }

    async fn create(&self, key: &str, bytes: Bytes) -> Result<Created> {
        self.with(key, move |folder, key| {
            let created = writing::create(&folder.path(key)?, &bytes)?;
            folder.make_durable(key)?;
            Ok(created)
        })
        .await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.with(key, |folder, key| {
            existing(key, fs::remove_file(folder.path(key)?))?;
            folder.remove_empty_folders_above(key);
            Ok(())
        })
        .await
    }

    /// This also deletes unfinished files, which no listing shows.
    async fn delete_under(&self, prefix: &str) -> Result<usize> {
        self.with(prefix, |folder, prefix| {
            let path = folder.path(prefix)?;
            let count = eviction::tidy(&path).count();
            match fs::remove_dir_all(&path) {
                // A writer has just added a blob, which may stay.
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
                removed => drop(existing(prefix, removed)?),
            }
            folder.remove_empty_folders_above(prefix);
            folder.make_durable(prefix)?;
            Ok(count)
        })
        .await
    }

    async fn make_room(&self, bytes: u64) -> Result<()> {
        let folder = self.clone();
        blocking(move || {
            if DiskSpace::of(&folder.root)?.has_room_for_upload(0, bytes) {
                return Ok(());
            }
            let cached = folder.evict_to_fit(u64::MAX, bytes);
            if DiskSpace::of(&folder.root)?.has_room_for_upload(cached, bytes) { Ok(()) } else { Err(StoreError::Full) }
        })
        .await
    }
}
