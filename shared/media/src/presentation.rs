//! The renditions that a source is offered in. Every playlist is written from this, for files and for live streams.

use crate::{AudioEncoding, Codec, Description, FrameRate, Grid, Label, Ladder, Output, RateControl, Size};

/// Beside its packets, a fragment holds a table row for each frame and a few headers.
pub const BOX_BITS_PER_SECOND: u64 = 12_000;
const AAC_LC: &str = "mp4a.40.2";

#[derive(Debug, Clone, PartialEq)]
pub struct Presentation {
    /// The qualities come first, from the largest down. Then come the audio tracks, beginning with the default.
    pub renditions: Vec<Rendition>,
}

/// One media playlist.
#[derive(Debug, Clone, PartialEq)]
pub struct Rendition {
    /// It is unique in its presentation, and is part of its URLs.
    pub name: String,
    pub content: Content,
    /// As in RFC 6381.
    pub codecs: String,
    /// No segment exceeds this.
    pub peak_bits_per_second: u64,
    /// Where its segments begin and end.
    pub cuts: Grid,
    /// What a job makes of each segment.
    pub output: Output,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Video { size: Size, rate: FrameRate },
    Audio { label: Label, channels: u32 },
}

impl Content {
    /// The label and the number of channels, if it is audio.
    pub fn audio(&self) -> Option<(&Label, u32)> {
        if let Self::Audio { label, channels } = self { Some((label, *channels)) } else { None }
    }
}

impl Rendition {
    pub fn is_audio(&self) -> bool {
        matches!(self.content, Content::Audio { .. })
    }
}

impl Presentation {
    pub fn of(description: &Description, ladder: &Ladder) -> Self {
        let rungs =
            description.video.iter().flat_map(|video| ladder.fit(video.size, description.grid.rate, Codec::H264));
        let qualities = rungs.filter_map(|(name, encoding)| {
            let RateControl::Capped(cap) = encoding.rate_control else { return None };
            Some(Rendition {
                name,
                content: Content::Video { size: encoding.size, rate: encoding.rate },
                codecs: encoding.codecs_attribute()?,
                peak_bits_per_second: cap.bits_per_second() + BOX_BITS_PER_SECOND,
                cuts: description.grid.clone(),
                output: Output::Quality(encoding),
            })
        });
        let audio = (0..).zip(&description.audio).map(|(number, track)| {
            let encoding = AudioEncoding { track: number, channels: track.channels.min(2) };
            Rendition {
                name: if number == 0 { "audio".into() } else { format!("audio-{}", number + 1) },
                content: Content::Audio { label: track.label.clone(), channels: encoding.channels },
                codecs: AAC_LC.into(),
                peak_bits_per_second: encoding.bit_rate().bits_per_second() * 3 / 2 + BOX_BITS_PER_SECOND,
                cuts: track.grid.clone(),
                output: Output::Audio(encoding),
            }
        });
        Self { renditions: qualities.chain(audio).collect() }
    }

    pub fn named(&self, name: &str) -> Option<&Rendition> {
        self.renditions.iter().find(|rendition| rendition.name == name)
    }

    pub fn video(&self) -> impl Iterator<Item = &Rendition> {
        self.renditions.iter().filter(|rendition| !rendition.is_audio())
    }

    pub fn audio(&self) -> impl Iterator<Item = &Rendition> {
        self.renditions.iter().filter(|rendition| rendition.is_audio())
    }

    pub fn outputs(&self) -> impl Iterator<Item = Output> {
        self.renditions.iter().map(|rendition| rendition.output)
    }
}
