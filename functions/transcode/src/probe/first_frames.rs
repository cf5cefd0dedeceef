//! Decodes the start of each track, because headers often lack a property or get it wrong.

use braidcast_media::limits::MAX_SOURCE_PIXELS;
use braidcast_media::{Size, Ticks, TimeBase};

use crate::decode::find_cadence;
use crate::error::{Error, Result};
use crate::ffmpeg::{AudioDecoder, AudioFrame, Frame, Packet, Stamp, StreamFormat, VideoDecoder};
use crate::index::Cadence;

/// This many frames are enough for the rounding of their timestamps to average out.
const SAMPLED_AUDIO_FRAMES: usize = 48;

pub fn too_large(size: Size) -> Error {
    Error::unplayable(format_args!("its pictures are {size}, and the limit is {MAX_SOURCE_PIXELS} pixels"))
}

pub struct FirstFrame {
    decoder: VideoDecoder,
    hurried: bool,
    pub first: Option<Frame>,
}

impl FirstFrame {
    pub fn new(format: &StreamFormat) -> Result<Self> {
        if format.size.pixels() > MAX_SOURCE_PIXELS {
            return Err(too_large(format.size));
        }
        Ok(Self { decoder: VideoDecoder::open(format, Ticks(1), 1)?, hurried: false, first: None })
    }

    pub fn feed(&mut self, packet: Option<&Packet>) {
        if self.first.is_some() {
            return;
        }
        let packet = packet.map(|packet| Packet::new(packet.data(), Stamp { hidden: false, ..packet.stamp() }));
        let mut frames = self.decoder.decode(packet.as_ref(), false);
        // A decoder holds its first frame back until it has several, unless it is told that no more will come.
        if frames.is_empty() && !std::mem::replace(&mut self.hurried, true) {
            frames = self.decoder.decode(None, false);
            if frames.is_empty() {
                self.decoder.reset();
                frames = self.decoder.decode(packet.as_ref(), false);
            }
        }
        self.first = frames.into_iter().next();
    }
}

pub struct AudioStart {
    pub start_seconds: f64,
    pub rate: u32,
    pub channels: u32,
    pub cadence: Cadence,
    /// Whether every frame lasts exactly one `period` of the cadence.
    pub has_even_frames: bool,
}

impl AudioStart {
    /// Every player takes 44.1 and 48 kHz. This is the one that has a simple ratio to the source's rate.
    pub fn output_rate(&self) -> u32 {
        if self.rate.is_multiple_of(11025) { 44100 } else { 48000 }
    }
}

pub struct AudioSampler {
    decoder: AudioDecoder,
    time_base: TimeBase,
    frames: Vec<AudioFrame>,
}

impl AudioSampler {
    pub fn new(format: &StreamFormat) -> Result<Self> {
        Ok(Self { decoder: AudioDecoder::open(format, 1)?, time_base: format.time_base, frames: Vec::new() })
    }

    pub fn is_done(&self) -> bool {
        self.frames.len() >= SAMPLED_AUDIO_FRAMES
    }

    pub fn feed(&mut self, packet: Option<&Packet>) {
        if !self.is_done() {
            self.frames.extend(self.decoder.decode(packet));
        }
    }

    pub fn finish(self) -> Option<AudioStart> {
        let start_seconds = self.time_base.to_seconds(self.frames.iter().find_map(|frame| frame.pts)?);
        let &AudioFrame { rate, source_channels: channels, .. } = self.frames.last()?;
        let inner = self.frames.get(1..self.frames.len() - 1).unwrap_or_default();
        let has_even_frames =
            !inner.is_empty() && inner.iter().all(|frame| frame.planes[0].len() == inner[0].planes[0].len());
        let cadence = find_cadence(self.frames, self.time_base);
        Some(AudioStart { start_seconds, rate, channels, cadence, has_even_frames })
    }
}
