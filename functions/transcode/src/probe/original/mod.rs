//! Decides whether players can be given a track's own packets, and plans how. If they cannot, it says why.

mod audio;
mod format;
mod layout;
mod video;

pub use audio::plan_audio;
pub use layout::Checker;
pub use video::VideoPlan;
