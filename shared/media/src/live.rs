//! Types that describe a *piece*, which is one upload of a live stream: what it holds, and where it lies in its
//! recording.
//!
//! Recordings store most of them, so the serialized names of their fields must stay.

use std::ops::{Add, Range, Sub};

use serde::{Deserialize, Serialize};

use crate::{AAC_FRAME, Description, FrameRate, Grid, SegmentIndex, Size};

/// A recording's audio has this sample rate, whatever its encoder sends before or after a reconnect.
pub const SAMPLE_RATE: u32 = 48_000;

/// A timestamp or a duration on an encoder's clock, which runs at 90 kHz as in MPEG-TS.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EncoderTime(pub i64);

impl EncoderTime {
    pub const TICKS_PER_SECOND: u32 = 90_000;
    pub const SECOND: Self = Self(Self::TICKS_PER_SECOND as i64);
    /// The MPEG-TS clock has 33 bits, so it wraps every 26.5 hours.
    const WRAP: i64 = 1 << 33;

    /// The duration of `frames`, to the nearest tick.
    pub fn of_frames(frames: u32, rate: FrameRate) -> Self {
        Self(rate.recount(frames, FrameRate::new(Self::TICKS_PER_SECOND, 1)).round().to_integer() as i64)
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / f64::from(Self::TICKS_PER_SECOND)
    }

    /// A negative time gives frame 0.
    pub fn nearest_frame(self, rate: FrameRate) -> u32 {
        (self.seconds() * rate.fps()).round() as u32
    }
}

impl Add for EncoderTime {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for EncoderTime {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

/// What a worker finds in an upload.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UploadInfo {
    pub size: Size,
    pub rate: FrameRate,
    #[serde(rename = "pictures")]
    pub video: Range<EncoderTime>,
    #[serde(rename = "sound")]
    pub audio: Option<AudioExtent>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct AudioExtent {
    pub end: EncoderTime,
    /// The index of a sample at which an audio frame begins, counted at the encoder's sample rate.
    pub phase: i64,
}

/// What is in an upload, or else why it cannot be played.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Examination(pub Result<UploadInfo, String>);

impl Examination {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data serializes")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// Ties an encoder's clock to the recording's timeline, for as long as its pieces follow each other without a break.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// What the encoder's clock would have shown at the recording's start.
    pub origin: EncoderTime,
    /// The first piece's [`AudioExtent::phase`]. All jobs use it, so they align the audio alike even if timestamps are
    /// rounded.
    #[serde(rename = "sound_phase")]
    pub audio_phase: Option<i64>,
}

impl Anchor {
    /// Returns the offset that wrapping has added to the clock, which shows `time` at about `elapsed` into the
    /// recording.
    pub fn wrapped(&self, time: EncoderTime, elapsed: EncoderTime) -> EncoderTime {
        let EncoderTime(error) = time - self.origin - elapsed;
        EncoderTime((error + EncoderTime::WRAP / 2).div_euclid(EncoderTime::WRAP) * EncoderTime::WRAP)
    }
}

/// Where a piece lies in its recording, and how it is cut. The cuts count from the recording's start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PiecePosition {
    pub anchor: Anchor,
    /// The recording's number for the first of the piece's segments.
    pub first_segment: u32,
    pub video: Grid,
    pub audio: Grid,
}

pub fn audio_frame_rate() -> FrameRate {
    FrameRate::new(SAMPLE_RATE, AAC_FRAME)
}

impl Description {
    /// Turns the description of a recording's first piece into that of any piece: the same tracks, with other cuts.
    pub fn at(&self, position: &PiecePosition) -> Self {
        let mut moved = Self { grid: position.video.clone(), long_cuts: position.video.clone(), ..self.clone() };
        if let Some(video) = &mut moved.video {
            video.gop_starts = vec![SegmentIndex(0)];
        }
        for audio in &mut moved.audio {
            audio.grid = position.audio.clone();
        }
        moved
    }
}
