//! Scheduled retraining, with every trainer, baseline, evaluation and simulator. No serving function depends on this.

mod chance;
pub mod fec;
pub mod merge;
mod mlp;
mod name;
mod onnx;
pub mod recommend;
pub mod schedule;
mod table;
mod text;
pub mod torch;
pub mod tracker;
mod trees;

pub use name::ModelName;
pub use trees::{Settings, Trees};
