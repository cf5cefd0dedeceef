//! The recommender: reading logs, training its two stages, and evaluating it against baselines.

mod airtime;
mod baselines;
mod catalogue;
mod evaluate;
mod factors;
mod generated;
mod log;
mod read;
mod retraining_data;
mod train;

pub use airtime::Airtime;
pub use evaluate::{Evaluation, Ranks, TRAINING_SHARE, TestSet, evaluate};
pub use generated::Site;
pub use log::{Log, LogBuilder, Row};
pub use read::{Layout, read};
pub(crate) use retraining_data::LoggedViewings;
pub use train::train;
