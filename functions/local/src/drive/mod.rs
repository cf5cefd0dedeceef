//! Drives a Braidcast server from outside, as benchmarks and tests do.

mod ffmpeg;
mod server;
mod usage;
mod viewer;

pub use ffmpeg::{ffmpeg, ffprobe};
pub use server::Server;
pub use usage::children_cpu_seconds;
pub use viewer::{Playlist, Rendition, Viewer, loopback_client};
