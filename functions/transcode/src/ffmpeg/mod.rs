//! The fence round FFmpeg: no pointer or return code gets past this module.
#![allow(unsafe_code)]

mod decode;
mod demux;
mod encode;
mod error;
mod filter;
mod format;
mod memory;
mod mux;
mod packet;
mod picture;
mod resample;
mod scale;

pub use decode::{PictureDecoder, Samples, SoundDecoder, decodes_cleanly};
pub use demux::{Container, Demuxer, IndexEntry, StreamInfo};
pub use encode::{Encoded, Encoder};
pub use error::{Error, Result};
use error::{check_reading, reading_failed, writing_failed};
pub use filter::Filter;
pub use format::{Medium, StreamFormat, StreamName, TimeBase};
pub use memory::{exit_now, release_memory};
pub use mux::{Track, mux};
pub use packet::{Packet, Stamp};
pub use picture::{Colour, Depth, Hdr, Picture};
pub use resample::resample;
pub use scale::Scaler;

/// Call once in a process that will transcode.
pub fn init() {
    // Damaged packets are routine, and what matters is reported with the job.
    let chatty = tracing::enabled!(tracing::Level::TRACE);
    ffmpeg_next::log::set_level(if chatty { ffmpeg_next::log::Level::Info } else { ffmpeg_next::log::Level::Quiet });
    memory::init();
}

fn dictionary<'a>(options: &[(&str, impl AsRef<str>)]) -> ffmpeg_next::Dictionary<'a> {
    options.iter().map(|(name, value)| (*name, value.as_ref())).collect()
}
