//! Tracks which renditions of a stream are watched, so that they can be encoded as soon as a piece arrives.

use std::sync::Arc;
use std::time::Duration;

use braidcast_storage::{RecordKey, Records, Result, WallTime};
use quick_cache::sync::Cache;

use crate::StreamName;
use crate::model::Recording;

/// A player loads its playlist about once per target duration. After this many without a load, it counts as gone.
const WATCHED_FOR_TARGETS: u32 = 4;
/// A front writes each mark at most this often, however many viewers there are.
const MARK_EVERY: Duration = Duration::from_secs(2);
const REMEMBERED_MARKS: usize = 1024;

/// Stores a *mark* for each watched rendition: an empty record that expires by itself.
pub struct Audience {
    records: Arc<dyn Records>,
    /// The time at which this front last wrote each mark.
    marked: Cache<RecordKey, WallTime>,
}

fn partition(name: &StreamName) -> String {
    format!("watched/{}", name.as_str())
}

impl Audience {
    pub fn new(records: Arc<dyn Records>) -> Self {
        Self { records, marked: Cache::new(REMEMBERED_MARKS) }
    }

    /// A failure is only logged: without a mark, segments are still encoded when a viewer asks for them.
    pub async fn mark(&self, name: &StreamName, recording: &Recording, rendition: &str, now: WallTime) {
        let key = RecordKey::new(partition(name), rendition);
        if self.marked.get(&key).is_some_and(|at| now < at + MARK_EVERY) {
            return;
        }
        self.marked.insert(key.clone(), now);
        let lifetime = Duration::from_secs((WATCHED_FOR_TARGETS * recording.target_seconds).into());
        if let Err(error) = self.records.put(&key, Vec::new(), Some(now + lifetime)).await {
            tracing::warn!(%error, "could not mark a rendition as watched");
        }
    }

    pub async fn watched(&self, name: &StreamName) -> Result<Vec<String>> {
        let marks = self.records.query_up_to(&partition(name), usize::MAX).await?;
        Ok(marks.into_iter().map(|mark| mark.key.name).collect())
    }

    pub async fn forget(&self, name: &StreamName) -> Result<()> {
        self.records.clear(&partition(name)).await.map(drop)
    }
}
