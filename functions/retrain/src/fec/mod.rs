//! The loss model: its traces and channels, training, and evaluation beside the paper's model and today's rules.

mod channel;
mod curve;
mod deeprs;
mod lesson;
mod lossy_parity;
mod paper;
mod traces;
mod train;

pub use channel::Channel;
pub use curve::Curve;
pub use deeprs::DEEP_RS;
pub(crate) use lesson::Links;
pub use lossy_parity::{OVERHEADS, SHAPE, baseline_curves, ceilings, fixed_curve, model_curve, sender_with_tables};
pub use paper::{PaperResult, paper_experiment};
pub use traces::{Trace, read};
pub use train::{SHIPPED_WEIGHTS, fitting, paper_fitting};
