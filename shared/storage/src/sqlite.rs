use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::{Page, Record, RecordKey, Records, Result, Revision, StoreError, Swapped, WallTime, blocking};

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS records (
        part TEXT, name TEXT, value BLOB NOT NULL, revision INTEGER NOT NULL, expires INTEGER NOT NULL,
        PRIMARY KEY (part, name)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS records_by_expiry ON records (expires);
    PRAGMA user_version = 1;";

/// Records in one file, which any number of processes may share.
pub struct Sqlite(Arc<Mutex<Connection>>);

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> std::result::Result<_, Box<dyn std::error::Error>> {
            // SQLite does not wait for its turn to switch to WAL, so processes that start together take turns here.
            let turn = std::fs::File::create(path.with_extension("lock"))?;
            turn.lock()?;
            let connection = Connection::open(path)?;
            connection.busy_timeout(Duration::from_secs(5))?;
            if connection.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))? == 0 {
                connection.execute_batch(SCHEMA)?;
            }
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            // A checkpoint holds up the write that sets it off, and at the usual 1,000 pages that is one in a hundred.
            connection.pragma_update(None, "wal_autocheckpoint", 8000)?;
            connection.pragma_update(None, "secure_delete", true)?;
            Ok(Self(Arc::new(Mutex::new(connection))))
        };
        open().map_err(|cause| StoreError::unavailable(format_args!("{}: {cause}", path.display())))
    }

    /// Expired records are already invisible; this frees their space.
    pub async fn remove_expired(&self) -> Result<usize> {
        self.with(|db, now| db.execute("DELETE FROM records WHERE expires <= ?1", [now])).await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, i64) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.0.clone();
        blocking(move || {
            let connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
            work(&connection, WallTime::now().0).map_err(StoreError::unavailable)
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
        self.with(move |db, now| {
            let mut get = db.prepare_cached("SELECT * FROM records WHERE part = ?1 AND name = ?2 AND expires > ?3")?;
            let rows = keys.iter().map(|key| get.query_row(params![key.partition, key.name, now], record).optional());
            rows.filter_map(std::result::Result::transpose).collect()
        })
        .await
    }

    async fn swap(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        let RecordKey { partition, name } = key.clone();
        let (revision, expires) = (Revision::random().0, expires.map_or(i64::MAX, |at| at.0));
        self.with(move |db, now| match expected {
            None => db
                .prepare_cached(
                    "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5)
                     ON CONFLICT DO UPDATE SET value = ?3, revision = ?4, expires = ?5 WHERE expires <= ?6",
                )?
                .execute(params![partition, name, value, revision, expires, now]),
            Some(expected) => db
                .prepare_cached(
                    "UPDATE records SET value = ?3, revision = ?4, expires = ?5
                     WHERE part = ?1 AND name = ?2 AND expires > ?6 AND revision = ?7",
                )?
                .execute(params![partition, name, value, revision, expires, now, expected.0]),
        })
        .await
        .map(swapped)
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped> {
        let RecordKey { partition, name } = key.clone();
        self.with(move |db, now| {
            db.prepare_cached("DELETE FROM records WHERE part = ?1 AND name = ?2 AND revision = ?3 AND expires > ?4")?
                .execute(params![partition, name, expected.0, now])
        })
        .await
        .map(swapped)
    }

    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>> {
        let (partition, after) = (partition.to_owned(), after.unwrap_or_default().to_owned());
        let found = self.with(move |db, now| {
            db.prepare_cached(
                "SELECT * FROM records WHERE part = ?1 AND name > ?2 AND expires > ?3 ORDER BY name LIMIT ?4",
            )?
            .query_map(params![partition, after, now, limit as i64 + 1], record)?
            .collect()
        });
        Ok(Page::from_overfetched(found.await?, limit, |record| &record.key.name))
    }

    async fn scrub(&self) -> Result<()> {
        let is_busy: bool =
            self.with(|db, _| db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))).await?;
        if is_busy { Err(StoreError::unavailable("another process holds the log")) } else { Ok(()) }
    }

    /// A commit is in the write-ahead log, which SQLite itself syncs only at a checkpoint.
    async fn sync(&self) -> Result<()> {
        let log = self.with(|db, _| Ok(format!("{}-wal", db.path().unwrap_or_default()))).await?;
        blocking(move || std::fs::File::open(log).and_then(|log| log.sync_data()).map_err(StoreError::unavailable))
            .await
    }
}
