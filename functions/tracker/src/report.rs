//! What a peer says, and what it is told.

use braidcast_http::{Problem, check_name, check_range};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::limits::{MAX_MBPS, MAX_QUALITIES, MAX_REPORTED_LINKS, MAX_SLOTS};

pub const LABELS: [&str; 5] = ["bad", "poor", "fair", "good", "excellent"];
pub const USUAL_SLOTS: usize = 4;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub peer: String,
    /// From the last answer. A first report has none.
    pub token: Option<String>,
    /// A hint at where it is, best a subnet. It need not be true.
    pub network: Option<String>,
    /// How many peers to name; 4 unless given. It should refuse links beyond twice as many.
    pub slots: Option<usize>,
    #[serde(default)]
    pub links: Vec<Link>,
    /// Of the segments played since the last report, from 0 to 1.
    #[serde(default)]
    pub qualities: Vec<f32>,
    #[serde(default)]
    pub rebuffers: u32,
    /// Fetched since the last report.
    #[serde(default)]
    pub peer_bytes: u64,
    #[serde(default)]
    pub origin_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub peer: String,
    /// How fast it delivers. Null if nothing has come over it yet.
    pub mbps: Option<f32>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Advice {
    /// The peers to hold a link to.
    pub connect: Vec<String>,
    /// Those of its links that the other end wants. Any link in neither list should be closed.
    pub keep: Vec<String>,
    /// False where the operator's rules forbid it.
    pub upload: bool,
    pub token: String,
    pub forecast: Forecast,
    pub next_report_s: u32,
    /// The version that chose.
    pub model: String,
}

/// The chance of each label at the next report.
#[derive(Debug, Serialize, ToSchema)]
pub struct Forecast {
    bad: f32,
    poor: f32,
    fair: f32,
    good: f32,
    excellent: f32,
}

impl Forecast {
    pub(crate) fn of([bad, poor, fair, good, excellent]: [f32; 5]) -> Self {
        Self { bad, poor, fair, good, excellent }
    }

    pub fn chances(&self) -> [f32; 5] {
        [self.bad, self.poor, self.fair, self.good, self.excellent]
    }
}

/// A place in [`LABELS`]. The margin keeps a mean of equal qualities from rounding into the bin below.
pub fn label_of(qoe: f32) -> usize {
    ((qoe * LABELS.len() as f32 + 1e-4) as usize).min(LABELS.len() - 1)
}

pub(crate) fn mean(values: impl Iterator<Item = f32>) -> Option<f32> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f32)
}

impl Report {
    pub(crate) fn check(&self) -> Result<(), Problem> {
        check_name("peer", &self.peer)?;
        self.network.iter().filter(|hint| !hint.is_empty()).try_for_each(|hint| check_name("network", hint))?;
        check_range("`slots`", self.slots.unwrap_or(USUAL_SLOTS), 0..=MAX_SLOTS)?;
        check_range("the number of `links`", self.links.len(), 0..=MAX_REPORTED_LINKS)?;
        check_range("the number of `qualities`", self.qualities.len(), 0..=MAX_QUALITIES)?;
        self.links
            .iter()
            .filter_map(|link| link.mbps)
            .try_for_each(|mbps| check_range("`mbps`", mbps, 0.0..=MAX_MBPS))?;
        self.qualities.iter().try_for_each(|quality| check_range("a quality", *quality, 0.0..=1.0))
    }

    pub(crate) fn mean_change(&self) -> f32 {
        mean(self.qualities.windows(2).map(|pair| (pair[1] - pair[0]).abs())).unwrap_or(0.0)
    }

    /// `None` if it has neither played nor stalled.
    pub fn qoe(&self) -> Option<f32> {
        let quality = mean(self.qualities.iter().copied()).or((self.rebuffers > 0).then_some(0.0))?;
        Some((quality - 0.2 * self.mean_change() - 0.3 * self.rebuffers as f32).clamp(0.0, 1.0))
    }
}
