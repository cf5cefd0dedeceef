use braidcast_storage::Event;
use serde::{Deserialize, Serialize};

/// Features lie within 2.5 of zero, and a fiftieth is fine enough to learn from.
const STEPS: f32 = 50.0;

/// One report and its answer, for retraining. With the same peer's next one it makes a transition. Peers are named by
/// hashes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    pub peer: u64,
    pub report: u32,
    pub qoe: Option<f32>,
    /// Each with its QoE.
    pub links: Vec<(u64, f32)>,
    pub candidates: Vec<u64>,
    /// Places among the candidates.
    pub chosen: Vec<usize>,
    pub(crate) features: Vec<i8>,
}

impl Event for Decision {
    const KIND: &str = "decision";
}

impl Decision {
    pub(crate) fn rounded(features: &[f32]) -> Vec<i8> {
        features.iter().map(|feature| (feature * STEPS).round() as i8).collect()
    }

    pub fn features(&self) -> impl ExactSizeIterator<Item = f32> {
        self.features.iter().map(|feature| f32::from(*feature) / STEPS)
    }

    pub fn link_qoe(&self, peer: u64) -> Option<f32> {
        self.links.iter().find(|link| link.0 == peer).map(|link| link.1)
    }
}
