//! Drives a Braidcast server from outside, as benchmarks and tests do.

mod counted;
mod ffmpeg;
mod server;
mod tunnel;
mod usage;
mod viewer;

pub use counted::{Counted, Counts};
pub use ffmpeg::{ffmpeg, ffprobe};
pub use server::Server;
pub use tunnel::{Link, Outcome, STREAM_KBPS, through_tunnels};
pub use usage::{children_cpu_seconds, peak_bytes};
pub use viewer::{Playlist, Rendition, Viewer, loopback_client};
