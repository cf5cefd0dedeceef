//! Lists what a stream has discarded and has yet to remove from the stores.

use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trash {
    /// The keys of blobs that were refused, abandoned or sent twice.
    pub blobs: Vec<String>,
    pub deletions: Vec<Deletion>,
}

/// An operator's delete. It stays listed for the settling time, because work that was under way may still write.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    pub at: WallTime,
    pub garbage: Garbage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Garbage {
    /// Recordings, by their ids.
    Recordings(Vec<WallTime>),
    /// The folder of a deleted stream's uploads.
    Folder(String),
}

impl Deletion {
    pub fn recordings(&self) -> &[WallTime] {
        match &self.garbage {
            Garbage::Recordings(ids) => ids,
            Garbage::Folder(_) => &[],
        }
    }
}

impl Trash {
    pub fn holds(&self, recording: WallTime) -> bool {
        self.deletions.iter().any(|deletion| deletion.recordings().contains(&recording))
    }

    pub fn is_empty(&self) -> bool {
        self.blobs.is_empty() && self.deletions.is_empty()
    }
}
