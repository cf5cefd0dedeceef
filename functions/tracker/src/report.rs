//! A peer's report, and the tracker's answer to it.

use braidcast_http::{Problem, check_name, check_range};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::limits::{MAX_MBPS, MAX_QUALITIES, MAX_REPORTED_LINKS, MAX_SLOTS, TOKEN_BYTES};

pub const LABELS: [&str; 5] = ["bad", "poor", "fair", "good", "excellent"];
pub const DEFAULT_SLOTS: usize = 4;

/// The QoE that a viewer loses for each unit of mean change in quality between segments.
const CHANGE_PENALTY: f32 = 0.2;
/// The QoE that a viewer loses for each stall.
const STALL_PENALTY: f32 = 0.3;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub peer: String,
    /// The token from the last answer. A first report may leave it out, or choose a random one.
    pub token: Option<String>,
    /// A hint at where the peer is, ideally its subnet. It need not be true.
    pub network: Option<String>,
    /// The most peers to list in the answer; 4 by default. The peer should refuse links beyond twice this number.
    pub slots: Option<usize>,
    #[serde(default)]
    pub links: Vec<Link>,
    /// The quality of each segment played since the last report, from 0 to 1.
    #[serde(default)]
    pub qualities: Vec<f32>,
    /// The number of stalls since the last report.
    #[serde(default)]
    pub rebuffers: u32,
    /// The bytes fetched from peers since the last report.
    #[serde(default)]
    pub peer_bytes: u64,
    /// The bytes fetched from the origin since the last report.
    #[serde(default)]
    pub origin_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub peer: String,
    /// The link's measured speed in Mbit/s. Null if nothing has come over it yet.
    pub mbps: Option<f32>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Advice {
    /// The peers to hold a link to.
    pub connect: Vec<String>,
    /// The existing links that the other end wants. Close any link that is in neither `connect` nor `keep`.
    pub keep: Vec<String>,
    /// Whether the peer may upload. It is false where the operator's rules forbid that.
    pub upload: bool,
    pub token: String,
    pub forecast: Forecast,
    pub next_report_s: u32,
    /// The version of the model that chose the peers.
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

/// Returns the index in [`LABELS`] for a QoE. The small margin keeps a mean of equal qualities from rounding into the
/// bin below.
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
        if let Some(hint) = &self.network
            && !hint.is_empty()
        {
            check_name("network", hint)?;
        }
        if let Some(token) = &self.token {
            check_range("the length of `token`", token.len(), TOKEN_BYTES)?;
        }
        check_range("`slots`", self.slots.unwrap_or(DEFAULT_SLOTS), 0..=MAX_SLOTS)?;
        check_range("the number of `links`", self.links.len(), 0..=MAX_REPORTED_LINKS)?;
        check_range("the number of `qualities`", self.qualities.len(), 0..=MAX_QUALITIES)?;
        for mbps in self.links.iter().filter_map(|link| link.mbps) {
            check_range("`mbps`", mbps, 0.0..=MAX_MBPS)?;
        }
        for quality in &self.qualities {
            check_range("a quality", *quality, 0.0..=1.0)?;
        }
        Ok(())
    }

    pub(crate) fn mean_change(&self) -> f32 {
        mean(self.qualities.windows(2).map(|pair| (pair[1] - pair[0]).abs())).unwrap_or(0.0)
    }

    /// Returns the viewer's QoE, or `None` if it has neither played nor stalled.
    pub fn qoe(&self) -> Option<f32> {
        if self.qualities.is_empty() && self.rebuffers == 0 {
            return None;
        }
        let quality = mean(self.qualities.iter().copied()).unwrap_or(0.0);
        let qoe = quality - CHANGE_PENALTY * self.mean_change() - STALL_PENALTY * self.rebuffers as f32;
        Some(qoe.clamp(0.0, 1.0))
    }
}
