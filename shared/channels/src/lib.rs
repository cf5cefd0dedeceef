//! Stores which channels are on air. An operator or a live stream announces them, and the recommender reads the list.

use std::sync::Arc;
use std::time::Duration;

use braidcast_storage::{RecordKey, Records, Result, Versioned, WallTime};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

const PARTITION: &str = "on-air";
const WRITES_AT_ONCE: usize = 32;
/// Announcements count as in use for this long after the last one. During that time, a channel that is not listed is
/// off air rather than unknown.
const IN_USE_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    pub name: String,
    pub viewers: Option<u32>,
    pub tags: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    channel: Channel,
}

impl Versioned for Stored {
    const FORMAT: u32 = 1;
}

/// Keeps one record for each channel. The record expires unless the channel is announced again.
#[derive(Clone)]
pub struct OnAir(pub Arc<dyn Records>);

fn key(name: &str) -> RecordKey {
    RecordKey { partition: PARTITION.into(), name: name.into() }
}

/// This record exists while announcements are in use.
fn in_use_key() -> RecordKey {
    RecordKey { partition: "on-air-in-use".into(), name: "announced".into() }
}

impl OnAir {
    pub async fn announce(&self, channels: Vec<Channel>, lifetime: Duration) -> Result<()> {
        let now = WallTime::now();
        self.0.put(&in_use_key(), Vec::new(), Some(now + IN_USE_FOR)).await?;
        let write = async |channel: Channel| {
            let key = key(&channel.name);
            let value = Stored { channel }.encode();
            self.0.put(&key, value, Some(now + lifetime)).await
        };
        stream::iter(channels).map(write).buffer_unordered(WRITES_AT_ONCE).try_collect().await
    }

    pub async fn withdraw(&self, names: Vec<String>) -> Result<()> {
        let remove = async |name: String| self.0.remove(&key(&name)).await;
        stream::iter(names).map(remove).buffer_unordered(WRITES_AT_ONCE).try_collect().await
    }

    /// Returns the channels on air, sorted by name. Returns `None` if announcements are not in use.
    pub async fn all(&self) -> Result<Option<Vec<Channel>>> {
        if self.0.get(&in_use_key()).await?.is_none() {
            return Ok(None);
        }
        let records = self.0.query_up_to(PARTITION, usize::MAX).await?;
        Ok(Some(Stored::decode_readable(&records).into_iter().map(|stored| stored.channel).collect()))
    }

    /// Returns those of `names` that are not on air now.
    pub async fn missing(&self, names: &[&str]) -> Result<Vec<String>> {
        let keys: Vec<_> = names.iter().map(|name| key(name)).collect();
        let found = self.0.get_many(&keys).await?;
        let is_missing = |name: &&&str| found.iter().all(|record| record.key.name != **name);
        Ok(names.iter().filter(is_missing).map(|name| name.to_string()).collect())
    }
}
