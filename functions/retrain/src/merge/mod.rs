//! The merge predictor: its data, training, evaluation, and replays that show what it is worth.

mod evaluate;
mod generated;
mod measurements;
mod operations;
mod replay;
mod retraining_data;
mod savings;
mod simulation;
mod train;

pub use evaluate::{Evaluation, Score, evaluate};
pub use generated::{generate, sample_merge};
pub use measurements::{Measurement, Row, read};
pub use operations::{PAPER_TASKS, clip_of, name_of_quality};
pub use replay::{Replayed, replay};
pub(crate) use retraining_data::LoggedJobs;
pub use savings::{Bill, savings};
pub use train::{SETTINGS, fit, train};
