//! The encoders' settings, and the check on how many bits a segment took.

pub mod budget;
pub mod h264;
pub mod recipe;
