//! Safe wrappers for FFmpeg. No pointer or return code gets past this module.
#![allow(unsafe_code)]

mod copy;
mod decode;
mod demux;
mod encode;
mod error;
mod filter;
mod format;
mod frame;
mod memory;
mod mux;
mod options;
mod packet;
mod resample;
mod scale;

pub use decode::{AudioDecoder, AudioFrame, VideoDecoder};
pub use demux::{Container, Demuxer, IndexEntry, StreamInfo};
pub use encode::{Encoded, Encoder};
pub use error::{Error, Result};
pub use filter::Filter;
pub use format::{Medium, StreamFormat, StreamName};
pub use frame::{Colour, Depth, Frame};
pub use memory::{exit_now, release_memory};
pub use mux::{Track, mux};
pub use packet::{Packet, Stamp};
pub use resample::resample;
pub use scale::{Kernel, Scaler};

/// Call this once in a process that will transcode.
pub fn init() {
    // FFmpeg's own log is off, because damaged packets are routine and real failures are reported with the job.
    let chatty = tracing::enabled!(tracing::Level::TRACE);
    ffmpeg_next::log::set_level(if chatty { ffmpeg_next::log::Level::Info } else { ffmpeg_next::log::Level::Quiet });
    memory::init();
}
