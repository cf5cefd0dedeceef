//! Forward error correction for a stream of datagrams: Reed-Solomon parity, sized from the receiver's feedback.
//!
//! Neither end does any I/O or reads a clock. Pass each end the packets that arrive for it, and call its `poll` until
//! that returns `None`. Call `poll` again no later than the time that `deadline` returns.
//!
//! ```
//! use std::time::Instant;
//! use braidcast_fec_codec::{Output, Receiver, Sender, Settings};
//!
//! let now = Instant::now();
//! let stream = 7; // a new random number for each run
//! let mut sender = Sender::new(Settings::default(), stream, now)?;
//! let mut receiver = Receiver::default();
//! sender.send(b"a frame", now)?;
//! while let Some(packet) = sender.poll(now) {
//!     receiver.receive(&packet, now);
//! }
//! while let Some(output) = receiver.poll(now) {
//!     match output {
//!         Output::Datagram(datagram) => assert_eq!(datagram, b"a frame"),
//!         Output::Feedback(packet) => sender.receive(&packet, now),
//!     }
//! }
//! # Ok::<(), braidcast_fec_codec::Error>(())
//! ```

mod backoff;
mod budget;
mod code;
mod history;
pub mod limits;
mod policy;
mod receiver;
mod reporter;
mod sender;
#[cfg(test)]
mod tests;
mod window;
mod wire;

pub use budget::Budget;
pub use policy::{Parity, Policy, PolicyRequest, Row, Shape, Situation};
pub use receiver::{Output, Receiver, ReceiverCounts};
pub use sender::{Sender, SenderCounts, Settings};
pub use wire::is_parity;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

fn check<T: PartialOrd + std::fmt::Debug>(
    name: &str,
    value: T,
    range: std::ops::RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error(format!("{name} must be from {:?} to {:?}, not {value:?}", range.start(), range.end())))
}
