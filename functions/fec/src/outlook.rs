//! What the model says of the packets to come.

use anyhow::Result;
use braidcast_models::{Model, Schema, loads_as};

use crate::features::{FEATURES, WIDTH, features};

pub const CHAINS: usize = 8;
/// Past this many packets the last chances hold.
const HORIZON: usize = 128;

/// A number for each chain, so that one SIMD instruction serves them all.
pub type Lanes = [f32; CHAINS];

pub static SCHEMA: Schema = Schema {
    name: "fec",
    features: &FEATURES,
    width: WIDTH,
    outputs: (1 + 2 * HORIZON) * CHAINS,
    shipped: include_bytes!("../../../models/fec/model.onnx"),
    loads: loads_as::<Model>,
};

/// A mixture of two-state Markov chains, whose chances change from packet to packet. Unlike a count of losses, it
/// gives the chance of any pattern, for any block and for the parity after it.
pub struct Outlook(Vec<Lanes>);

impl Outlook {
    /// One for each history, beginning `lead` packets after it.
    pub fn of(model: &Model, histories: &[impl AsRef<[bool]>], lead: usize) -> Result<Vec<Self>> {
        let rows: Vec<f32> = histories.iter().flat_map(|history| features(history.as_ref(), lead)).collect();
        Ok(model.run(&rows)?.chunks(SCHEMA.outputs).map(|row| Self(row.as_chunks().0.into())).collect())
    }

    /// A Gilbert channel whose parameters are known.
    pub fn of_chain(first_lost: f32, onset: f32, persistence: f32) -> Self {
        let later = [onset, persistence].into_iter().cycle().take(2 * (HORIZON - 1));
        Self([1.0 / CHAINS as f32, first_lost, first_lost].into_iter().chain(later).map(|all| [all; CHAINS]).collect())
    }

    pub(crate) fn weights(&self) -> Lanes {
        self.0[0]
    }

    /// The chance that a packet is lost if the one before it arrived, and if that was lost. The first counts as
    /// following one that arrived.
    pub(crate) fn chances(&self, packet: usize) -> [Lanes; 2] {
        let at = 1 + 2 * packet.min(HORIZON - 1);
        [self.0[at], self.0[at + 1]]
    }

    /// The logarithm of the chance of exactly this pattern.
    pub fn log_likelihood(&self, pattern: &[bool]) -> f64 {
        let of_chain = |chain: usize| {
            let before = [false].iter().chain(pattern);
            let each = pattern.iter().zip(before).enumerate().map(|(packet, (lost, before))| {
                let chance = f64::from(self.chances(packet)[usize::from(*before)][chain]);
                if *lost { chance } else { 1.0 - chance }
            });
            f64::from(self.weights()[chain]) * each.product::<f64>()
        };
        (0..CHAINS).map(of_chain).sum::<f64>().max(f64::MIN_POSITIVE).ln()
    }
}
