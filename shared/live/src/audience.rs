//! Which renditions of a stream are watched. Those are encoded as soon as a piece comes.

use std::sync::Arc;
use std::time::Duration;

use braidcast_storage::{RecordKey, Records, Result, WallTime};
use quick_cache::sync::Cache;

use crate::StreamName;
use crate::model::Recording;

/// A player loads its playlist about once a target duration. After this many without a load, it has gone.
const WATCHED_FOR_TARGETS: u32 = 4;
/// However large the crowd, a front writes a mark no more often than this.
const MARK_EVERY: Duration = Duration::from_secs(2);
const REMEMBERED_MARKS: usize = 1024;

/// One empty record for each watched rendition, which expires by itself.
pub struct Audience {
    records: Arc<dyn Records>,
    /// When this front last wrote each.
    marked: Cache<RecordKey, WallTime>,
}

fn partition(name: &StreamName) -> String {
    format!("watched/{}", name.as_str())
}

impl Audience {
    pub fn new(records: Arc<dyn Records>) -> Self {
        Self { records, marked: Cache::new(REMEMBERED_MARKS) }
    }

    /// Without a mark, segments are still made when they are asked for. So this never fails a viewer.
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
