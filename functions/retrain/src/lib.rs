//! Trainers, baselines, evaluations and simulators. No serving function depends on this.

mod chance;
pub mod fec;
pub mod merge;
mod mlp;
mod onnx;
pub mod recommend;
mod table;
mod text;
pub mod torch;
pub mod tracker;
mod trees;

pub use trees::{Settings, Trees};
