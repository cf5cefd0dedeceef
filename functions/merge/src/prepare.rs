//! Fills the cache with a video before anyone watches it, and purges a video from the cache.

use std::collections::HashSet;
use std::ops::Range;

use braidcast_http::{Explain, Problem};
use braidcast_jobs::{JobInput, MergeAll, Source, TaskStatus, WaitError, best_folder, video_cache_folder};
use braidcast_media::{BEST_CODECS, Grid, Output, Player, Presentation};
use braidcast_storage::{Blobs, Records};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::best::{Tally, forget_video};
use crate::front::Front;
use crate::library::{Video, check_key};
use crate::limits::API_PATIENCE;
use crate::transit::transit_folder;

/// A player buffers this many of the grid's segments before read-ahead has caught up.
const OPENING_SEGMENTS: u32 = 3;

#[derive(Debug, Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Extent {
    #[default]
    Opening,
    All,
}

impl Extent {
    /// How many of the segments of `cuts` it takes to cover this much of the `grid`.
    fn segments_of(self, cuts: &Grid, grid: &Grid) -> u32 {
        let end = match self {
            Self::Opening => grid.seconds_before(grid.segment_count().min(OPENING_SEGMENTS)),
            Self::All => f64::INFINITY,
        };
        cuts.segments().take_while(|segment| cuts.seconds_before(segment.0) < end).count() as u32
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// The qualities that would otherwise be encoded on demand
    #[default]
    Fast,
    /// The best renditions, in H.264 and AV1
    Best,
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
pub async fn prepare(
    front: &Front,
    key: &str,
    extent: Extent,
    effort: Effort,
    start: bool,
) -> Result<Preparation, Problem> {
    let found = front.library.final_of(front.library.source(key).await?, Instant::now() + API_PATIENCE / 2).await;
    let video = match found {
        Err(WaitError::NotYet) => return Ok(Preparation { complete: false, done: 0, total: None }),
        outcome => outcome.explain(key)?,
    };
    let Video { source, description } = &video;
    let stored = HashSet::<String>::from_iter(front.jobs.blobs.list_all(&source.cache_folder()).await.explain(key)?);
    let is_stored = |output: &Output, segment| stored.contains(&JobInput::of(source, output, segment).blob_key(output));
    let count_of = |output: &Output| extent.segments_of(description.cuts_of(output), &description.grid);

    // A player that names codecs is offered no more fast renditions than the default one. Those that an original
    // replaces are needed only after damage, so they are left to be made on demand.
    let presentation = Presentation::of(description, &front.ladder);
    let mut outputs: Vec<Output> = presentation.offered_to(&Player::default()).outputs().collect();
    let mut inits: Vec<Output> = Vec::new();
    let mut best = Tally::default();
    if effort == Effort::Best {
        outputs.retain(|output| output.encoding().is_none());
        let qualities = BEST_CODECS.into_iter().flat_map(|codec| presentation.qualities_in(codec));
        inits.extend(qualities.filter_map(|quality| quality.encoding()).map(Output::BestInit));
        best = front
            .best
            .prepare(&video, extent.segments_of(&description.long_cuts, &description.grid), start)
            .await
            .explain(key)?;
    }
    inits.extend(outputs.iter().filter_map(Output::init));
    inits.retain(|init| !is_stored(init, 0));
    if start {
        // The qualities start together, so that they share every decode.
        for together in outputs.chunk_by(Output::shares_decode_with) {
            let count = count_of(&together[0]);
            if let Some(first) = (0..count).find(|&segment| !together.iter().all(|output| is_stored(output, segment))) {
                start_jobs(front, source, together, first..count).await.explain(key)?;
            }
        }
        if !inits.is_empty() {
            start_jobs(front, source, &inits, 0..1).await.explain(key)?;
        }
    }
    let Tally { mut done, mut total } = best;
    for output in &outputs {
        done += (0..count_of(output)).filter(|&segment| is_stored(output, segment)).count() as u64;
        total += u64::from(count_of(output));
    }
    Ok(Preparation { complete: done == total && inits.is_empty(), done, total: Some(total) })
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

/// Removes all that was made from any version of a file, which need not exist any more. Its audience is forgotten.
pub async fn purge_cache(blobs: &dyn Blobs, records: &dyn Records, key: &str) -> Result<usize, Problem> {
    check_key(key)?;
    forget_video(records, key).await?;
    let mut removed = 0;
    for folder in [video_cache_folder(key), best_folder(&video_cache_folder(key)), transit_folder(key)] {
        removed += blobs.delete_under(&folder).await.explain(key)?;
    }
    Ok(removed)
}
