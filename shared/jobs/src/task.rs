//! A task is some [`Data`] and an [`Output`]. Its three signatures say how much it has in common with another.

use std::sync::Arc;

use braidcast_media::{Ladder, Output, RECIPE, SegmentIndex};
use braidcast_storage::{CACHE_PREFIX, WallTime};
use serde::{Deserialize, Serialize};

use crate::{Feed, Role, Signature, Upload};

/// One version of a file in the library, or a piece of a live stream, and the ladder that it is offered in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub key: String,
    pub version: String,
    pub size: u64,
    pub ladder: Ladder,
    /// `None` for a file.
    pub feed: Option<Arc<Feed>>,
}

impl Source {
    pub fn file(key: impl Into<String>, version: impl Into<String>, size: u64, ladder: Ladder) -> Self {
        Self { key: key.into(), version: version.into(), size, ladder, feed: None }
    }

    pub fn live(key: String, uploads: Vec<Upload>, role: Role, ladder: Ladder) -> Self {
        let size = uploads.iter().map(|upload| upload.size).sum();
        Self { key, version: String::new(), size, ladder, feed: Some(Arc::new(Feed { uploads, role })) }
    }

    /// The bytes that its segments are made of, without those that only lead into them.
    pub fn own_bytes(&self) -> u64 {
        self.feed.as_ref().and_then(|feed| feed.uploads.last()).map_or(self.size, |piece| piece.size)
    }

    /// Names all that shapes this source's playlists and segments.
    pub fn edition(&self) -> Signature {
        Signature::of(&(RECIPE, self))
    }

    /// Where everything made from any version of the file lies.
    pub fn cache_prefix(key: &str) -> String {
        format!("{CACHE_PREFIX}{}/", Signature::of(&key).short())
    }

    /// Where everything made from one recording of a stream lies. With `None`, what was found in its waiting uploads.
    pub fn recording_cache_prefix(key: &str, recording: Option<WallTime>) -> String {
        format!("{}{}/", Self::cache_prefix(key), recording.map_or(0, |id| id.0))
    }

    pub fn edition_prefix(&self) -> String {
        self.prefix_of(self.edition())
    }

    fn prefix_of(&self, edition: Signature) -> String {
        let folder = match &self.feed {
            Some(feed) => Self::recording_cache_prefix(&self.key, feed.role.recording()),
            None => Self::cache_prefix(&self.key),
        };
        format!("{folder}{}/", edition.short())
    }

    pub fn blob_key(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.edition_prefix())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Part {
    /// The whole file, as the probe reads it.
    Index,
    Poster,
    Video(SegmentIndex),
    Audio(SegmentIndex),
    /// A window of [`Grid::for_text`](braidcast_media::Grid::for_text).
    Text(SegmentIndex),
}

impl Part {
    /// The part that `output` is made from.
    pub fn of(output: &Output, segment: SegmentIndex) -> Self {
        match output {
            Output::Description | Output::Contents => Self::Index,
            Output::Poster => Self::Poster,
            Output::Audio(_) => Self::Audio(segment),
            Output::Text(_) => Self::Text(segment),
            Output::Quality(_) | Output::Clip(_) => Self::Video(segment),
        }
    }

    pub fn segment(self) -> Option<SegmentIndex> {
        match self {
            Self::Index | Self::Poster => None,
            Self::Video(segment) | Self::Audio(segment) | Self::Text(segment) => Some(segment),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Index => "index",
            Self::Poster => "poster",
            Self::Video(_) => "video",
            Self::Audio(_) => "audio",
            Self::Text(_) => "text",
        }
    }

    fn next(self) -> Option<Self> {
        match self {
            Self::Index | Self::Poster => None,
            Self::Video(SegmentIndex(at)) => Some(Self::Video(SegmentIndex(at + 1))),
            Self::Audio(SegmentIndex(at)) => Some(Self::Audio(SegmentIndex(at + 1))),
            Self::Text(SegmentIndex(at)) => Some(Self::Text(SegmentIndex(at + 1))),
        }
    }
}

/// What one job fetches and decodes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Data {
    pub source: Source,
    pub part: Part,
}

impl Data {
    /// What a segment of `output` is made from.
    pub fn of(source: &Source, output: &Output, segment: u32) -> Self {
        Self { source: source.clone(), part: Part::of(output, SegmentIndex(segment)) }
    }

    /// Equal for tasks that can share a fetch and a decode.
    pub fn signature(&self) -> Signature {
        Signature::of(&(self.source.edition(), self.part))
    }

    /// Equal for tasks that also share their scaled pictures, and differ only in the encoder.
    pub fn operation_signature(&self, output: &Output) -> Signature {
        self.signatures(self.source.edition(), output).0
    }

    /// Equal for tasks that are the same.
    pub fn task_signature(&self, output: &Output) -> Signature {
        self.signatures(self.source.edition(), output).1
    }

    /// Of the operation and of the task.
    fn signatures(&self, edition: Signature, output: &Output) -> (Signature, Signature) {
        let pictures = output.encoding().map(|encoding| (encoding.size, encoding.rate));
        let operation = Signature::of(&(edition, self.part, pictures));
        (operation, Signature::of(&(operation, output)))
    }

    pub fn blob_key(&self, output: &Output) -> String {
        let edition = self.source.edition();
        format!("{}{}", self.source.prefix_of(edition), self.signatures(edition, output).1)
    }

    pub fn next(&self) -> Option<Self> {
        Some(Self { source: self.source.clone(), part: self.part.next()? })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use braidcast_media::{Bits, Codec, Encoding, FrameRate, Kbps, Size};

    use super::*;

    pub fn data() -> Data {
        let source = Source::file("a.mp4", "1", 9, "720".parse().unwrap());
        Data { source, part: Part::Video(SegmentIndex(3)) }
    }

    pub fn clip(height: u32, kbps: u32) -> Output {
        let (size, rate) = (Size { width: 2 * height, height }, FrameRate::new(30, 1));
        Output::Clip(Encoding { size, rate, codec: Codec::H264, bits: Bits::Average(Kbps(kbps)) })
    }

    #[test]
    fn each_level_tells_apart_what_the_one_below_does_not() {
        let data = data();
        assert_eq!(data.operation_signature(&clip(360, 500)), data.operation_signature(&clip(360, 800)));
        assert_ne!(data.task_signature(&clip(360, 500)), data.task_signature(&clip(360, 800)));
        assert_ne!(data.operation_signature(&clip(360, 500)), data.operation_signature(&clip(240, 500)));
        assert_ne!(data.signature(), data.next().unwrap().signature());
    }

    #[test]
    fn a_new_version_or_ladder_shares_no_blob_but_is_purged_with_the_old() {
        let (old, mut replaced, mut refitted) = (data(), data(), data());
        replaced.source.version = "2".into();
        refitted.source.ladder = "480".parse().unwrap();
        for new in [replaced, refitted] {
            assert_ne!(new.blob_key(&Output::Audio(0)), old.blob_key(&Output::Audio(0)));
            assert!(new.blob_key(&Output::Audio(0)).starts_with(&Source::cache_prefix("a.mp4")));
        }
    }
}
