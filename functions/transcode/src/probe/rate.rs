//! Chooses the grid's frame rate. Containers often state none, or a wrong one, so the timestamps decide.

use braidcast_media::{FrameRate, Ticks, TimeBase};

const FASTEST_FPS: f64 = 61.0;
/// Below this a segment would hold too few frames to be cut to length.
const SLOWEST_FPS: f64 = 5.0;
/// In a steady source, at least this share of the frames are the usual time apart.
const STEADY_SHARE: f64 = 0.9;
/// A source that is slower than this on average may be faster in places.
const USUAL_FPS: f64 = 29.0;
const STRETCH: usize = 30;

/// `shown` holds presentation times in order. If `partial`, they cover only the start of the track.
pub fn choose(shown: &[Ticks], time_base: TimeBase, declared_fps: Option<f64>, partial: bool) -> FrameRate {
    let mut steps: Vec<f64> =
        shown.windows(2).map(|pair| time_base.to_seconds(pair[1] - pair[0])).filter(|step| *step > 0.0).collect();
    if steps.is_empty() {
        return FrameRate::new(25, 1);
    }
    let quickest_stretch =
        steps.chunks_exact(STRETCH).map(|stretch| STRETCH as f64 / stretch.iter().sum::<f64>()).fold(0.0, f64::max);
    let middle = steps.len() / 2;
    let quarter = steps.len() / 4;
    let median = *steps.select_nth_unstable_by(middle, f64::total_cmp).1;
    // The range is wide enough for telecined film, whose frames last two and three fields in turn.
    let usual: Vec<f64> = steps.iter().copied().filter(|step| (0.6..1.6).contains(&(step / median))).collect();
    let measured = usual.len() as f64 / usual.iter().sum::<f64>();
    if (usual.len() as f64) < STEADY_SHARE * steps.len() as f64
        || (measured < USUAL_FPS && quickest_stretch > 1.15 * measured)
    {
        // Screens, and cameras in poor light, vary their rate. They get a grid that is fine enough for their quick
        // stretches.
        let quick = *steps.select_nth_unstable_by(quarter, f64::total_cmp).1;
        return FrameRate::new(if quick.recip() > 45.0 { 60 } else { 30 }, 1);
    }
    // A screen recording may be idle at its start.
    let expected = declared_fps.filter(|declared| *declared <= FASTEST_FPS).unwrap_or(30.0);
    if partial && measured < USUAL_FPS && expected > 1.5 * measured {
        return FrameRate::near(expected, 0.004);
    }
    // A few seconds of millisecond timestamps cannot tell 30 from 29.97, but the header can.
    let coarse = time_base.to_seconds(Ticks(1)) * measured / usual.len() as f64 > 1e-4;
    let fps = declared_fps.filter(|declared| coarse && (declared / measured - 1.0).abs() < 0.01).unwrap_or(measured);
    let fps = if fps < SLOWEST_FPS { fps * (SLOWEST_FPS / fps).ceil() } else { fps / (fps / FASTEST_FPS).ceil() };
    FrameRate::near(fps, 0.004)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(milliseconds: impl Iterator<Item = f64>, declared_fps: Option<f64>) -> FrameRate {
        let shown: Vec<Ticks> = milliseconds.map(|time| Ticks(time.round() as i64)).collect();
        choose(&shown, TimeBase { seconds: 1, ticks: 1000 }, declared_fps, false)
    }

    fn steady(fps: f64) -> impl Iterator<Item = f64> {
        (0..600).map(move |frame| f64::from(frame) * 1000.0 / fps)
    }

    #[test]
    fn timestamps_overrule_a_header_that_is_nonsense() {
        assert_eq!(rate(steady(29.97), Some(1000.0)), FrameRate::new(30000, 1001));
        assert_eq!(rate(steady(25.0), None), FrameRate::new(25, 1));
    }

    #[test]
    fn a_pause_does_not_slow_the_grid() {
        assert_eq!(
            rate(steady(24.0).filter(|time| !(2000.0..9000.0).contains(time)), Some(17.3)),
            FrameRate::new(24, 1)
        );
    }

    #[test]
    fn a_camera_that_slows_down_in_poor_light_keeps_its_quick_frames() {
        let bright = steady(30.0).take(150);
        let dark = steady(20.0).take(100).map(|time| time + 5000.0);
        assert_eq!(rate(bright.chain(dark), None), FrameRate::new(30, 1));
    }

    #[test]
    fn extremes_are_brought_into_range_by_whole_factors() {
        assert_eq!(rate(steady(240.0), None), FrameRate::new(60, 1));
        assert_eq!(rate(steady(100.0), None), FrameRate::new(50, 1));
        assert_eq!(rate(steady(2.0), None), FrameRate::new(6, 1));
    }
}
