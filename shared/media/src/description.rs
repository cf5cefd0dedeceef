use serde::{Deserialize, Serialize};

use crate::{Encoding, Grid, Label, Output, SegmentIndex, Size};

/// The probe's verdict. An unplayable file stays so until it changes, so that is stored too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Probed {
    Playable(std::sync::Arc<Description>),
    Unplayable(String),
}

impl Probed {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data serializes")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// All that the front knows of a source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub grid: Grid,
    pub video: Option<VideoTrack>,
    /// The default first.
    pub audio: Vec<AudioTrack>,
    pub text: Vec<TextTrack>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VideoTrack {
    pub codec: String,
    /// As it is shown: upright, in square pixels.
    pub size: Size,
    pub hdr: bool,
    /// The segments, in order, that gain nothing from having decoded the one before.
    pub fresh_starts: Vec<SegmentIndex>,
    /// Largest first.
    pub qualities: Vec<Quality>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quality {
    pub encoding: Encoding,
    pub rendition: Rendition,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AudioTrack {
    pub label: Label,
    pub codec: String,
    pub source_channels: u32,
    pub source_sample_rate: u32,
    pub channels: u32,
    pub sample_rate: u32,
    /// The same segments as the picture's, in AAC frames.
    pub grid: Grid,
    pub rendition: Rendition,
}

/// Subtitles inside the file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TextTrack {
    pub label: Label,
    pub codec: String,
}

/// What one media playlist and the master's line for it are written from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rendition {
    pub name: String,
    /// As in RFC 6381.
    pub codecs: String,
    /// No segment exceeds this.
    pub peak_bits_per_second: u64,
    /// The init segment, which every media segment must fit.
    pub init: Vec<u8>,
}

impl Description {
    pub fn qualities(&self) -> &[Quality] {
        self.video.as_ref().map_or(&[], |video| &video.qualities)
    }

    pub fn grid_of(&self, output: &Output) -> &Grid {
        match output {
            Output::Audio(track) => &self.audio[usize::from(*track)].grid,
            _ => &self.grid,
        }
    }

    pub fn rendition(&self, output: &Output) -> Option<&Rendition> {
        self.renditions().find(|(each, _)| each == output).map(|(_, rendition)| rendition)
    }

    /// Every rendition of pictures or sound, with the output that its segments are.
    pub fn renditions(&self) -> impl Iterator<Item = (Output, &Rendition)> {
        let pictures = self.qualities().iter().map(|quality| (Output::Quality(quality.encoding), &quality.rendition));
        pictures.chain((0..).zip(&self.audio).map(|(track, audio)| (Output::Audio(track), &audio.rendition)))
    }
}
