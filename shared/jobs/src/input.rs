//! What one job fetches and decodes, and the signatures that show how much work two tasks can share.

use std::ops::Range;

use braidcast_media::{Codec, Description, Output, SegmentIndex};
use serde::{Deserialize, Serialize};

use crate::{Signature, Source, best_folder};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobInput {
    pub source: Source,
    pub part: Part,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Part {
    /// The whole source, as the probe reads it.
    Index,
    /// Only what the probe has found, which is enough for init segments.
    Headers,
    Poster,
    Video(SegmentIndex),
    /// A long segment. Each codec's best renditions advance at their own pace, so they have batches of their own.
    Best(SegmentIndex, Codec),
    Audio(SegmentIndex),
    /// A window of [`Grid::for_text`](braidcast_media::Grid::for_text).
    Text(SegmentIndex),
}

impl Part {
    /// The part that `output` is made from. An output that has no segments ignores `segment`.
    pub fn of(output: &Output, segment: SegmentIndex) -> Self {
        match output {
            Output::Description | Output::PacketTable | Output::Examination => Self::Index,
            Output::AudioInit(_) | Output::QualityInit(_) | Output::BestInit(_) => Self::Headers,
            Output::Poster => Self::Poster,
            Output::Audio(_) => Self::Audio(segment),
            Output::Text(_) => Self::Text(segment),
            Output::Quality(_) | Output::Clip(_) => Self::Video(segment),
            Output::Best(encoding) => Self::Best(segment, encoding.codec),
        }
    }

    pub fn segment(self) -> Option<SegmentIndex> {
        match self {
            Self::Index | Self::Headers | Self::Poster => None,
            Self::Video(segment) | Self::Best(segment, _) | Self::Audio(segment) | Self::Text(segment) => Some(segment),
        }
    }

    /// The slots of video that it decodes, if any.
    pub fn video_slots(self, description: &Description) -> Option<Range<u32>> {
        match self {
            Self::Video(segment) => Some(description.grid.slots(segment)),
            Self::Best(segment, _) => Some(description.long_cuts.slots(segment)),
            _ => None,
        }
    }

    /// Its label in the metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Index | Self::Headers => "index",
            Self::Poster => "poster",
            Self::Video(_) => "video",
            Self::Best(..) => "best",
            Self::Audio(_) => "audio",
            Self::Text(_) => "text",
        }
    }

    fn next(self) -> Option<Self> {
        match self {
            Self::Index | Self::Headers | Self::Poster => None,
            Self::Video(SegmentIndex(at)) => Some(Self::Video(SegmentIndex(at + 1))),
            Self::Best(SegmentIndex(at), codec) => Some(Self::Best(SegmentIndex(at + 1), codec)),
            Self::Audio(SegmentIndex(at)) => Some(Self::Audio(SegmentIndex(at + 1))),
            Self::Text(SegmentIndex(at)) => Some(Self::Text(SegmentIndex(at + 1))),
        }
    }
}

impl JobInput {
    /// Returns the input that a segment of `output` is made from.
    pub fn of(source: &Source, output: &Output, segment: u32) -> Self {
        Self { source: source.clone(), part: Part::of(output, SegmentIndex(segment)) }
    }

    /// Returns the input of the probe.
    pub fn whole(source: &Source) -> Self {
        Self { source: source.clone(), part: Part::Index }
    }

    /// Tasks with the same input signature can share a fetch and a decode.
    pub fn signature(&self) -> Signature {
        Signature::of(&(self.source.signature(), self.part))
    }

    /// Tasks with the same operation signature also share their scaled frames, and differ only in the encoder.
    pub fn operation_signature(&self, output: &Output) -> Signature {
        self.operation_in(self.source.signature(), output)
    }

    /// Only identical tasks have the same task signature.
    pub fn task_signature(&self, output: &Output) -> Signature {
        self.task_in(self.source.signature(), output)
    }

    fn operation_in(&self, source: Signature, output: &Output) -> Signature {
        let frames = output.encoding().map(|encoding| (encoding.size, encoding.rate));
        Signature::of(&(source, self.part, frames))
    }

    fn task_in(&self, source: Signature, output: &Output) -> Signature {
        Signature::of(&(self.operation_in(source, output), output))
    }

    pub fn blob_key(&self, output: &Output) -> String {
        let source = self.source.signature();
        let folder = self.source.cache_folder_for(source);
        let folder = if matches!(output, Output::Best(_)) { best_folder(&folder) } else { folder };
        format!("{folder}{}", self.task_in(source, output))
    }

    /// The same part of the following segment.
    pub fn next(&self) -> Option<Self> {
        Some(Self { source: self.source.clone(), part: self.part.next()? })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use braidcast_media::{Codec, Encoding, FrameRate, Kbps, RateControl, Size};

    use super::*;

    pub fn input() -> JobInput {
        JobInput { source: Source::file("a.mp4", "1", 9), part: Part::Video(SegmentIndex(3)) }
    }

    pub fn clip(height: u32, kbps: u32) -> Output {
        let size = Size { width: 2 * height, height };
        let rate_control = RateControl::Average(Kbps(kbps));
        Output::Clip(Encoding { size, rate: FrameRate::new(30, 1), codec: Codec::H264, rate_control })
    }

    #[test]
    fn each_level_tells_apart_what_the_one_below_does_not() {
        let input = input();
        assert_eq!(input.operation_signature(&clip(360, 500)), input.operation_signature(&clip(360, 800)));
        assert_ne!(input.task_signature(&clip(360, 500)), input.task_signature(&clip(360, 800)));
        assert_ne!(input.operation_signature(&clip(360, 500)), input.operation_signature(&clip(240, 500)));
        assert_ne!(input.signature(), input.next().unwrap().signature());
    }

    #[test]
    fn a_new_version_shares_no_blob_but_is_purged_with_the_old() {
        let replaced = JobInput { source: Source::file("a.mp4", "2", 9), ..input() };
        assert_ne!(replaced.blob_key(&clip(360, 500)), input().blob_key(&clip(360, 500)));
        assert!(replaced.blob_key(&clip(360, 500)).starts_with(&crate::video_cache_folder("a.mp4")));
    }
}
