//! The encoders' settings, and the checks on how many bits a segment took and how close it is to its source.

pub mod best;
pub mod budget;
pub mod closeness;
pub mod h264;
pub mod recipe;
