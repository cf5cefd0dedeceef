//! Fills the cache with a video before anyone watches it, and purges a video from the cache.

use std::collections::HashSet;
use std::ops::Range;

use braidcast_http::{Explain, Problem};
use braidcast_jobs::{JobInput, MergeAll, Source, TaskStatus, WaitError, video_cache_folder};
use braidcast_media::{Output, Player, Presentation};
use braidcast_storage::Blobs;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::front::Front;
use crate::library::{Video, check_key};
use crate::limits::API_PATIENCE;
use crate::originals::transit_folder;

/// A player buffers this many segments before read-ahead has caught up.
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
    /// Null while the file is being indexed.
    pub total: Option<u64>,
}

/// Says how much of the extent is in the cache.
///
/// With `start`, it also starts jobs from the first missing segment on, or joins the jobs that are already running.
pub async fn prepare(front: &Front, key: &str, extent: Extent, start: bool) -> Result<Preparation, Problem> {
    let found = front.library.final_of(front.library.source(key).await?, Instant::now() + API_PATIENCE / 2).await;
    let Video { source, description } = match found {
        Err(WaitError::NotYet) => return Ok(Preparation { complete: false, done: 0, total: None }),
        outcome => outcome.explain(key)?,
    };
    let count = match extent {
        Extent::Opening => description.grid.segment_count().min(OPENING_SEGMENTS),
        Extent::All => description.grid.segment_count(),
    };
    let stored = HashSet::<String>::from_iter(front.jobs.blobs.list_all(&source.cache_folder()).await.explain(key)?);
    let is_stored =
        |output: &Output, segment| stored.contains(&JobInput::of(&source, output, segment).blob_key(output));

    // A player that names codecs is offered no more encoded renditions than the default one. Those that an original
    // replaces are needed only after damage, so they are left to be made on demand.
    let offered = Presentation::of(&description, &front.ladder).offered_to(&Player::default());
    let outputs: Vec<Output> = offered.outputs().collect();
    let missing_inits: Vec<Output> =
        outputs.iter().filter_map(Output::init).filter(|init| !is_stored(init, 0)).collect();
    if start {
        // The qualities start together, so that they share every decode.
        for together in outputs.chunk_by(Output::shares_decode_with) {
            if let Some(first) = (0..count).find(|&segment| !together.iter().all(|output| is_stored(output, segment))) {
                start_jobs(front, &source, together, first..count).await.explain(key)?;
            }
        }
        if !missing_inits.is_empty() {
            start_jobs(front, &source, &missing_inits, 0..1).await.explain(key)?;
        }
    }
    let done_of = |output| (0..count).filter(|&segment| is_stored(output, segment)).count() as u64;
    let done = outputs.iter().map(done_of).sum();
    let total = u64::from(count) * outputs.len() as u64;
    Ok(Preparation { complete: done == total && missing_inits.is_empty(), done, total: Some(total) })
}

/// The outputs must all be made from the same part of a segment.
async fn start_jobs(front: &Front, source: &Source, outputs: &[Output], segments: Range<u32>) -> Result<(), WaitError> {
    let read_ahead = segments.len() as u32 - 1;
    let tasks: Vec<_> = outputs.iter().map(|&output| front.jobs.awaited(output, API_PATIENCE, read_ahead)).collect();
    for status in front.jobs.ask(&JobInput::of(source, &outputs[0], segments.start), &tasks, &MergeAll).await? {
        if let TaskStatus::Failed(failure) = status {
            return Err(WaitError::Failed(failure));
        }
    }
    Ok(())
}

/// Removes all that was made from any version of a file, which need not exist any more.
pub async fn purge_cache(blobs: &dyn Blobs, key: &str) -> Result<usize, Problem> {
    check_key(key)?;
    let cached = blobs.delete_under(&video_cache_folder(key)).await.explain(key)?;
    Ok(cached + blobs.delete_under(&transit_folder(key)).await.explain(key)?)
}
