//! Segments that are stored but are not part of a recording: they either wait in the inbox or were left out.

use braidcast_jobs::Upload;
use braidcast_jobs::limits::LONGEST_BACKOFF;
use braidcast_media::live::UploadInfo;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use crate::limits::LATE_UPLOAD_WAIT;

/// An upload is left out after this many strikes. Each is a failed attempt while workers could examine other uploads.
const STRIKES_TO_LEAVE_OUT: u8 = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    /// The file name that the encoder gave it.
    pub name: String,
    pub digest: String,
    pub upload: Upload,
    pub at: WallTime,
    pub needs_init: bool,
    pub init: Option<Upload>,
    /// This is `None` until a worker has examined the segment.
    #[serde(rename = "contents")]
    pub info: Option<UploadInfo>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strikes: Option<Strikes>,
}

/// The result of asking a worker to examine an upload.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    Playable(UploadInfo),
    Unplayable(String),
    /// This is not the upload's fault, unless workers succeed with other uploads.
    WorkersFailed,
}

/// Counts workers' failures on one upload, to tell an upload that crashes workers from a general outage.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Strikes {
    count: u8,
    latest: WallTime,
    another_was_examined: bool,
}

/// An upload that was stored and cannot be played. It is kept, because nobody can send it again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub file: String,
    pub at: WallTime,
    pub upload: Upload,
    pub init: Option<Upload>,
    pub reason: String,
    /// The recording that it would have joined, if that had begun.
    pub recording: Option<WallTime>,
}

impl Arrival {
    /// Returns the blobs that make a playable file when joined, or `None` if the init segment has not arrived.
    pub fn uploads(&self) -> Option<Vec<Upload>> {
        if self.needs_init && self.init.is_none() {
            return None;
        }
        Some(self.init.iter().chain([&self.upload]).cloned().collect())
    }

    pub fn is_overdue(&self, now: WallTime) -> bool {
        self.at + LATE_UPLOAD_WAIT <= now
    }

    pub(super) fn note_that_another_was_examined(&mut self) {
        if let Some(strikes) = &mut self.strikes {
            strikes.another_was_examined = true;
        }
    }

    /// Returns true once the stream should go on without this upload.
    pub(super) fn note_that_workers_failed(&mut self, now: WallTime) -> bool {
        let strikes = self.strikes.get_or_insert(Strikes { count: 0, latest: now, another_was_examined: false });
        if strikes.another_was_examined && strikes.latest + LONGEST_BACKOFF <= now {
            *strikes = Strikes { count: strikes.count + 1, latest: now, another_was_examined: false };
        }
        strikes.count >= STRIKES_TO_LEAVE_OUT
    }
}
