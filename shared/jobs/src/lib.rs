//! How fronts and workers that share nothing but the stores agree on who makes what.
//!
//! A [`Batch`] holds the rules and does no I/O. The [`Board`] keeps batches in the record store. A [`Dispatcher`] is
//! the front's side, a [`Worker`] the other. `docs/merging.md` describes the protocol.

mod batch;
mod board;
mod descriptions;
mod dispatcher;
mod failure;
mod feed;
mod launcher;
pub mod limits;
mod planner;
mod pool;
mod report;
mod setback;
mod signature;
mod task;
mod timing;
mod worker;

pub use batch::{Batch, JobId, Standing, Want, WorkerId};
pub use board::{Board, Clock};
pub use descriptions::Descriptions;
pub use dispatcher::{Dispatcher, How, WaitError};
pub use failure::{Failure, FailureKind};
pub use feed::{Feed, RECORDINGS_PREFIX, Role, Upload};
pub use launcher::{Launcher, NotLaunched, Ticket};
pub use planner::{Forecast, MergeAll, Planner};
pub use pool::{Pool, WorkerMessage};
pub use report::{Effort, JobEvent, Round};
pub use signature::Signature;
pub use task::{Data, Part, Source};
pub use timing::Timing;
pub use worker::{Made, Maker, Progress, Stalled, Worker};
