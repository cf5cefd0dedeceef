//! A stream's record, and every change that may be made to it. Nothing here does I/O, and time is passed in.
//!
//! The serialized names of these types' fields are part of the stored format.

mod arrival;
mod inbox;
mod recording;
mod stream;
mod trash;

pub use arrival::{Arrival, Finding, LeftOut};
#[cfg(test)]
pub use inbox::tests::{arrival, listing};
pub use inbox::{EncoderPlaylist, PlaylistEntry, Rejection};
pub use recording::{Piece, Recording};
pub use stream::{Reservation, Stream};
pub use trash::{Deletion, Garbage};
