//! The first job on a source. It finds out what the source holds, where to cut it, and how later jobs can seek in it.

mod describe;
mod first_frames;
mod joins;
mod jumps;
mod largest;
mod mp4;
mod piece;
mod rate;
mod stored;
mod survey;
mod track;
mod whole;

pub use piece::examine;
pub use stored::open_indexed;
