//! Connects viewers to the right peers. For each report, a graph network scores a few candidates.
//!
//! QoE is quality of experience: a score from 0 to 1 for a viewer's recent playback.

mod choice;
mod decision;
pub mod features;
pub mod limits;
mod neighbourhood;
mod overview;
mod peer;
mod report;
mod rooms;
mod routes;
mod settings;
mod signalling;
mod swarm;
mod tracker;
mod usage;

pub use decision::Decision;
pub use features::SCHEMA;
pub use report::{Advice, Forecast, LABELS, Link, Report, label_of};
pub use routes::{api, routes};
pub use settings::{LambdaSettings, TrackerSettings};
pub use signalling::{Signalling, SignallingSettings};
pub use tracker::{Sender, Tracker};
