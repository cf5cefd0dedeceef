//! Maintains a state folder: evicts from the cache to fit its limit and the disk, and removes expired records.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use braidcast_storage::{DiskSpace, Folder, Records, Sqlite};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

/// A sweep finds what the running total misses: other servers' writes to this folder, and the probe's indexes.
const SWEEP_EVERY: Duration = Duration::from_secs(300);
/// Another program can fill the disk at any moment.
const CHECK_DISK_EVERY: Duration = Duration::from_millis(500);
const TIDY_RECORDS_EVERY: Duration = Duration::from_secs(60);

pub struct Caretaker {
    limit: u64,
    blobs: Folder,
    records: Arc<Sqlite>,
    /// The cache's bytes at the last sweep, plus what this process's workers have stored since.
    cached: AtomicU64,
    grew: Notify,
}

impl Caretaker {
    pub fn new(blobs: Folder, records: Arc<Sqlite>, limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, blobs, records, cached: 0.into(), grew: Notify::new() })
    }

    /// Starts evicting and tidying. Only a server does this, because another command may not know the server's limit.
    pub fn start(self: Arc<Self>) {
        self.refill_ballast();
        let blobs = self.blobs.clone();
        // Unlike a blocking task, a plain thread does not delay the server's exit.
        std::thread::spawn(move || blobs.tidy());
        tokio::spawn(self.clone().evict_for_ever());
        tokio::spawn(self.tidy_records_for_ever());
    }

    async fn evict_for_ever(self: Arc<Self>) {
        loop {
            let blobs = self.blobs.clone();
            let limit = self.limit;
            self.recount(move || blobs.evict(limit)).await;
            let next_sweep = Instant::now() + SWEEP_EVERY;
            loop {
                timeout(CHECK_DISK_EVERY, self.grew.notified()).await.ok();
                if self.is_full() || Instant::now() >= next_sweep {
                    break;
                }
            }
        }
    }

    async fn tidy_records_for_ever(self: Arc<Self>) {
        loop {
            // Scrubbing also gives the write-ahead log's space back.
            if let Err(error) = self.records.remove_expired().await.and(self.records.scrub().await) {
                tracing::warn!(%error, "could not tidy the records");
            }
            tokio::time::sleep(TIDY_RECORDS_EVERY).await;
            self.refill_ballast();
        }
    }

    fn refill_ballast(&self) {
        if let Err(error) = self.records.refill_ballast() {
            tracing::warn!(%error, "could not set disk space aside for deletes");
        }
    }

    pub async fn measure(&self) {
        let blobs = self.blobs.clone();
        self.recount(move || blobs.cached_bytes()).await;
    }

    async fn recount(&self, walk: impl FnOnce() -> u64 + Send + 'static) {
        self.cached.store(0, Relaxed);
        self.stored(spawn_blocking(walk).await.unwrap_or(0));
    }

    pub fn stored(&self, bytes: u64) {
        self.cached.fetch_add(bytes, Relaxed);
        if self.is_full() {
            self.grew.notify_one();
        }
    }

    /// The most that the cache may hold now: its limit, or less if the disk is nearly full.
    pub fn room(&self) -> u64 {
        let on_disk = DiskSpace::of(self.blobs.root()).map(|disk| disk.room_for_cache(self.cached.load(Relaxed), 0));
        self.limit.min(on_disk.unwrap_or(u64::MAX))
    }

    pub fn is_full(&self) -> bool {
        self.cached.load(Relaxed) > self.room()
    }
}
