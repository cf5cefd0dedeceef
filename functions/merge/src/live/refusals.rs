//! Why uploads were refused. FFmpeg never reads an answer, so its operator has to be told some other way.

use std::time::Duration;

use braidcast_http::Problem;
use braidcast_storage::{RecordKey, WallTime};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::StreamName;
use super::store::{decode, encode};
use crate::Front;
use crate::limits::MAX_UPLOAD_NAME_BYTES;

const KEPT_FOR: Duration = Duration::from_secs(86_400);
/// Anyone can send a wrong key, and must not be able to make us write for each.
const NOTE_EVERY: Duration = Duration::from_secs(2);

/// The latest upload that was refused with this status.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    /// Unix seconds.
    at: i64,
    file: String,
    status: u16,
    detail: String,
}

fn partition(name: &StreamName) -> String {
    format!("refusals/{}", name.as_str())
}

impl Front {
    /// The refusal itself matters more than the note of it, so this does not fail.
    pub(super) async fn note_refusal(&self, name: &StreamName, file: &str, problem: &Problem) {
        let (key, now) = (RecordKey { partition: partition(name), name: problem.status.to_string() }, self.now());
        let note = async {
            let last = self.streams.records.get(&key).await?.map(|record| decode::<Refusal>(&record)).transpose()?;
            if last.is_none_or(|last| WallTime(last.at * 1000) + NOTE_EVERY <= now) {
                let file = file.chars().take(MAX_UPLOAD_NAME_BYTES).collect();
                let refusal =
                    Refusal { at: now.0 / 1000, file, status: problem.status, detail: problem.detail.clone() };
                self.streams.records.put(&key, encode(&refusal), Some(now + KEPT_FOR)).await?;
            }
            Ok::<_, Problem>(())
        };
        if let Err(error) = note.await {
            tracing::warn!(%error, "could not note a refused upload");
        }
    }

    /// The latest first.
    pub(super) async fn refusals(&self, name: &StreamName) -> Result<Vec<Refusal>, Problem> {
        let records = self.streams.records.query_up_to(&partition(name), usize::MAX).await?;
        let mut refusals: Vec<Refusal> = records.iter().map(decode).collect::<Result<_, _>>()?;
        refusals.sort_by_key(|refusal| -refusal.at);
        Ok(refusals)
    }

    pub(super) async fn forget_refusals(&self, name: &StreamName) -> Result<(), Problem> {
        for record in self.streams.records.query_up_to(&partition(name), usize::MAX).await? {
            self.streams.records.remove(&record.key).await?;
        }
        Ok(())
    }
}
