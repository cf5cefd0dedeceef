//! The scheduling policies, and the simple rule for reading ahead.

use std::sync::Arc;

use braidcast_jobs::{MergeAll, Planner, Task};
use braidcast_media::SegmentIndex;
use braidcast_models::Current;
use braidcast_storage::WallTime;

use crate::limits::MAX_READ_AHEAD;
use crate::predictor::{Capacity, Predictor};

pub enum Policy {
    Predicted(Arc<Current>, Capacity),
    /// Merge everything, and read ahead by a fixed rule.
    Simple,
    /// Make each output in its own job, with no read-ahead. Merging is measured against this baseline.
    NeverMerge,
}

/// The policy, applied to one segment.
pub enum Plan {
    Predicted(Predictor),
    Simple,
    NeverMerge,
}

impl Plan {
    /// The name that responses report: the model's version, or `simple-rule`.
    pub fn name(&self) -> String {
        match self {
            Self::Predicted(predictor) => predictor.model.version.clone(),
            Self::Simple | Self::NeverMerge => "simple-rule".into(),
        }
    }

    pub fn planner(&self) -> &dyn Planner {
        struct MergeNone;
        impl Planner for MergeNone {
            fn merges(&self, _: &[Task], _: &Task, _: WallTime) -> bool {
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

/// Returns how many segments to read ahead after `segment`, for a viewer with this `trail`.
///
/// After a seek it is one, since the viewer may seek again. It doubles with each segment of trail, and then extends to
/// the end of the source's GOP, because a job that starts inside a GOP must decode its beginning again.
pub fn window(segment: u32, trail: u32, segment_count: u32, gop_starts: Option<&[SegmentIndex]>) -> u32 {
    let mut end = segment + 1 + (1 << trail);
    if trail > 0
        && let Some(starts) = gop_starts
    {
        end = starts.get(starts.partition_point(|start| start.0 < end)).map_or(segment_count, |start| start.0);
    }
    (end.min(segment_count) - segment - 1).min(MAX_READ_AHEAD)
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
