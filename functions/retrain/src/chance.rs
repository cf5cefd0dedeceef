use fastrand::Rng;
use fastrand_contrib::RngExt;

pub fn log_uniform(random: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(random.f64())
}

/// A factor whose median is 1.
pub fn log_normal(random: &mut Rng, spread: f64) -> f64 {
    random.f64_normal(0.0, spread).exp()
}
