//! Sizes forward error correction: an LSTM forecasts a link's losses, and the parity that pays is worked out from that.

pub mod features;
pub mod limits;
mod outlook;
mod parity;
mod routes;
mod table;

pub use outlook::{Outlook, SCHEMA};
pub use parity::{Plan, plan};
pub use routes::{Fec, LinkEvent, api, routes};
pub use table::policy;
