//! What the probe stores for later jobs, so that each of them reads only its own segment of the source.

mod appearance;
mod orientation;
mod renumbering;
mod skim;
mod slot_clock;
mod source;
mod track;

pub use appearance::Appearance;
pub use orientation::Orientation;
pub use renumbering::{HEADER_BYTES, Renumbering};
pub use skim::{Landmark, Skim};
pub use slot_clock::SlotClock;
pub use source::{AudioIndex, Cadence, ContainerIndex, Index, TextIndex, TrackId, VideoIndex};
pub use track::{Jump, SeekMethod, SeekPoint, TrackIndex};
