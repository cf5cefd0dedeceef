//! What is made with what, and how far ahead of a viewer: by the predictor, or by a simple rule where there is none.

use std::sync::Arc;
use std::time::Duration;

use braidcast_jobs::{Data, MergeAll, Planner, Source, WaitError, Want};
use braidcast_media::{Description, Output, SegmentIndex};
use braidcast_models::Current;
use braidcast_storage::WallTime;
use futures::future::try_join_all;
use tokio::time::Instant;

use crate::Front;
use crate::limits::MAX_READ_AHEAD;
use crate::predictor::{Capacity, Predictor};
use braidcast_jobs::limits::PLAYBACK_DEADLINE;

/// How many segments back a viewer's trail is followed.
const TRAIL: u32 = 2;
/// Sooner than a player asks for its next segment.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub enum Policy {
    Predicted(Arc<Current>, Capacity),
    /// Merge everything, and read ahead by a fixed rule.
    Simple,
    /// Every output is a job of its own, made when it is asked for: the baseline that merging is measured against.
    NeverMerge,
}

/// The policy, applied to one segment.
pub(crate) enum Plan {
    Predicted(Predictor),
    Simple,
    NeverMerge,
}

impl Plan {
    /// For answers to name.
    pub fn name(&self) -> String {
        match self {
            Self::Predicted(predictor) => predictor.model.version.clone(),
            Self::Simple | Self::NeverMerge => "simple-rule".into(),
        }
    }

    pub fn planner(&self) -> &dyn Planner {
        struct MergeNone;
        impl Planner for MergeNone {
            fn merges(&self, _: &[Want], _: &Want, _: WallTime) -> bool {
                false
            }
        }
        match self {
            Self::Predicted(predictor) => predictor,
            Self::Simple => &MergeAll,
            Self::NeverMerge => &MergeNone,
        }
    }
}

/// The segments to make after `segment`, when the `trail` before it were watched in a row.
///
/// After a seek that is one, since the viewer may seek again. It doubles as they stay, and then runs to the end of
/// the source's GOP, because a job that started in the middle of one would decode its beginning again.
fn window(segment: u32, trail: u32, segment_count: u32, fresh_starts: Option<&[SegmentIndex]>) -> u32 {
    let mut end = segment + 1 + (1 << trail);
    if let Some(starts) = fresh_starts.filter(|_| trail > 0) {
        end = starts.get(starts.partition_point(|start| start.0 < end)).map_or(segment_count, |start| start.0);
    }
    (end.min(segment_count) - segment - 1).min(MAX_READ_AHEAD)
}

impl Front {
    /// Waits for the model, for a caller that is in no hurry.
    pub(crate) async fn load_model(&self) {
        if let Policy::Predicted(current, _) = &self.policy {
            current.get().await;
        }
    }

    /// Until the model has loaded, the simple rule stands in for it.
    pub(crate) async fn plan(&self, data: &Data, description: &Description) -> Plan {
        let (current, capacity, segment) = match (&self.policy, data.part) {
            (Policy::Predicted(current, capacity), braidcast_jobs::Part::Video(segment)) => {
                (current, *capacity, segment)
            }
            (Policy::NeverMerge, _) => return Plan::NeverMerge,
            _ => return Plan::Simple,
        };
        let predictor = current.get_if_loaded().await.zip(description.footage(data.source.own_bytes(), segment));
        predictor.map_or(Plan::Simple, |(model, footage)| Plan::Predicted(Predictor { model, footage, capacity }))
    }

    /// A viewer's own task first, then any that is worth making with it.
    pub(crate) async fn wants(
        &self,
        plan: &Plan,
        source: &Source,
        description: &Description,
        output: Output,
        segment: u32,
    ) -> Vec<Want> {
        let (trail, count) = (self.trail(source, output, segment).await.unwrap_or(0), description.grid.segment_count());
        let by_rule = || {
            let fresh_starts =
                description.video.as_ref().filter(|_| output.encoding().is_some()).map(|video| &video.fresh_starts[..]);
            window(segment, trail, count, fresh_starts)
        };
        let (read_ahead, neighbour) = match plan {
            Plan::NeverMerge => (0, None),
            Plan::Simple => (by_rule(), None),
            Plan::Predicted(predictor) => {
                let catch_ups = (segment + 1..count)
                    .filter_map(|later| Some(description.footage(source.own_bytes(), SegmentIndex(later))?.catch_up));
                let lower = description
                    .qualities()
                    .iter()
                    .map(|quality| Output::Quality(quality.encoding))
                    .skip_while(|each| *each != output)
                    .nth(1);
                // A live stream is encoded only in the qualities that are watched.
                let neighbour =
                    lower.filter(|lower| source.feed.is_none() && predictor.adds_neighbour(output, *lower, trail));
                (predictor.read_ahead(output, trail, catch_ups).unwrap_or_else(by_rule), neighbour)
            }
        };
        [self.jobs.awaited(output, PLAYBACK_DEADLINE, read_ahead)]
            .into_iter()
            .chain(neighbour.map(|output| Want { output, due: None, read_ahead: 0 }))
            .collect()
    }

    /// The trail is read from the cache, which is the same whichever front, or CDN, the viewer came through.
    async fn trail(&self, source: &Source, output: Output, segment: u32) -> Result<u32, WaitError> {
        let before =
            (segment.saturating_sub(TRAIL)..segment).rev().map(|at| Data::of(source, &output, at).blob_key(&output));
        let stored = try_join_all(before.map(|key| async move { self.jobs.blobs.head(&key).await })).await?;
        Ok(stored.iter().take_while(|found| found.is_some()).count() as u32)
    }

    /// Starts on the segment that a viewer will want next, if that is not in the cache. It is only speculation.
    pub(crate) async fn top_up(&self, source: &Source, description: &Description, output: Output, segment: u32) {
        let next = Data::of(source, &output, segment);
        let task = next.task_signature(&output);
        let seen_to = self.looked_ahead.get(&task).is_some_and(|at| at.elapsed() < LOOK_AGAIN_AFTER);
        if seen_to || segment == description.grid.segment_count() || matches!(self.policy, Policy::NeverMerge) {
            return;
        }
        self.looked_ahead.insert(task, Instant::now());
        let start = async {
            if self.jobs.blobs.head(&next.blob_key(&output)).await?.is_some() {
                return Ok(());
            }
            let plan = self.plan(&next, description).await;
            let want = self.wants(&plan, source, description, output, segment).await[0];
            self.jobs.speculate(&next, &[Want { due: None, ..want }], plan.planner()).await
        };
        if let Err(error) = start.await {
            tracing::warn!(%error, "could not read ahead");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_widens_with_the_trail_and_stops_at_the_end() {
        assert_eq!([0, 1, 2].map(|trail| window(10, trail, 100, None)), [1, 2, 4]);
        assert_eq!([97, 98, 99].map(|segment| window(segment, 2, 100, None)), [2, 1, 0]);
    }

    #[test]
    fn a_viewer_who_stays_gets_the_rest_of_the_gop_up_to_the_cap() {
        let starts = [0, 5, 10, 40].map(SegmentIndex);
        assert_eq!(window(5, 0, 100, Some(&starts)), 1);
        assert_eq!(window(5, 1, 100, Some(&starts)), 4);
        assert_eq!(window(11, 1, 100, Some(&starts)), MAX_READ_AHEAD);
    }
}
