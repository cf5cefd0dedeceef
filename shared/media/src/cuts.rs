//! Where to cut a presentation.

use crate::{FrameRate, Grid};

const SHORTEST_SECONDS: f64 = 1.0;
const USUAL_SECONDS: f64 = 2.0;
const LONGEST_SECONDS: f64 = 3.0;

/// Cuts `slots` frames into segments of about two seconds. `keys` holds the slots of the key frames, in order.
///
/// A cut goes on a key frame if one is near, because such a segment needs no decoding before its start. Otherwise the
/// stretch up to the next key frame is split evenly.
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

/// The target length of segments for which no video encoder is waited for. Longer ones save requests and key frames.
const LONG_SECONDS: f64 = 6.0;
/// A stretch of up to this length is one long segment, because two would be far shorter than the target.
const LONGEST_LONG_SECONDS: f64 = 10.0;
/// GOPs are not joined beyond this size. It fits in a Lambda response, and a player on a slow link can soon switch
/// down.
const ORIGINAL_BYTES: u64 = 3_900_000;

/// Joins GOPs into an original's segments. It cuts only where `grid` does, so that a player can switch there.
///
/// Each GOP is given as its first slot and its size in bytes. Returns the index of the GOP that starts each segment.
pub fn join_gops(grid: &Grid, gops: &[(u32, u64)]) -> Vec<usize> {
    let end = grid.cuts[grid.cuts.len() - 1];
    let can_cut = |at: &usize| gops[*at].0 < end && grid.cuts.binary_search(&gops[*at].0).is_ok();
    let mut candidates: Vec<usize> = [0].into_iter().chain((1..gops.len()).filter(can_cut)).collect();
    candidates.dedup_by_key(|at| gops[*at].0);
    let slot = |at: usize| gops.get(at).map_or(end, |(slot, _)| *slot);
    let mut starts = vec![0];
    for (number, &candidate) in candidates.iter().enumerate().skip(1) {
        let start = starts[starts.len() - 1];
        let next = candidates.get(number + 1).copied().unwrap_or(gops.len());
        let seconds_until = |at| grid.rate.seconds(slot(at) - slot(start));
        let is_nearer_now = LONG_SECONDS - seconds_until(candidate) < seconds_until(next) - LONG_SECONDS;
        if is_nearer_now || gops[start..next].iter().map(|(_, bytes)| bytes).sum::<u64>() > ORIGINAL_BYTES {
            starts.push(candidate);
        }
    }
    starts
}

/// Joins the segments of `grid` into long ones, for the best renditions and for audio.
///
/// A player must be able to switch at every cut of the coarser of two renditions. So each long segment is either a part
/// of one of the `original`'s segments, or made of several whole ones.
pub fn plan_long_cuts(grid: &Grid, original: Option<&Grid>) -> Grid {
    let seconds = |from: u32, to: u32| grid.rate.seconds(to - from);
    let end = grid.cuts[grid.cuts.len() - 1];
    let whole = [0, end];
    let mut cuts = vec![0];
    for stretch in original.map_or(&whole[..], |original| &original.cuts).windows(2) {
        let [from, to] = [stretch[0], stretch[1]];
        let start = cuts[cuts.len() - 1];
        let so_far = seconds(start, from);
        let is_too_long = seconds(start, to) > LONGEST_LONG_SECONDS;
        let is_nearer_now = LONG_SECONDS - so_far < seconds(start, to) - LONG_SECONDS;
        let is_short_tail = seconds(from, end) < LONG_SECONDS / 2.0;
        if from > start && (is_too_long || (is_nearer_now && !is_short_tail)) {
            cuts.push(from);
        }
        if seconds(from, to) > LONGEST_LONG_SECONDS {
            let parts = (seconds(from, to) / LONG_SECONDS).round() as u64;
            let evenly = (1..parts).map(|part| from + (u64::from(to - from) * part / parts) as u32);
            cuts.extend(evenly.map(|slot| grid.nearest_cut(slot)).chain([to]));
        }
    }
    cuts.push(end);
    cuts.dedup();
    Grid { rate: grid.rate, cuts: cuts.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_segments_last_about_six_seconds_and_nest_with_the_originals() {
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..2000 {
            let slots = random.u32(1..6000);
            let gap = random.u32(10..900);
            let keys: Vec<u32> = (0..slots).filter(|slot| *slot == 0 || random.u32(..gap) == 0).collect();
            let grid = plan_cuts(FrameRate::new(30, 1), slots, &keys);
            let gops: Vec<_> = keys.iter().map(|key| (*key, random.u64(..3_000_000))).collect();
            let starts = join_gops(&grid, &gops).into_iter().map(|at| keys[at]);
            let original = Grid { rate: grid.rate, cuts: starts.chain([slots]).collect() };
            let long = plan_long_cuts(&grid, Some(&original));
            for segment in long.segments() {
                let slots = long.slots(segment);
                let is_shared = |cut| original.cuts.contains(&cut);
                let is_a_part = !original.cuts.iter().any(|cut| (slots.start + 1..slots.end).contains(cut));
                assert!(is_a_part || (is_shared(slots.start) && is_shared(slots.end)), "{long:?} of {original:?}");
                assert!(grid.cuts.contains(&slots.end) && long.seconds(segment) <= 10.6, "{long:?} of {grid:?}");
            }
            let alone = plan_long_cuts(&grid, None);
            assert!(alone.segment_count() <= (slots / 150).max(2), "{alone:?}");
            assert_eq!([long.cuts.last(), alone.cuts.last()], [Some(&slots); 2]);
        }
    }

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
    fn an_original_joins_gops_to_about_six_seconds_unless_they_are_heavy() {
        let joined = |gop: u32, bytes: u64| {
            let keys: Vec<u32> = (0..600).step_by(gop as usize).collect();
            let gops: Vec<_> = keys.iter().map(|key| (*key, bytes)).collect();
            let starts = join_gops(&plan_cuts(FrameRate::new(30, 1), 600, &keys), &gops);
            starts.into_iter().map(|at| keys[at]).collect::<Vec<_>>()
        };
        assert_eq!(joined(30, 1000), [0, 180, 360, 540]);
        assert_eq!(joined(250, 1000), [0, 250, 500]);
        assert_eq!(joined(60, 1_500_000), [0, 120, 240, 360, 480]);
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
