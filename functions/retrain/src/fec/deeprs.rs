//! The model of Cheng, Hu, Zhang and Guo's "DeepRS", as a baseline.

use anyhow::Result;
use braidcast_models::{Model, Schema, loads_as};

pub static DEEP_RS: Schema = Schema {
    name: "deeprs",
    features: &["lost"],
    width: 30,
    outputs: 1,
    shipped: include_bytes!("../../../../models/fec/deeprs.onnx"),
    loads: loads_as::<Model>,
};

pub fn features(history: &[bool]) -> impl Iterator<Item = f32> {
    history[history.len() - DEEP_RS.width..].iter().map(|lost| f32::from(*lost))
}

/// Predicts, for each history, the number of losses in the block that follows the feedback gap.
pub fn expected_losses<'a>(histories: impl Iterator<Item = &'a [bool]>) -> Result<Vec<f32>> {
    Model::load(&DEEP_RS, DEEP_RS.shipped)?.run(&histories.flat_map(features).collect::<Vec<_>>())
}
