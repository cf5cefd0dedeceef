//! Filling the cache with a video before anyone watches it, and emptying it.

use std::collections::HashSet;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use braidcast_http::play_path::cdn_prefix;
use braidcast_http::{Operator, Problem};
use braidcast_jobs::{MergeAll, Source, Standing, WaitError};
use braidcast_media::Output;
use braidcast_storage::Blobs;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::Front;
use crate::library::check_key;
use crate::limits::API_PATIENCE;
use braidcast_http::Explain;
use braidcast_jobs::Data;

/// What a player buffers before read-ahead has caught up.
const OPENING_SEGMENTS: u32 = 3;

#[derive(Debug, Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Extent {
    #[default]
    Opening,
    All,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Preparation {
    pub complete: bool,
    /// Segments in the cache, over all renditions.
    pub done: u64,
    /// Unknown while the file is being indexed.
    pub total: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Purged {
    /// Blobs.
    removed: usize,
}

impl Front {
    /// Says how much of the extent is in the cache. With `start` it also sets workers going on the rest, from the
    /// first gap; a call while they are at it joins them.
    pub async fn prepare(&self, key: &str, extent: Extent, start: bool) -> Result<Preparation, Problem> {
        let source = self.source(key).await?;
        let description = match self.descriptions.get(&source, Instant::now() + API_PATIENCE / 2).await {
            Err(WaitError::NotYet) => return Ok(Preparation { complete: false, done: 0, total: None }),
            outcome => outcome.explain(key)?,
        };
        let count = description.grid.segment_count().min(if matches!(extent, Extent::All) {
            u32::MAX
        } else {
            OPENING_SEGMENTS
        });
        let stored =
            HashSet::<String>::from_iter(self.jobs.blobs.list_all(&source.edition_prefix()).await.explain(key)?);
        let is_stored =
            |output: &Output, segment| stored.contains(&Data::of(&source, output, segment).blob_key(output));

        let outputs: Vec<Output> = description.renditions().map(|(output, _)| output).collect();
        // The qualities start together, so that they share every decode.
        for together in outputs.chunk_by(Output::shares_decode_with).filter(|_| start) {
            let Some(first) = (0..count).find(|&segment| !together.iter().all(|output| is_stored(output, segment)))
            else {
                continue;
            };
            let wants: Vec<_> =
                together.iter().map(|&output| self.jobs.awaited(output, API_PATIENCE, count - first - 1)).collect();
            for standing in
                self.jobs.ask(&Data::of(&source, &together[0], first), &wants, &MergeAll).await.explain(key)?
            {
                if let Standing::Failed(failure) = standing {
                    return Err(WaitError::Failed(failure)).explain(key);
                }
            }
        }
        let done =
            outputs.iter().map(|output| (0..count).filter(|&segment| is_stored(output, segment)).count() as u64).sum();
        let total = u64::from(count) * outputs.len() as u64;
        Ok(Preparation { complete: done == total, done, total: Some(total) })
    }
}

/// Removes all that was made from any version of a file, which need not exist any more.
pub async fn purge_cache(blobs: &dyn Blobs, key: &str) -> Result<usize, Problem> {
    check_key(key)?;
    blobs.delete_under(&Source::cache_prefix(key)).await.explain(key)
}

/// Encode a video's opening, or all of it, ahead of its viewers
///
/// POST starts the work or, if it has stopped, resumes it. GET only reports.
#[utoipa::path(
    method(get, post),
    path = "/v1/videos/{key}/prepare",
    params(("key" = String, Path), ("extent" = Option<Extent>, Query)),
    responses((status = 200, body = Preparation, description = "Complete"), (status = 202, body = Preparation, description = "Not yet"))
)]
pub async fn prepare(front: &Front, _: Operator, key: &str, extent: Extent, start: bool) -> Result<Response, Problem> {
    let preparation = front.prepare(key, extent, start).await?;
    Ok((if preparation.complete { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(preparation)).into_response())
}

/// Remove what was made from a video
#[utoipa::path(post, path = "/v1/videos/{key}/purge", params(("key" = String, Path)), responses((status = 200, body = Purged)))]
pub async fn purge(front: &Front, _: Operator, key: &str) -> Result<Response, Problem> {
    let removed = purge_cache(&*front.jobs.blobs, key).await?;
    front.cdn.invalidate(&cdn_prefix(key)).await?;
    Ok(Json(Purged { removed }).into_response())
}
