//! Brings decoded frames into the size and form that an encoder takes.

mod cascade;
mod conform;
mod resize;
#[cfg(target_arch = "x86_64")]
mod shrink;
mod tone_map;

pub use cascade::Cascade;
pub use conform::Conformer;
