//! The first job on a source. It finds out what the source holds, where to cut it, and how later jobs can seek in it.

mod describe;
mod first_frames;
mod joins;
mod jumps;
mod largest;
mod mp4;
mod original;
mod piece;
mod rate;
mod reading;
mod skim;
mod stored;
mod survey;
mod timeline;
mod track;
mod weights;
mod whole;

pub use piece::examine;
pub use stored::open_indexed;
