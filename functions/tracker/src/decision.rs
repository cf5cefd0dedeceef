//! The event that is logged for retraining the tracker's model.

use braidcast_storage::Event;
use serde::{Deserialize, Serialize};

/// A feature is stored in one byte, in fiftieths. Features lie within 2.5 of zero, and that precision is enough for
/// training.
const STEPS_PER_UNIT: f32 = 50.0;

/// One report and its answer. Training pairs it with the same peer's next decision to see how it turned out. Peers are
/// named by hashes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    pub peer: u64,
    /// How many reports the peer has made, including this one.
    pub report: u32,
    pub qoe: Option<f32>,
    /// The linked peers, each with its link's QoE.
    pub links: Vec<(u64, f32)>,
    pub candidates: Vec<u64>,
    /// Indices into `candidates`.
    pub chosen: Vec<usize>,
    pub(crate) features: Vec<i8>,
}

impl Event for Decision {
    const KIND: &str = "decision";
}

impl Decision {
    pub(crate) fn rounded(features: &[f32]) -> Vec<i8> {
        features.iter().map(|feature| (feature * STEPS_PER_UNIT).round() as i8).collect()
    }

    pub fn features(&self) -> impl ExactSizeIterator<Item = f32> {
        self.features.iter().map(|feature| f32::from(*feature) / STEPS_PER_UNIT)
    }

    pub fn link_qoe(&self, peer: u64) -> Option<f32> {
        self.links.iter().find(|link| link.0 == peer).map(|link| link.1)
    }
}
