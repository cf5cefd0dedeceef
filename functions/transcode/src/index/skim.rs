//! What the probe learns by sampling a large file that has no index. Jobs search the file from there.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Skim {
    /// They rise in both position and time. The first is the start of the file, and the last is near its end.
    pub landmarks: Vec<Landmark>,
    /// A guess at the time between key frames.
    pub gop_seconds: f64,
}

/// A demuxer can start at `position`. The first video packet from there is decoded at `seconds` on the source's clock.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Landmark {
    pub position: u64,
    pub seconds: f64,
}
