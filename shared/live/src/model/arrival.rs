//! A segment that is stored, and is not part of a recording.

use braidcast_jobs::Upload;
use braidcast_jobs::limits::LONGEST_BACKOFF;
use braidcast_media::live::UploadInfo;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use crate::limits::LATE_UPLOAD_PATIENCE;

/// Each strike stands for at least one more failed attempt, made while workers could examine other uploads.
const STRIKES_TO_PASS_OVER: u8 = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    /// The file name that the encoder gave it.
    pub name: String,
    pub digest: String,
    pub upload: Upload,
    pub at: WallTime,
    pub needs_init: bool,
    pub init: Option<Upload>,
    /// `None` until a worker has examined it.
    #[serde(rename = "contents")]
    pub info: Option<UploadInfo>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strikes: Option<Strikes>,
}

/// What came of asking a worker to examine an upload.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    Playable(UploadInfo),
    Unplayable(String),
    /// It says nothing about the upload, unless workers succeed with others.
    WorkersFailed,
}

/// Tells an upload that crashes every worker from workers that crash on every upload.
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
    /// The blobs that make a file when joined. `None` while its init segment has not come.
    pub fn uploads(&self) -> Option<Vec<Upload>> {
        if self.needs_init && self.init.is_none() {
            return None;
        }
        Some(self.init.iter().chain([&self.upload]).cloned().collect())
    }

    pub fn is_overdue(&self, now: WallTime) -> bool {
        self.at + LATE_UPLOAD_PATIENCE <= now
    }

    pub(super) fn note_that_another_was_examined(&mut self) {
        if let Some(strikes) = &mut self.strikes {
            strikes.another_was_examined = true;
        }
    }

    /// Returns true once the stream should go on without it.
    pub(super) fn note_that_workers_failed(&mut self, now: WallTime) -> bool {
        let strikes = self.strikes.get_or_insert(Strikes { count: 0, latest: now, another_was_examined: false });
        if strikes.another_was_examined && strikes.latest + LONGEST_BACKOFF <= now {
            *strikes = Strikes { count: strikes.count + 1, latest: now, another_was_examined: false };
        }
        strikes.count >= STRIKES_TO_PASS_OVER
    }
}
