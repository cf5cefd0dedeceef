//! Retraining from a deployment's own traffic. The *champion* is the version that serves now. A *challenger* is trained
//! on the older part of the event log. It is promoted only if it beats the champion and the baselines on the newest
//! part, which is held out from training.

mod gate;
mod lambda;
mod remote;
mod retrainer;
mod retraining_data;
mod runs;
mod trial;

pub use lambda::{LambdaSettings, serve_lambda};
pub use retrainer::{Fitter, RetrainSettings, Retrainer};
pub(crate) use retraining_data::{Challenger, FitSettings, NamedScores, RetrainingData, TooLittleData, split_at_time};
pub use runs::{Outcome, Run, runs};
