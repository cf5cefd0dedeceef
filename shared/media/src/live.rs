//! A *piece* is one upload of a live stream's encoder. These say what is in one, and where it lies in its recording.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{AAC_FRAME, Description, FrameRate, Grid, SegmentIndex, Size};

/// A recording's sound has this rate, whatever its encoder sends before or after a reconnect.
pub const SAMPLE_RATE: u32 = 48_000;

/// A time on an encoder's clock, which runs at 90 kHz as in MPEG-TS.
pub type Ticks = i64;
pub const TICKS_PER_SECOND: u32 = 90_000;
/// MPEG-TS's clock has 33 bits, and so starts again every 26.5 hours.
const WRAP: Ticks = 1 << 33;

/// What a worker finds in a piece.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub size: Size,
    pub rate: FrameRate,
    pub pictures: Range<Ticks>,
    pub sound: Option<Sound>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sound {
    pub end: Ticks,
    /// A sample, at the encoder's rate, that a frame begins on.
    pub phase: i64,
}

/// A piece's contents, or why it cannot be played.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Examined(pub Result<Contents, String>);

impl Examined {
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
    pub origin: Ticks,
    /// Of the first piece, so that all jobs agree on where the sound lies even if its timestamps are rounded.
    pub sound_phase: Option<i64>,
}

impl Anchor {
    /// What the clock has gained by wrapping, given that it shows `time` at about `elapsed` into the recording.
    pub fn wrapped(&self, time: Ticks, elapsed: Ticks) -> Ticks {
        (time - self.origin - elapsed + WRAP / 2).div_euclid(WRAP) * WRAP
    }
}

/// Where a piece lies in its recording, and how it is cut.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub anchor: Anchor,
    /// The recording's number for the first of the piece's segments.
    pub first_segment: u32,
    /// Its cuts count from the recording's start.
    pub pictures: Grid,
    /// The same in AAC frames.
    pub sound_cuts: Vec<u32>,
}

pub fn sound_frame_rate() -> FrameRate {
    FrameRate::new(SAMPLE_RATE, AAC_FRAME)
}

impl Place {
    pub fn sound(&self) -> Grid {
        Grid { rate: sound_frame_rate(), cuts: self.sound_cuts.clone() }
    }
}

impl FrameRate {
    pub fn nearest_tick(self, frames: u32) -> Ticks {
        self.recount(frames, Self::new(TICKS_PER_SECOND, 1)).round().to_integer() as Ticks
    }

    /// 0 for a time before the start.
    pub fn nearest_frame(self, time: Ticks) -> u32 {
        (time as f64 / f64::from(TICKS_PER_SECOND) * self.fps()).round() as u32
    }
}

impl Description {
    /// From that of a recording's first piece, to that of any: the same renditions, with the piece's own segments.
    pub fn at(&self, place: &Place) -> Self {
        let mut placed = Self { grid: place.pictures.clone(), ..self.clone() };
        placed.video.iter_mut().for_each(|video| video.fresh_starts = vec![SegmentIndex(0)]);
        placed.audio.iter_mut().for_each(|audio| audio.grid = place.sound());
        placed
    }
}
