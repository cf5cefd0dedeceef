//! Scheduled retraining, with every trainer, baseline, evaluation and simulator. No serving function depends on this
//! crate.

mod distributions;
pub mod fec;
pub mod merge;
mod mlp;
mod model_name;
mod onnx;
pub mod recommend;
mod ridge;
pub mod schedule;
mod table;
mod text;
pub mod torch;
pub mod tracker;
mod trees;

pub use model_name::ModelName;
pub use trees::{TreeSettings, Trees};
