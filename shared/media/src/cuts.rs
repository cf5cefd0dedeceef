//! Where to cut a presentation.

use crate::{FrameRate, Grid};

const SHORTEST_SECONDS: f64 = 1.0;
const USUAL_SECONDS: f64 = 2.0;
const LONGEST_SECONDS: f64 = 3.0;

/// Cuts `slots` frames about every two seconds: at a key frame where one is near, since such a segment needs no
/// decoding before its start, and otherwise evenly up to the next. `keys` are slots, in order.
pub fn plan_cuts(rate: FrameRate, slots: u32, keys: &[u32]) -> Grid {
    let frames = |seconds: f64| ((seconds * rate.fps()).round() as u32).max(2);
    let shortest = frames(SHORTEST_SECONDS);
    let usual = frames(USUAL_SECONDS);
    let longest = frames(LONGEST_SECONDS);
    let keys = &keys[..keys.partition_point(|key| key + shortest <= slots)];
    let mut cuts = vec![0];
    let mut at = 0;
    while at < slots {
        let ahead = keys[keys.partition_point(|key| *key < at + shortest)..].iter().chain([&slots]);
        let near = ahead.clone().take_while(|key| *key - at <= longest).min_by_key(|key| key.abs_diff(at + usual));
        let stop = *near.or(ahead.clone().next()).expect("the end is always ahead");
        let span = u64::from(stop - at);
        let parts = if near.is_some() { 1 } else { (span + u64::from(usual / 2)) / u64::from(usual) };
        // Even lengths keep the cadence of the qualities that show every second frame.
        cuts.extend((1..parts).map(|part| at + (span * part / parts) as u32 / 2 * 2));
        cuts.push(stop);
        at = stop;
    }
    Grid { rate, cuts: cuts.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cuts(slots: u32, keys: &[u32]) -> Vec<u32> {
        plan_cuts(FrameRate::new(30, 1), slots, keys).cuts.to_vec()
    }

    #[test]
    fn near_key_frames_are_the_cuts() {
        assert_eq!(cuts(240, &[0, 30, 60, 90, 120, 150, 180, 210]), [0, 60, 120, 180, 240]);
        assert_eq!(cuts(200, &[0, 75, 150]), [0, 75, 150, 200]);
    }

    #[test]
    fn a_long_gop_is_split_evenly() {
        assert_eq!(cuts(300, &[0, 250]), [0, 62, 124, 186, 250, 300]);
    }

    #[test]
    fn a_short_tail_joins_the_segment_before() {
        assert_eq!(cuts(121, &[0, 60, 120]), [0, 60, 121]);
        assert_eq!(cuts(12, &[0]), [0, 12]);
    }

    #[test]
    fn any_key_frames_give_segments_of_one_to_three_seconds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let rate = FrameRate::near(5.0 + random.f64() * 55.0, 0.001);
            let slots = random.u32(61..3000);
            let gap = random.u32(2..600);
            let keys: Vec<u32> = (0..slots).filter(|_| random.u32(..gap) == 0).collect();
            let grid = plan_cuts(rate, slots, &keys);
            assert_eq!(grid.cuts.last(), Some(&slots));
            for segment in grid.segments() {
                assert!((0.9..3.1).contains(&grid.seconds(segment)), "{grid:?} from {keys:?}");
            }
        }
    }
}
