//! Decides which outputs are made together, and how far ahead of a viewer, by the predictor or by a simple rule.

mod forecaster;
mod policy;
mod scheduler;

pub use forecaster::Forecaster;
pub use policy::Policy;
pub use scheduler::Scheduler;
