//! What makes a source out of a live stream's uploads, in place of a file in the library.

use braidcast_media::FrameRate;
use braidcast_media::live::Place;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use crate::Source;

/// Everything under this prefix is a user's own, and is never evicted.
pub const RECORDINGS_PREFIX: &str = "recordings/";

/// A blob that an encoder sent. Its key is never used again for other bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upload {
    pub key: String,
    pub size: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feed {
    /// Joined, they are one file: any init segment, any piece that leads into this one, and the piece itself.
    pub uploads: Vec<Upload>,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It has just come, and is only to be examined.
    Arrival,
    /// The first piece of a recording of this frame rate. Its probe fixes the renditions for all the others.
    Opening {
        recording: WallTime,
        rate: FrameRate,
    },
    Piece {
        opening: Source,
        place: Place,
    },
}

impl Role {
    /// The id of the recording that the piece belongs to.
    pub fn recording(&self) -> Option<WallTime> {
        match self {
            Self::Arrival => None,
            Self::Opening { recording, .. } => Some(*recording),
            Self::Piece { opening, .. } => opening.feed.as_ref()?.role.recording(),
        }
    }
}
