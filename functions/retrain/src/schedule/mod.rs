//! Retraining from a deployment's own traffic. A challenger learns from the older part of the event log, and is
//! promoted only if it clearly beats the champion and every baseline on the newest part.

mod gate;
mod lambda;
mod lesson;
mod remote;
mod retrainer;
mod runs;

pub use lambda::{LambdaSettings, serve_lambda};
pub(crate) use lesson::{Challenger, Lesson, Recipe, TooLittle, split};
pub use retrainer::{Fitter, RetrainSettings, Retrainer};
pub use runs::{Outcome, Run, runs};
