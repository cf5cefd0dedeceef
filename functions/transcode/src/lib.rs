//! The worker. It probes a source, or decodes a segment once and makes every output that is wanted from it.
//!
//! Data passes through the modules in this order, and each imports only from those before it:
//!
//! | Module | What it does |
//! |---|---|
//! | `ffmpeg` | Wraps FFmpeg in safe types |
//! | `index` | Defines what the probe stores about a source |
//! | `read` | Fetches a source's bytes and packets |
//! | `decode` | Turns packets into frames on the presentation's timeline |
//! | `probe` | Builds the index |
//! | `shape` | Scales, turns and tone-maps frames |
//! | `encode` | Holds the encoders' settings |
//! | `package` | Writes MP4 |
//! | `jobs` | Joins these stages up for each kind of output |
//!
//! `docs/media.md` describes the same path for users.

mod decode;
mod encode;
mod error;
mod ffmpeg;
mod index;
mod jobs;
mod lambda;
mod limits;
mod package;
mod pooled;
mod probe;
mod read;
mod settings;
mod shape;

pub use jobs::Transcoder;
pub use lambda::serve_lambda;
pub use pooled::serve_pool;
pub use settings::WorkerSettings;
