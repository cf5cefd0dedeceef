//! Who wants a stream: which renditions are watched, and so are made as soon as a piece comes.

use std::time::Duration;

use braidcast_http::Problem;
use braidcast_jobs::MergeAll;
use braidcast_media::Output;
use braidcast_storage::RecordKey;
use futures::future::try_join_all;
use tokio::time::Instant;

use super::StreamName;
use super::recording::{Piece, Recording};
use super::store::encode;
use crate::Front;
use crate::front::data_of;
use crate::limits::{PLAYBACK_DEADLINE, PLAYBACK_PATIENCE};
use crate::problems::Explain;

/// A player loads its playlist about once a target duration. After this many without, it has gone.
const WATCHED_FOR_TARGETS: u32 = 4;
/// However large the crowd, a front writes a mark no more often than this.
const MARK_EVERY: Duration = Duration::from_secs(2);
/// Viewers are never further behind than this, so when a backlog clears, the pieces before are left.
const LATEST_PIECES: usize = 3;

fn partition(name: &StreamName) -> String {
    format!("watched/{}", name.as_str())
}

impl Front {
    pub(super) async fn mark_watched(
        &self,
        name: &StreamName,
        recording: &Recording,
        rendition: &str,
    ) -> Result<(), Problem> {
        let key = RecordKey { partition: partition(name), name: rendition.into() };
        if self.streams.marked.get(&key).is_none_or(|at| at.elapsed() >= MARK_EVERY) {
            self.streams.marked.insert(key.clone(), Instant::now());
            let lasts = Duration::from_secs((WATCHED_FOR_TARGETS * recording.target_seconds).into());
            self.streams.records.put(&key, encode(&()), Some(self.now() + lasts)).await?;
        }
        Ok(())
    }

    pub(super) async fn watched(&self, name: &StreamName) -> Result<Vec<String>, Problem> {
        let marks = self.streams.records.query_up_to(&partition(name), usize::MAX).await?;
        Ok(marks.into_iter().map(|mark| mark.key.name).collect())
    }

    /// One job for all the watched qualities of a piece, and one for its sound. Viewers then join them.
    pub(super) async fn start_watched(
        &self,
        name: &StreamName,
        recording: &Recording,
        pieces: &[Piece],
    ) -> Result<(), Problem> {
        let watched = if pieces.is_empty() { Vec::new() } else { self.watched(name).await? };
        if watched.is_empty() {
            return Ok(());
        }
        let opening = recording.opening(name, &self.ladder);
        let description = self.describe(&opening, Instant::now() + PLAYBACK_PATIENCE).await?;
        let outputs = description.renditions().filter(|(_, rendition)| watched.contains(&rendition.name));
        let outputs: Vec<Output> = outputs.map(|(output, _)| output).collect();
        for piece in &pieces[pieces.len().saturating_sub(LATEST_PIECES)..] {
            let source = piece.source(&opening, piece.place(recording.rate));
            let start = async |together: &[Output]| {
                let rest = piece.segments.len() as u32 - 1;
                let wants: Vec<_> =
                    together.iter().map(|output| self.awaited(*output, PLAYBACK_DEADLINE, rest)).collect();
                self.jobs.ask(&data_of(&source, &together[0], 0), &wants, &MergeAll).await
            };
            let jobs: Vec<_> = outputs.chunk_by(Output::shares_decode_with).map(start).collect();
            try_join_all(jobs).await.explain(&source.key)?;
        }
        Ok(())
    }
}
