//! What users have watched: a history each, to recommend from, and the event log, to learn from.

use std::collections::BTreeMap;
use std::sync::Arc;

use braidcast_storage::{Event, EventLog, RecordKey, Records, Result, WallTime};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::LATEST_SECOND;
use crate::limits::{HISTORY_KEPT, USED_VIEWINGS};

const FORMAT: u32 = 1;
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
    format: u32,
    event: WatchEvent,
}

#[derive(Clone)]
pub struct Viewings(pub Arc<dyn Records>);

fn partition(user: &str) -> String {
    format!("viewings/{user}")
}

/// The latest sorts first. The same viewing, sent again, has the same key.
fn key(event: &WatchEvent) -> RecordKey {
    RecordKey {
        partition: partition(&event.user),
        name: format!("{:012}/{}", LATEST_SECOND as i64 - event.start, event.channel),
    }
}

fn event_in(value: &[u8]) -> Option<WatchEvent> {
    Some(serde_json::from_slice::<Stored>(value).ok()?.event)
}

impl Viewings {
    /// Returns how many were new, or have a later stop than before.
    pub async fn record(&self, mut events: Vec<WatchEvent>) -> Result<usize> {
        events.sort_by_key(|event| event.stop);
        let mut news: BTreeMap<_, _> = events.into_iter().map(|event| (key(&event), event)).collect();
        for record in self.0.get_many(&news.keys().cloned().collect::<Vec<_>>()).await? {
            if event_in(&record.value).is_some_and(|known| known.stop >= news[&record.key].stop) {
                news.remove(&record.key);
            }
        }
        let (count, now) = (news.len(), WallTime::now());
        // The log first: after a crash between the two, a retry logs it again, and training drops the double.
        let write = async |(key, event): (RecordKey, WatchEvent)| {
            EventLog(self.0.clone()).append(now, event.clone()).await?;
            let value = serde_json::to_vec(&Stored { format: FORMAT, event }).expect("plain data serializes");
            self.0.put(&key, value, Some(now + HISTORY_KEPT)).await
        };
        stream::iter(news).map(write).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
        self.0.sync().await?;
        Ok(count)
    }

    pub async fn of(&self, user: &str) -> Result<Vec<WatchEvent>> {
        let records = self.0.query_up_to(&partition(user), USED_VIEWINGS).await?;
        Ok(records.iter().filter_map(|record| event_in(&record.value)).collect())
    }

    /// Returns how many viewings the user's history held.
    pub async fn erase(&self, user: &str) -> Result<usize> {
        let keys: Vec<_> =
            self.0.query_up_to(&partition(user), usize::MAX).await?.into_iter().map(|record| record.key).collect();
        let (count, remove) = (keys.len(), async |key: RecordKey| self.0.remove(&key).await);
        stream::iter(keys).map(remove).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
        EventLog(self.0.clone()).erase::<WatchEvent>(user, WallTime::now()).await?;
        self.0.sync().await?;
        Ok(count)
    }
}
