use braidcast_media::Output;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

/// A request for one output of one segment. A job is a group of tasks that share a decode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub output: Output,
    /// When someone needs it. With `None` nobody waits for it yet, and it is only speculation.
    pub due: Option<WallTime>,
    /// How many following segments to make the same output of.
    pub read_ahead: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobId(pub u32);
