//! Random draws that the simulators share.

use fastrand::Rng;
use fastrand_contrib::RngExt;

pub fn log_uniform(random: &mut Rng, min: f64, max: f64) -> f64 {
    min * (max / min).powf(random.f64())
}

/// Draws a factor whose median is 1, and whose logarithm has the standard deviation `spread`.
pub fn log_normal(random: &mut Rng, spread: f64) -> f64 {
    random.f64_normal(0.0, spread).exp()
}
