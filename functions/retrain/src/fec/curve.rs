//! Curves of recovery against overhead, by which FEC methods are compared.

/// Points of `(overhead, recovery)`, sorted by overhead. Overhead is parity packets per source packet, and recovery is
/// the share of lost packets that are recovered.
#[derive(Clone)]
pub struct Curve(pub Vec<(f64, f64)>);

impl Curve {
    pub fn new(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let mut points: Vec<_> = [(0.0, 0.0)].into_iter().chain(points).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self(points)
    }

    /// Returns the recovery at `overhead`. Interpolating is fair, because a sender can alternate between two points.
    pub fn at(&self, overhead: f64) -> f64 {
        let past = self.0.partition_point(|point| point.0 <= overhead);
        let low = self.0[past - 1];
        let high = self.0.get(past);
        high.map_or(low.1, |high| low.1 + (high.1 - low.1) * (overhead - low.0) / (high.0 - low.0))
    }
}

/// Returns `count` values in a geometric progression from `first` to `last`.
pub fn geometric(first: f32, last: f32, count: u16) -> impl Iterator<Item = f32> + Clone {
    (0..count).map(move |nth| first * (last / first).powf(f32::from(nth) / f32::from(count - 1)))
}
