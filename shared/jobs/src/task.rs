use braidcast_media::Output;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

/// A request for one output of one segment. A job is a group of tasks that share a decode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub output: Output,
    /// When a waiter needs the output. `None` marks a speculative task, which nobody waits for yet.
    pub due: Option<WallTime>,
    /// The number of following segments for which the same output should be made.
    pub read_ahead: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobId(pub u32);
