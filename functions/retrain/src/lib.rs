//! Trainers, baselines, evaluations and simulators. No serving function depends on this.

pub mod fec;
pub mod merge;
mod mlp;
mod onnx;
pub mod recommend;
mod text;
pub mod torch;
mod trees;

pub use trees::{Settings, Trees};
