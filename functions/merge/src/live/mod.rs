//! Playing live streams and their recordings.

pub mod playback;
mod playlist;
