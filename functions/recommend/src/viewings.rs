//! Stores what users have watched. Each viewing goes into the user's history, for recommending, and into the event log,
//! for training.

use std::collections::BTreeMap;
use std::sync::Arc;

use braidcast_http::Problem;
use braidcast_storage::{Event, EventLog, RecordKey, Records, Result, Versioned, WallTime, Write, update};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::LATEST_SECOND;
use crate::limits::{HISTORY_KEPT, USED_VIEWINGS, VIEWING_QUOTA};

const WRITES_AT_ONCE: usize = 32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WatchEvent {
    pub user: String,
    pub channel: String,
    pub start: i64,
    pub stop: Option<i64>,
}

impl Event for WatchEvent {
    const KIND: &str = "watch";

    fn user(&self) -> Option<&str> {
        Some(&self.user)
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    event: WatchEvent,
}

impl Versioned for Stored {
    const FORMAT: u32 = 1;
}

#[derive(Clone)]
pub struct Viewings(pub Arc<dyn Records>);

fn partition(user: &str) -> String {
    format!("viewings/{user}")
}

fn usage_key(user: &str) -> RecordKey {
    RecordKey::new(format!("quota/{user}"), "viewings")
}

/// Formats a time so that later times sort first.
fn descending_time(time: i64) -> String {
    format!("{:012}", LATEST_SECOND as i64 - time)
}

/// A viewing that is sent again gets the same key, so it is stored only once.
fn key(event: &WatchEvent) -> RecordKey {
    RecordKey { partition: partition(&event.user), name: format!("{}/{}", descending_time(event.start), event.channel) }
}

impl Viewings {
    /// Returns the events that are new, or that have a later stop than the stored viewing.
    pub async fn changes(&self, mut events: Vec<WatchEvent>) -> Result<Vec<WatchEvent>> {
        events.sort_by_key(|event| event.stop);
        let mut changes: BTreeMap<_, _> = events.into_iter().map(|event| (key(&event), event)).collect();
        for record in self.0.get_many(&changes.keys().cloned().collect::<Vec<_>>()).await? {
            if Stored::decode(&record.value)?.event.stop >= changes[&record.key].stop {
                changes.remove(&record.key);
            }
        }
        Ok(changes.into_values().collect())
    }

    /// Counts viewings against the quota of a user's own tokens. The count is a record, so it holds on Lambda too.
    pub async fn charge(&self, user: &str, viewings: usize) -> std::result::Result<(), Problem> {
        if viewings == 0 {
            return Ok(());
        }
        let decide = |stored: Option<&[u8]>| {
            let usage = stored.and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default();
            let usage = VIEWING_QUOTA.spend(usage, viewings as u64, WallTime::now())?;
            let value = serde_json::to_vec(&usage).expect("plain data serializes");
            Ok((Write::Put { value, expires: Some(usage.until) }, ()))
        };
        update(&*self.0, &usage_key(user), decide).await
    }

    pub async fn record(&self, changes: Vec<WatchEvent>) -> Result<()> {
        let now = WallTime::now();
        // The log is written first. After a crash between the two writes, a retry logs the event again, and training
        // drops the duplicate.
        let write = async |event: WatchEvent| {
            EventLog(self.0.clone()).append(now, event.clone()).await?;
            let key = key(&event);
            let value = Stored { event }.encode();
            self.0.put(&key, value, Some(now + HISTORY_KEPT)).await
        };
        stream::iter(changes).map(write).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
        self.0.sync().await
    }

    /// Returns the user's latest viewings that had started by `now`.
    pub async fn of(&self, user: &str, now: i64) -> Result<Vec<WatchEvent>> {
        let records = self.0.query(&partition(user), Some(&descending_time(now)), USED_VIEWINGS).await?.items;
        Ok(Stored::decode_readable(&records).into_iter().map(|stored| stored.event).collect())
    }

    /// Erases everything that is stored about a user. Returns how many viewings their history held.
    pub async fn erase(&self, user: &str) -> Result<usize> {
        let count = self.0.clear(&partition(user)).await?;
        self.0.remove(&usage_key(user)).await?;
        EventLog(self.0.clone()).erase::<WatchEvent>(user, WallTime::now()).await?;
        self.0.scrub().await?;
        Ok(count)
    }
}
