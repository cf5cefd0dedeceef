//! Decides which outputs are made together, and how far ahead of a viewer, by the predictor or by a simple rule.

mod policy;
mod scheduler;

pub use policy::Policy;
pub use scheduler::Scheduler;
