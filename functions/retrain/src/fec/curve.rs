/// Recovery against overhead: the share of lost packets that come back, and parity for each source packet.
#[derive(Clone)]
pub struct Curve(pub Vec<(f64, f64)>);

impl Curve {
    pub fn new(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let mut points: Vec<_> = [(0.0, 0.0)].into_iter().chain(points).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self(points)
    }

    /// Between two points a sender can use each for part of the time.
    pub fn at(&self, overhead: f64) -> f64 {
        let past = self.0.partition_point(|point| point.0 <= overhead);
        let low = self.0[past - 1];
        let high = self.0.get(past);
        high.map_or(low.1, |high| low.1 + (high.1 - low.1) * (overhead - low.0) / (high.0 - low.0))
    }
}

/// From `first` to `last`, in equal ratios.
pub fn geometric(first: f32, last: f32, count: u16) -> impl Iterator<Item = f32> + Clone {
    (0..count).map(move |nth| first * (last / first).powf(f32::from(nth) / f32::from(count - 1)))
}
