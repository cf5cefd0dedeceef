//! Bit rates, sizes and frame rates.

use std::fmt;

use num_rational::Ratio;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kbps(pub u32);

impl Kbps {
    pub fn bits_per_second(self) -> u64 {
        u64::from(self.0) * 1000
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn pixels(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    pub fn turned(self) -> Self {
        Self { width: self.height, height: self.width }
    }

    /// Scales each side to the nearest even length, which 4:2:0 needs. With a `factor` of 1 or less, no side grows.
    pub fn scaled(self, factor: f64) -> Self {
        let side = |length: u32| {
            let even = (f64::from(length) * factor / 2.0).round() as u32 * 2;
            if factor <= 1.0 { even.min(length & !1) } else { even }.max(2)
        };
        Self { width: side(self.width), height: side(self.height) }
    }

    /// The largest size of this shape inside `frame`.
    pub fn fitted_to(self, frame: Self) -> Self {
        let across = f64::from(frame.width) / f64::from(self.width);
        self.scaled(across.min(f64::from(frame.height) / f64::from(self.height)))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// Frames a second, in lowest terms, so that equal rates hash alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FrameRate(Ratio<u32>);

impl FrameRate {
    pub fn new(frames: u32, seconds: u32) -> Self {
        assert!(frames > 0, "a frame rate is positive");
        Self(Ratio::new(frames, seconds))
    }

    /// The whole or NTSC rate within `tolerance` (a fraction) of `fps`, or else `fps` to two decimals.
    pub fn near(fps: f64, tolerance: f64) -> Self {
        let whole = (fps.round() as u32).max(1);
        let ntsc = [15, 24, 30, 48, 60].contains(&whole).then(|| Self::new(whole * 1000, 1001));
        let error = |rate: &Self| (rate.fps() / fps - 1.0).abs();
        let nearest = ntsc.into_iter().chain([Self::new(whole, 1)]).min_by(|a, b| error(a).total_cmp(&error(b)));
        let rounded = || Self::new(((fps * 100.0).round() as u32).max(1), 100);
        nearest.filter(|rate| error(rate) <= tolerance).unwrap_or_else(rounded)
    }

    pub fn numerator(self) -> u32 {
        *self.0.numer()
    }

    pub fn denominator(self) -> u32 {
        *self.0.denom()
    }

    pub fn fps(self) -> f64 {
        f64::from(self.numerator()) / f64::from(self.denominator())
    }

    pub fn seconds(self, frames: u32) -> f64 {
        f64::from(frames) / self.fps()
    }

    /// The ticks per second of an MP4 track at this rate. It is at least 10,000, so players that round lose little.
    pub fn timescale(self) -> u32 {
        self.numerator() * 10_000_u32.div_ceil(self.numerator())
    }

    /// A frame lasts a whole number of ticks at [`Self::timescale`].
    pub fn ticks_per_frame(self) -> i64 {
        i64::from(self.timescale() / self.numerator()) * i64::from(self.denominator())
    }

    pub fn divided_by(self, divisor: u32) -> Self {
        Self(self.0 / divisor)
    }

    /// A span of `frames` at this rate, counted exactly in frames of `other`.
    pub fn recount(self, frames: u32, other: Self) -> Ratio<u64> {
        let wide = |rate: Self| Ratio::new_raw(u64::from(rate.numerator()), u64::from(rate.denominator()));
        wide(other) / wide(self) * u64::from(frames)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measured_rates_snap_to_the_ones_that_cameras_use() {
        assert_eq!(FrameRate::near(29.97, 0.001), FrameRate::new(30000, 1001));
        assert_eq!(FrameRate::near(30.006, 0.001), FrameRate::new(30, 1));
        assert_eq!(FrameRate::near(23.976, 0.001), FrameRate::new(24000, 1001));
        assert_eq!(FrameRate::near(12.5, 0.001), FrameRate::new(25, 2));
    }

    #[test]
    fn odd_sides_round_down_rather_than_upscale() {
        assert_eq!(Size { width: 161, height: 121 }.scaled(1.0), Size { width: 160, height: 120 });
    }

    #[test]
    fn any_rate_is_met_closely_and_its_frames_survive_the_encoders_clock() {
        let mut random = fastrand::Rng::with_seed(19);
        for _ in 0..20_000 {
            let fps = 5.0 + random.f64() * 56.0;
            let rate = FrameRate::near(fps, 0.004);
            let frames = random.u32(..48 * 3600 * 61);
            assert!((rate.fps() / fps - 1.0).abs() <= 0.004, "{fps}");
            assert_eq!(crate::live::EncoderTime::of_frames(frames, rate).nearest_frame(rate), frames, "{rate:?}");
            assert_eq!(rate.divided_by(2).recount(frames, rate), (2 * u64::from(frames)).into());
        }
    }
}
