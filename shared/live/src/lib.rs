//! Live streams, from an encoder's uploads to recordings. The front mounts the routes, and serves the playback.
//!
//! An upload waits in its stream's inbox until a worker has examined it and its turn has come. Then it joins a
//! recording as a *piece*. Each piece is a source of its own, so it is encoded just as a file is.
//!
//! Uploads cannot be made again. So each blob is named in a record before it is written, and stays named until it has
//! been deleted. Any request can therefore finish what another began. `docs/live.md` is the manual.

mod audience;
mod deletion;
mod examination;
mod ingest;
pub mod limits;
mod model;
mod name;
mod recognition;
mod refusals;
mod routes;
mod store;
mod streams;
mod tending;

pub use model::{Piece, Recording};
pub use name::StreamName;
pub use routes::{StreamInfo, api, master_path, routes};
pub use streams::{Streams, StreamsSetup};
pub use tending::{recording_to_play, tend_all, tend_unsettled};
