//! The loss model: its traces and channels, its training, and its evaluation against DeepRS and the usual rules.

mod channel;
mod curve;
mod deeprs;
mod lossy_parity;
mod paper;
mod retraining_data;
mod traces;
mod train;

pub use channel::Channel;
pub use curve::Curve;
pub use deeprs::DEEP_RS;
pub use lossy_parity::{OVERHEADS, SHAPE, baseline_curves, ceilings, fixed_curve, model_curve, sender_with_tables};
pub use paper::{PaperResult, paper_experiment};
pub(crate) use retraining_data::LoggedLinks;
pub use traces::{Trace, read};
pub use train::{SHIPPED_WEIGHTS, fitting, paper_fitting};
