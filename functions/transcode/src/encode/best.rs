//! The encoders' settings for the best renditions, and the search for each segment's rate factor.
//!
//! A quick *trial* at a fixed rate factor shows how the content responds. From that, the search aims the slow encoder
//! just above the closeness of the fast way. The gains and slopes are averages over four clips, in two sizes each.

use std::ops::RangeInclusive;

use braidcast_media::{Codec, Kbps};

use super::closeness::Closeness;

/// With no more reference frames and B-frames than this, the sequence parameter set is that of the fast segments.
const X264: &str = "sps-id=1:stitchable=1:force-cfr=1:keyint=infinite:scenecut=0:bframes=5:psy=0:aq-mode=2:qcomp=0.45:\
    rc-lookahead=60";
const X264_SLOW: &str = "ref=4:subme=10:no-dct-decimate=1:no-fast-pskip=1";
/// SVT-AV1's second tuning is for SSIM.
const SVT_AV1: &str = "tune=2";
/// A buffer of this many seconds lets a hard scene borrow from the rest of its segment.
const BUFFER_SECONDS: u32 = 2;

/// The search aims this many dB above the fast way, so that few segments fall short and are encoded again.
const AIM_ABOVE: f64 = 0.25;
/// Adaptive quantisation gives up some PSNR for the flat and dark areas, where errors show most.
const FORGIVEN_PSNR: f64 = 0.5;

/// What the slow encoder gave at one rate factor.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub rate_factor: f64,
    pub closeness: Closeness,
}

/// How one encoder responds to its rate factor.
pub struct Search {
    pub trial_rate_factor: f64,
    /// Beyond the upper end, gradients band although the measures hardly notice.
    rate_factors: RangeInclusive<f64>,
    /// The slow encoder is this much closer than the trial, at the same rate factor.
    gain_over_trial: Closeness,
    /// Closeness falls by this much for each step of the rate factor.
    slope: Closeness,
    /// This many steps save about a fifth of the bytes, which is worth encoding again for.
    worthwhile_steps: f64,
}

const X264_SEARCH: Search = Search {
    trial_rate_factor: 24.0,
    rate_factors: 14.0..=26.0,
    gain_over_trial: Closeness { ssim: 0.65, psnr: 1.0 },
    slope: Closeness { ssim: 0.43, psnr: 0.6 },
    worthwhile_steps: 2.0,
};

const SVT_AV1_SEARCH: Search = Search {
    trial_rate_factor: 38.0,
    rate_factors: 16.0..=46.0,
    gain_over_trial: Closeness { ssim: 0.4, psnr: 0.4 },
    slope: Closeness { ssim: 0.16, psnr: 0.22 },
    worthwhile_steps: 4.5,
};

impl Search {
    pub fn of(codec: Codec) -> &'static Self {
        if codec == Codec::Av1 { &SVT_AV1_SEARCH } else { &X264_SEARCH }
    }

    pub fn first_rate_factor(&self, trial: Closeness, fast: Closeness) -> f64 {
        let expected =
            Closeness { ssim: trial.ssim + self.gain_over_trial.ssim, psnr: trial.psnr + self.gain_over_trial.psnr };
        self.aimed(Outcome { rate_factor: self.trial_rate_factor, closeness: expected }, self.slope, fast)
    }

    /// Returns `None` if the `latest` should be kept. One that is far closer than it need be is tried again only if it
    /// is the first, so that a later attempt is left to mend a shortfall.
    pub fn next_rate_factor(&self, earlier: Option<Outcome>, latest: Outcome, fast: Closeness) -> Option<f64> {
        let slope = earlier.map_or(self.slope, |earlier| self.slope_between(earlier, latest));
        let next = self.aimed(latest, slope, fast);
        let falls_short = latest.closeness.ssim < fast.ssim || latest.closeness.psnr + FORGIVEN_PSNR < fast.psnr;
        let is_wasteful = earlier.is_none() && next >= latest.rate_factor + self.worthwhile_steps;
        ((falls_short && next < latest.rate_factor) || is_wasteful).then_some(next)
    }

    /// Some content responds twice as much as usual, and the usual slope would swing past the aim. One that is flatter
    /// than usual is not believed, because a cap or a rounded rate factor can cause it.
    fn slope_between(&self, earlier: Outcome, latest: Outcome) -> Closeness {
        let steps = (latest.rate_factor - earlier.rate_factor).abs().max(1.0);
        Closeness {
            ssim: self.slope.ssim.max((latest.closeness.ssim - earlier.closeness.ssim).abs() / steps),
            psnr: self.slope.psnr.max((latest.closeness.psnr - earlier.closeness.psnr).abs() / steps),
        }
    }

    fn aimed(&self, from: Outcome, slope: Closeness, fast: Closeness) -> f64 {
        let by_ssim = (from.closeness.ssim - fast.ssim - AIM_ABOVE) / slope.ssim;
        let by_psnr = (from.closeness.psnr + FORGIVEN_PSNR - fast.psnr - AIM_ABOVE) / slope.psnr;
        (from.rate_factor + by_ssim.min(by_psnr)).clamp(*self.rate_factors.start(), *self.rate_factors.end())
    }
}

/// Returns x264's preset and its parameters.
pub fn x264(rate_factor: f64, is_trial: bool, Kbps(cap): Kbps) -> (&'static str, String) {
    let shared = format!("{X264}:crf={rate_factor:.2}");
    if is_trial {
        return ("veryfast", shared);
    }
    ("slower", format!("{shared}:{X264_SLOW}:vbv-maxrate={cap}:vbv-bufsize={}", BUFFER_SECONDS * cap))
}

/// Returns SVT-AV1's preset and its parameters.
pub fn svt_av1(rate_factor: f64, is_trial: bool, Kbps(cap): Kbps) -> (&'static str, String) {
    let shared = format!("{SVT_AV1}:crf={}", rate_factor.round());
    if is_trial { ("8", shared) } else { ("4", format!("{shared}:mbr={cap}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAST: Closeness = Closeness { ssim: 15.0, psnr: 40.0 };

    fn outcome(rate_factor: f64, ssim: f64, psnr: f64) -> Outcome {
        Outcome { rate_factor, closeness: Closeness { ssim, psnr } }
    }

    fn next(rate_factor: f64, ssim: f64, psnr: f64, is_first: bool) -> Option<f64> {
        let latest = outcome(rate_factor, ssim, psnr);
        X264_SEARCH.next_rate_factor((!is_first).then_some(latest), latest, FAST)
    }

    #[test]
    fn two_results_on_either_side_of_the_aim_lead_to_a_rate_factor_between_them() {
        let third = SVT_AV1_SEARCH.next_rate_factor(Some(outcome(25.0, 17.0, 42.0)), outcome(35.0, 14.0, 37.5), FAST);
        assert!((29.5..30.5).contains(&third.unwrap()), "{third:?}");
    }

    #[test]
    fn a_result_that_falls_short_by_either_measure_is_tried_again_with_more_bits() {
        assert_eq!([next(24.0, 15.0, 39.5, true), next(14.0, 10.0, 30.0, true)], [None; 2]);
        for again in [next(24.0, 14.9, 42.0, false), next(24.0, 17.0, 39.0, false)] {
            assert!((22.0..23.5).contains(&again.unwrap()), "{again:?}");
        }
    }

    #[test]
    fn only_a_first_result_that_is_far_too_close_is_tried_again_with_fewer_bits() {
        assert_eq!(next(22.0, 19.0, 45.0, true), Some(26.0));
        assert_eq!(
            [next(22.0, 19.0, 45.0, false), next(22.0, 15.8, 45.0, true), next(25.0, 19.0, 45.0, true)],
            [None; 3]
        );
    }
}
