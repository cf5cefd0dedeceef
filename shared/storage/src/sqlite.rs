//! The record store in a SQLite file.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, params};

use crate::ballast::Ballast;
use crate::{DiskSpace, Page, Record, RecordKey, Records, Result, Revision, StoreError, Swapped, WallTime, blocking};

const PAGE_BYTES: u64 = 4096;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// Expired records go in batches of this many, so that no other write waits long and the log stays small.
const EXPIRED_PER_BATCH: usize = 1000;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS records (
        part TEXT, name TEXT, value BLOB NOT NULL, revision INTEGER NOT NULL, expires INTEGER NOT NULL,
        PRIMARY KEY (part, name)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS records_by_expiry ON records (expires);
    PRAGMA user_version = 1;";

const INSERT: &str = "
    INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5)
    ON CONFLICT DO UPDATE SET value = ?3, revision = ?4, expires = ?5 WHERE expires <= ?6";
const UPDATE: &str = "
    UPDATE records SET value = ?3, revision = ?4, expires = ?5
    WHERE part = ?1 AND name = ?2 AND expires > ?6 AND revision = ?7";
const DELETE: &str = "DELETE FROM records WHERE part = ?1 AND name = ?2 AND revision = ?3 AND expires > ?4";
const QUERY: &str = "SELECT * FROM records WHERE part = ?1 AND name > ?2 AND expires > ?3 ORDER BY name LIMIT ?4";

/// Records in one file, which any number of processes may share.
pub struct Sqlite(Arc<Database>);

struct Database {
    path: PathBuf,
    connection: Mutex<Connection>,
    ballast: Ballast,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error() {
            Some(cause) if cause.code == ErrorCode::DiskFull => Self::Full,
            Some(cause) if cause.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE => Self::Full,
            _ => Self::unavailable(error),
        }
    }
}

fn connect(path: &Path, disk: DiskSpace) -> Result<Connection> {
    // SQLite's switch to WAL fails if the database is busy, so processes that start together take turns here.
    let lock_file = File::create(path.with_extension("lock"))?;
    lock_file.lock()?;
    // SQLite gives its log the permissions of the database.
    if !path.exists() {
        File::options().write(true).create_new(true).mode(0o600).open(path)?;
    }
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    if connection.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))? == 0 {
        connection.execute_batch(SCHEMA)?;
    }
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    // A checkpoint delays the write that triggers it. At SQLite's default of 1,000 pages, that is one write in a
    // hundred.
    connection.pragma_update(None, "wal_autocheckpoint", (disk.log_bytes() / PAGE_BYTES).max(1) as i64)?;
    connection.pragma_update(None, "journal_size_limit", disk.log_bytes() as i64)?;
    connection.pragma_update(None, "secure_delete", true)?;
    Ok(connection)
}

/// Folds the log into the database. `mode` is `RESTART` to use the log's space again, or `TRUNCATE` to give it up.
fn checkpoint(connection: &Connection, mode: &str) -> Result<()> {
    let is_busy: bool = connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.get(0))?;
    if is_busy { Err(StoreError::unavailable("another process holds the log")) } else { Ok(()) }
}

impl Sqlite {
    /// Opens the database even on a full disk, so that a server can start and delete.
    pub fn open(path: &Path) -> Result<Self> {
        let disk = DiskSpace::of(path.parent().expect("a file lies in a folder"))?;
        let ballast = Ballast::beside(path, disk);
        let connection = loop {
            match connect(path, disk) {
                Err(StoreError::Full) if ballast.release_some() => {}
                connection => break Mutex::new(connection?),
            }
        };
        Ok(Self(Arc::new(Database { path: path.into(), connection, ballast })))
    }

    /// Sets disk space aside for deletes, unless that is done already or the disk cannot spare it.
    pub fn refill_ballast(&self) -> Result<()> {
        Ok(self.0.ballast.refill()?)
    }

    /// Expired records are already invisible. This frees their space.
    pub async fn remove_expired(&self) -> Result<usize> {
        const BATCH: &str =
            "DELETE FROM records WHERE (part, name) IN (SELECT part, name FROM records WHERE expires <= ?1 LIMIT ?2)";
        let mut total = 0;
        loop {
            let removed =
                self.with_connection(|db, now| Ok(db.execute(BATCH, [now, EXPIRED_PER_BATCH as i64])?)).await?;
            total += removed;
            if removed < EXPIRED_PER_BATCH {
                return Ok(total);
            }
        }
    }

    /// Runs `work` with the connection and the current time. On a full disk it retries: first after reusing the log's
    /// space, and then after each step of ballast that it releases.
    async fn with_connection<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection, i64) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = self.0.clone();
        blocking(move || {
            let connection = database.connection.lock().unwrap_or_else(PoisonError::into_inner);
            let attempt = || work(&connection, WallTime::now().0);
            let mut outcome = attempt();
            while matches!(outcome, Err(StoreError::Full)) {
                checkpoint(&connection, "RESTART").ok();
                outcome = attempt();
                if matches!(outcome, Err(StoreError::Full)) && !database.ballast.release_some() {
                    break;
                }
            }
            outcome
        })
        .await
    }
}

fn record(row: &Row) -> rusqlite::Result<Record> {
    let key = RecordKey { partition: row.get("part")?, name: row.get("name")? };
    Ok(Record { key, value: row.get("value")?, revision: Revision(row.get("revision")?) })
}

fn swapped(rows: usize) -> Swapped {
    if rows == 1 { Swapped::Done } else { Swapped::Conflict }
}

#[async_trait]
impl Records for Sqlite {
    async fn get(&self, key: &RecordKey) -> Result<Option<Record>> {
        Ok(self.get_many(std::slice::from_ref(key)).await?.pop())
    }

    async fn get_many(&self, keys: &[RecordKey]) -> Result<Vec<Record>> {
        let keys: std::collections::BTreeSet<_> = keys.iter().cloned().collect();
        self.with_connection(move |db, now| {
            let mut get = db.prepare_cached("SELECT * FROM records WHERE part = ?1 AND name = ?2 AND expires > ?3")?;
            let rows = keys.iter().map(|key| get.query_row(params![key.partition, key.name, now], record).optional());
            Ok(rows.filter_map(std::result::Result::transpose).collect::<rusqlite::Result<_>>()?)
        })
        .await
    }

    async fn swap_to(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        revision: Revision,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        let RecordKey { partition, name } = key.clone();
        let Revision(revision) = revision;
        let expires = expires.map_or(i64::MAX, |at| at.0);
        // New records are refused early, so that the ballast is spent only on changes that do not grow the database.
        if expected.is_none() && !DiskSpace::of(&self.0.path)?.has_room_for_records() {
            return Err(StoreError::Full);
        }
        let write = self.with_connection(move |db, now| {
            let rows = match expected {
                None => db.prepare_cached(INSERT)?.execute(params![partition, name, value, revision, expires, now]),
                Some(Revision(expected)) => db
                    .prepare_cached(UPDATE)?
                    .execute(params![partition, name, value, revision, expires, now, expected]),
            };
            Ok(swapped(rows?))
        });
        write.await
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped> {
        let RecordKey { partition, name } = key.clone();
        self.with_connection(move |db, now| {
            Ok(swapped(db.prepare_cached(DELETE)?.execute(params![partition, name, expected.0, now])?))
        })
        .await
    }

    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>> {
        let partition = partition.to_owned();
        let after = after.unwrap_or_default().to_owned();
        let found = self.with_connection(move |db, now| {
            let mut query = db.prepare_cached(QUERY)?;
            let rows = query.query_map(params![partition, after, now, limit as i64 + 1], record)?;
            Ok(rows.collect::<rusqlite::Result<_>>()?)
        });
        Ok(Page::from_overfetched(found.await?, limit, |record| &record.key.name))
    }

    /// On a full disk the log is not truncated. Another program could take the space, which the next delete needs.
    async fn scrub(&self) -> Result<()> {
        let mode = if DiskSpace::of(&self.0.path)?.has_room_for_records() { "TRUNCATE" } else { "RESTART" };
        self.with_connection(move |db, _| checkpoint(db, mode)).await
    }

    /// A commit is in the write-ahead log, which SQLite itself syncs only at a checkpoint.
    async fn sync(&self) -> Result<()> {
        let log = self.with_connection(|db, _| Ok(format!("{}-wal", db.path().unwrap_or_default()))).await?;
        blocking(move || Ok(File::open(log)?.sync_data()?)).await
    }
}
