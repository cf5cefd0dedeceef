//! What the probe stores for later jobs, so that each of them reads only its own segment of the source.

mod appearance;
mod orientation;
mod renumbering;
mod slot_clock;
mod source;
mod table;
mod track;

pub use appearance::Appearance;
pub use orientation::Orientation;
pub use renumbering::{HEADER_BYTES, Renumbering};
pub use slot_clock::SlotClock;
pub use source::{AudioIndex, Cadence, Index, TextIndex, TrackId, VideoIndex};
pub use table::{PacketRow, ROWS_PER_PAGE, TablePages, read_page};
pub use track::{Jump, SeekMethod, SeekPoint, TrackIndex};
