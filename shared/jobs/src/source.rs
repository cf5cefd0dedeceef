//! What a job reads: a file of the library, or uploads of a live stream.

use std::sync::Arc;

use braidcast_media::live::PiecePosition;
use braidcast_media::{FrameRate, RECIPE};
use braidcast_storage::{BEST_PREFIX, CACHE_PREFIX, WallTime};
use serde::{Deserialize, Serialize};

use crate::Signature;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    File(FileSource),
    Live(Arc<LiveSource>),
}

/// One version of a file in the library.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSource {
    pub video: String,
    pub version: String,
    pub size: u64,
    /// Whether the probe must read every packet, however large the file is. That gives different cuts, so it counts as
    /// a different source.
    pub is_scanned_whole: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveSource {
    /// The video key that stands for the stream.
    pub video: String,
    /// These concatenate into one file: the init segment if any, the piece that leads into this one if any, and the
    /// piece itself.
    pub uploads: Vec<Upload>,
    pub role: Role,
}

/// A blob that an encoder sent. Recordings store this, so the serialized names of its fields must stay.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upload {
    #[serde(rename = "key")]
    pub blob: String,
    pub size: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The upload has just arrived, and is only examined.
    Arrival,
    /// The piece is probed like a file, which decides the tracks of its whole recording.
    FirstPiece { recording: WallTime, rate: FrameRate },
    /// The piece is encoded with the tracks of its recording's first piece.
    Piece { first: Source, position: PiecePosition },
}

impl Source {
    pub fn file(video: impl Into<String>, version: impl Into<String>, size: u64) -> Self {
        Self::File(FileSource { video: video.into(), version: version.into(), size, is_scanned_whole: false })
    }

    pub fn live(video: String, uploads: Vec<Upload>, role: Role) -> Self {
        Self::Live(Arc::new(LiveSource { video, uploads, role }))
    }

    /// Returns the same file, marked for a whole scan, which never gives a provisional description.
    pub fn scanned_whole(&self) -> Self {
        match self {
            Self::File(file) => Self::File(FileSource { is_scanned_whole: true, ..file.clone() }),
            Self::Live(_) => self.clone(),
        }
    }

    /// The video key, which identifies the source in tokens, messages and the cache.
    pub fn video(&self) -> &str {
        match self {
            Self::File(file) => &file.video,
            Self::Live(live) => &live.video,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.size,
            Self::Live(live) => live.uploads.iter().map(|upload| upload.size).sum(),
        }
    }

    /// The source's size, not counting a live piece's init segment or the piece that leads into it.
    pub fn own_bytes(&self) -> u64 {
        match self {
            Self::File(file) => file.size,
            Self::Live(live) => live.uploads.last().map_or(0, |piece| piece.size),
        }
    }

    /// Returns `None` for a file.
    pub fn role(&self) -> Option<&Role> {
        match self {
            Self::File(_) => None,
            Self::Live(live) => Some(&live.role),
        }
    }

    /// The signature covers the recipe and every field of the source.
    pub fn signature(&self) -> Signature {
        Signature::of(&(RECIPE, self))
    }

    /// The folder in the cache for everything that is made from this source.
    pub fn cache_folder(&self) -> String {
        self.cache_folder_for(self.signature())
    }

    pub(crate) fn cache_folder_for(&self, signature: Signature) -> String {
        let parent = match self {
            Self::File(file) => video_cache_folder(&file.video),
            Self::Live(live) => recording_cache_folder(&live.video, self.recording()),
        };
        format!("{parent}{}/", signature.short())
    }

    pub fn blob_key(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.cache_folder())
    }

    fn recording(&self) -> Option<WallTime> {
        match self.role()? {
            Role::Arrival => None,
            Role::FirstPiece { recording, .. } => Some(*recording),
            Role::Piece { first, .. } => first.recording(),
        }
    }
}

/// This folder holds everything that is made from any version of a file, or from any recording of a stream.
pub fn video_cache_folder(video: &str) -> String {
    format!("{CACHE_PREFIX}{}/", Signature::of(&video).short())
}

/// The folder that holds the best segments, for a video or a source whose other outputs are in `cache_folder`.
pub fn best_folder(cache_folder: &str) -> String {
    cache_folder.replacen(CACHE_PREFIX, BEST_PREFIX, 1)
}

/// With no `recording`, this is the folder for the examinations of the stream's waiting uploads.
pub fn recording_cache_folder(video: &str, recording: Option<WallTime>) -> String {
    format!("{}{}/", video_cache_folder(video), recording.map_or(0, |id| id.0))
}
