//! The protocol by which fronts and workers agree on who makes each output. They share only the stores.
//!
//! A [`Batch`] holds the rules, and does no I/O. The [`BatchStore`] keeps batches in the record store. A [`Dispatcher`]
//! is the front's side of the protocol, and a [`Worker`] is the other. `docs/merging.md` describes it.

mod batch;
mod batch_store;
mod descriptions;
mod dispatcher;
mod failure;
mod input;
mod launcher;
pub mod limits;
mod planner;
mod pool;
mod report;
mod setback;
mod signature;
mod source;
mod task;
mod timing;
mod worker;

pub use batch::{Batch, TaskStatus, WorkerId};
pub use batch_store::{BatchStore, Clock};
pub use descriptions::Descriptions;
pub use dispatcher::{CacheStatus, Dispatcher, WaitError};
pub use failure::{Failure, FailureKind};
pub use input::{JobInput, Part};
pub use launcher::{Launcher, NotLaunched, Ticket};
pub use planner::{Forecast, MergeAll, Planner};
pub use pool::Pool;
pub use report::{Cost, JobEvent, Round, WorkerMessage};
pub use signature::Signature;
pub use source::{
    FileSource, LiveSource, Role, Source, Upload, best_folder, recording_cache_folder, video_cache_folder,
};
pub use task::{JobId, Task};
pub use timing::Timing;
pub use worker::{MadeOutput, OutputMaker, Progress, Stalled, Worker};
