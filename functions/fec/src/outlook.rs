//! The model's forecast of a link's losses.

use anyhow::Result;
use braidcast_models::{Model, Schema, loads_as};

use crate::features::{FEATURES, WIDTH, features};

pub const CHAINS: usize = 8;
/// The model forecasts this many packets. Later packets get the same chances as the last of them.
const HORIZON: usize = 128;

/// One number for each Markov chain, so that a single SIMD instruction handles all the chains.
pub type Lanes = [f32; CHAINS];

pub static SCHEMA: Schema = Schema {
    name: "fec",
    features: &FEATURES,
    width: WIDTH,
    outputs: (1 + 2 * HORIZON) * CHAINS,
    shipped: include_bytes!("../../../models/fec/model.onnx"),
    loads: loads_as::<Model>,
};

/// A forecast of losses, as a mixture of two-state Markov chains whose chances change from packet to packet. It gives
/// the chance of any pattern of losses, so it covers any block and the parity after it.
///
/// The first entry holds the chains' weights. Then each packet has two entries, which `chances` returns.
pub struct Outlook(Vec<Lanes>);

impl Outlook {
    /// Returns a forecast for each history. It begins `lead` packets after the history ends.
    pub fn of(model: &Model, histories: &[impl AsRef<[bool]>], lead: usize) -> Result<Vec<Self>> {
        let rows: Vec<f32> = histories.iter().flat_map(|history| features(history.as_ref(), lead)).collect();
        Ok(model.run(&rows)?.chunks(SCHEMA.outputs).map(|row| Self(row.as_chunks().0.into())).collect())
    }

    /// Returns the forecast for a known Gilbert channel. `onset` is the chance of a loss after an arrival, and
    /// `persistence` is the chance of a loss after a loss.
    pub fn of_chain(first_lost: f32, onset: f32, persistence: f32) -> Self {
        let later = [onset, persistence].into_iter().cycle().take(2 * (HORIZON - 1));
        let weight = 1.0 / CHAINS as f32;
        let entries = [weight, first_lost, first_lost].into_iter().chain(later);
        Self(entries.map(|value| [value; CHAINS]).collect())
    }

    pub(crate) fn weights(&self) -> Lanes {
        self.0[0]
    }

    /// Returns two chances that a packet is lost: if the packet before it arrived, and if that packet was lost. The
    /// first packet counts as following one that arrived.
    pub(crate) fn chances(&self, packet: usize) -> [Lanes; 2] {
        let at = 1 + 2 * packet.min(HORIZON - 1);
        [self.0[at], self.0[at + 1]]
    }

    /// Returns the logarithm of the chance of exactly this pattern of losses.
    pub fn log_likelihood(&self, pattern: &[bool]) -> f64 {
        let weighted_likelihood = |chain: usize| {
            let mut likelihood = 1.0;
            let mut previous_lost = false;
            for (packet, &lost) in pattern.iter().enumerate() {
                let chance = f64::from(self.chances(packet)[usize::from(previous_lost)][chain]);
                likelihood *= if lost { chance } else { 1.0 - chance };
                previous_lost = lost;
            }
            f64::from(self.weights()[chain]) * likelihood
        };
        (0..CHAINS).map(weighted_likelihood).sum::<f64>().max(f64::MIN_POSITIVE).ln()
    }
}
