//! Live streams. `docs/live.md` is the manual.
//!
//! An encoder's uploads wait in an [`inbox`] until their order is known, and then join a [`recording`] as *pieces*.
//! Each piece is a source of its own, so that everything below the playlist is done as it is for a file.

mod address;
mod audience;
mod inbox;
pub mod ingest;
pub mod manage;
mod name;
pub mod playback;
mod playlist;
mod recording;
mod refusals;
mod store;
mod stream;
mod tending;
mod upload;

pub use name::StreamName;
pub use store::Streams;

/// Of every record that a stream leaves. They are a user's own, so later versions must go on reading this one.
const FORMAT: u32 = 1;
