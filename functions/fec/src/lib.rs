//! Sizes forward error correction. An LSTM forecasts a link's losses, and a planner works out which parity packets are
//! worth sending.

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
