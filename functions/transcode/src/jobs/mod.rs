//! Makes outputs. There is one module for each kind, and [`Transcoder`] chooses among them.

mod audio;
mod best;
mod fast;
mod poster;
mod round;
mod text;
mod transcoder;
mod video_init;

pub use transcoder::Transcoder;
