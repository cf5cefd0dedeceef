//! Makes outputs. There is one module for each kind, and [`Transcoder`] chooses among them.

mod audio;
mod poster;
mod text;
mod transcoder;
mod video;

pub use transcoder::Transcoder;
