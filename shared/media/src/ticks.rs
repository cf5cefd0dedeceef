//! Timestamps on the clock of one stream in a source. `docs/glossary.md` lists the other clocks.

use std::ops::{Add, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

use crate::FrameRate;

/// A timestamp or a duration. The stream's [`TimeBase`] says how long a tick is.
///
/// A damaged file can hold any value, so the arithmetic saturates instead of overflowing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticks(pub i64);

impl Ticks {
    pub const MIN: Self = Self(i64::MIN);
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(i64::MAX);

    pub fn distance_to(self, other: Self) -> Self {
        self.max(other) - self.min(other)
    }

    pub fn midpoint(self, other: Self) -> Self {
        Self(self.0.midpoint(other.0))
    }
}

impl Add for Ticks {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Ticks {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Ticks {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<i64> for Ticks {
    type Output = Self;

    fn div(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }
}

/// The length of a tick, which is `seconds / ticks` seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeBase {
    pub seconds: i32,
    pub ticks: i32,
}

impl TimeBase {
    pub const fn per_second(ticks: u32) -> Self {
        Self { seconds: 1, ticks: ticks as i32 }
    }

    /// The time base in which each frame lasts one tick.
    pub fn of_frames(rate: FrameRate) -> Self {
        Self { seconds: rate.denominator() as i32, ticks: rate.numerator() as i32 }
    }

    pub fn to_seconds(self, ticks: Ticks) -> f64 {
        ticks.0 as f64 * f64::from(self.seconds) / f64::from(self.ticks)
    }

    pub fn nearest_tick(self, seconds: f64) -> Ticks {
        Ticks((seconds * f64::from(self.ticks) / f64::from(self.seconds)).round() as i64)
    }

    /// Converts `ticks` to the nearest frame, or sample, at `rate`. The result is clamped, so later sums cannot
    /// overflow.
    pub fn nearest_frame(self, ticks: Ticks, rate: FrameRate) -> i64 {
        let numerator = i128::from(ticks.0) * i128::from(self.seconds) * i128::from(rate.numerator());
        let denominator = i128::from(self.ticks) * i128::from(rate.denominator());
        (2 * numerator + denominator).div_euclid(2 * denominator).clamp(-1 << 48, 1 << 48) as i64
    }
}
