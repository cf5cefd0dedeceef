//! Records why uploads were refused. FFmpeg never reads a response, so the operator must be able to look it up.

use std::sync::Arc;
use std::time::Duration;

use braidcast_http::Problem;
use braidcast_storage::{RecordKey, Records, WallTime, Write, update};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::StreamName;
use crate::limits::MAX_UPLOAD_NAME_BYTES;
use crate::store::{decode, decode_all, encode};

const KEPT_FOR: Duration = Duration::from_secs(86_400);
/// A refusal is written at most this often, because anyone can cause one by sending a wrong key.
const NOTE_EVERY: Duration = Duration::from_secs(2);

/// The latest upload that was refused with this status.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    /// When it was refused, in Unix seconds.
    at: i64,
    file: String,
    status: u16,
    detail: String,
}

pub struct Refusals(pub Arc<dyn Records>);

fn partition(name: &StreamName) -> String {
    format!("refusals/{}", name.as_str())
}

impl Refusals {
    /// A failure to store the note is only logged, so that the sender still gets the refusal itself.
    pub async fn note(&self, name: &StreamName, file: &str, problem: &Problem, now: WallTime) {
        tracing::info!(video = name.video_key(), problem.status, problem.detail, "refused an upload");
        let file = file.chars().take(MAX_UPLOAD_NAME_BYTES).collect();
        let refusal = Refusal { at: now.0 / 1000, file, status: problem.status, detail: problem.detail.clone() };
        let decide = |stored: Option<&[u8]>| {
            let last = stored.map(decode::<Refusal>).transpose()?;
            if last.is_some_and(|last| now < WallTime(last.at * 1000) + NOTE_EVERY) {
                return Ok::<_, Problem>((Write::Nothing, ()));
            }
            Ok((Write::Put { value: encode(&refusal), expires: Some(now + KEPT_FOR) }, ()))
        };
        let key = RecordKey::new(partition(name), problem.status.to_string());
        if let Err(error) = update(&*self.0, &key, decide).await {
            tracing::warn!(%error, "could not note a refused upload");
        }
    }

    /// Returns the refusals, newest first.
    pub async fn list(&self, name: &StreamName) -> Result<Vec<Refusal>, Problem> {
        let mut refusals: Vec<Refusal> = decode_all(&self.0.query_up_to(&partition(name), usize::MAX).await?)?;
        refusals.sort_by_key(|refusal| -refusal.at);
        Ok(refusals)
    }

    pub async fn forget(&self, name: &StreamName) -> Result<(), Problem> {
        Ok(self.0.clear(&partition(name)).await.map(drop)?)
    }
}
