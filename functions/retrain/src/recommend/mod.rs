//! The recommender: reading logs, training both stages, and evaluation beside the write-up's models.

mod airtime;
mod catalogue;
mod evaluate;
mod factors;
mod generated;
mod lesson;
mod log;
mod read;
mod train;
mod write_up;

pub use airtime::Airtime;
pub use evaluate::{Evaluation, PAST, Ranks, Test, evaluate};
pub use generated::Site;
pub(crate) use lesson::Watches;
pub use log::{Log, LogBuilder, Row};
pub use read::{Layout, read};
pub use train::train;
