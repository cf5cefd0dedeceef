//! Reads one track's packets out of MP4, Matroska or MPEG-TS, in the form in which MP4 stores them.

mod audio_frames;
mod matroska;
mod mp4;
mod mpeg_ts;
pub mod nal;
mod packet;
mod packets;
mod window;

pub use matroska::matroska_track_number;
pub use mp4::{TablePackets, read_page};
pub use packet::{Packet, Reach, ReadSource};
pub use packets::Packets;
