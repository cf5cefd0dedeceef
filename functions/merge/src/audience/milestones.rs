//! The segments at which viewers are counted. They are the grid's segments 0, 1, 2, 4, 8 and so on.

use std::ops::Range;

use braidcast_media::Grid;

/// This many cover the longest source.
pub const MILESTONES: usize = 20;

pub fn segment_of(milestone: usize) -> u32 {
    (1 << milestone) / 2
}

/// The number of milestones that come before `segment`.
pub fn count_before(segment: u32) -> usize {
    (0..MILESTONES).take_while(|milestone| segment_of(*milestone) < segment).count()
}

/// The milestones that begin within `slots`. A long segment may hold several.
pub fn milestones_within(grid: &Grid, slots: Range<u32>) -> Range<usize> {
    let segments = grid.segments_from(slots);
    count_before(segments.start)..count_before(segments.end)
}

pub fn holds_milestone(grid: &Grid, slots: Range<u32>) -> bool {
    !milestones_within(grid, slots).is_empty()
}

#[cfg(test)]
mod tests {
    use braidcast_media::{FrameRate, plan_cuts};

    use super::*;

    #[test]
    fn each_milestone_lies_in_one_segment_of_any_rendition() {
        let grid = plan_cuts(FrameRate::new(30, 1), 1200, &[]);
        let within = [0..180, 180..360, 360..420, 420..1200].map(|slots| milestones_within(&grid, slots));
        assert_eq!(within, [0..3, 3..4, 4..4, 4..6]);
    }
}
