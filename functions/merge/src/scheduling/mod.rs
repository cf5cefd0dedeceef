//! Decides what is made together, and how far ahead of a viewer. The predictor decides, or else a simple rule.

mod policy;
mod scheduler;

pub use policy::Policy;
pub use scheduler::Scheduler;
