//! Repackages a track's own packets as fragmented MP4. It decodes nothing and does not link FFmpeg, so the front can
//! serve an original with no job and no cache.
//!
//! The probe has checked that these readers give the same packets as FFmpeg for the file, and has chosen the cuts.

mod audio;
mod demux;
mod fragment;
mod segment;
mod video;

pub use audio::silent_aac;
pub use demux::{Packet, Packets, Reach, ReadSource, TablePackets, matroska_track_number, nal, read_page};
pub use fragment::fragment_bytes;
pub use segment::segment;
