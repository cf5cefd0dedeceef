//! The worker: probes a source, or decodes a segment once and makes every output that is wanted of it.
//!
//! `docs/media.md` follows a source through these modules.

mod audio_job;
mod boxes;
mod budget;
mod cascade;
mod conform;
mod copy_job;
mod error;
mod ffmpeg;
mod frames;
mod h264;
mod index;
mod indexed;
mod lambda;
mod limits;
mod orientation;
mod package;
mod packets;
mod pictures;
mod pooled;
mod poster_job;
mod probe;
mod recipe;
mod renumbering;
mod resize;
mod shrink;
mod sound;
mod source_file;
mod table;
mod text_job;
mod tone_map;
mod transcoder;
mod video_job;

use ffmpeg::exit_now;
pub use lambda::{WorkerSettings, serve_lambda};
pub use pooled::serve_pool;
pub use transcoder::Transcoder;

/// For one decoder, or for all of a round's encoders together. A segment is too short to keep more of them busy.
fn threads() -> usize {
    static THREADS: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8)));
    *THREADS
}
