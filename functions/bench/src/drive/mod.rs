//! Drives a Braidcast server from outside, as benchmarks and tests do.

mod counted;
mod encoder;
mod ffmpeg;
mod lambda;
mod server;
mod soak;
mod tunnel;
mod usage;
mod viewer;

pub use counted::{Counted, Counts};
pub use encoder::Encoder;
pub use ffmpeg::{ffmpeg, ffprobe};
pub use lambda::{Functions, gateway_event, gateway_response};
pub use server::Server;
pub use soak::{KINDS, Soak, soak};
pub use tunnel::{Link, Outcome, STREAM_KBPS, through_tunnels};
pub use usage::{children_cpu_seconds, run_measured};
pub use viewer::{EVERY_CODEC, ONLY_ENCODED, Playlist, Rendition, Viewer, loopback_client};
