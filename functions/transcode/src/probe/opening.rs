//! What only decoding the first packets tells: headers are often silent or wrong about it.

use braidcast_media::Size;
use braidcast_media::limits::MAX_SOURCE_PIXELS;

use crate::error::{Error, Result};
use crate::ffmpeg::{Packet, Picture, PictureDecoder, Samples, SoundDecoder, Stamp, StreamFormat, TimeBase};
use crate::sound::Cadence;

/// Enough for the rounding of their timestamps to average out.
const SOUND_FRAMES: usize = 48;

pub fn too_large(size: Size) -> Error {
    Error::unplayable(format_args!("its pictures are {size}, and the limit is {MAX_SOURCE_PIXELS} pixels"))
}

pub struct PictureOpening {
    decoder: PictureDecoder,
    hurried: bool,
    pub first: Option<Picture>,
}

impl PictureOpening {
    pub fn new(format: &StreamFormat) -> Result<Self> {
        if format.size.pixels() > MAX_SOURCE_PIXELS {
            return Err(too_large(format.size));
        }
        Ok(Self { decoder: PictureDecoder::open(format, 1, 1)?, hurried: false, first: None })
    }

    pub fn feed(&mut self, packet: Option<&Packet>) {
        if self.first.is_some() {
            return;
        }
        let packet = packet.map(|packet| Packet::new(packet.data(), Stamp { hidden: false, ..packet.stamp() }));
        let mut pictures = self.decoder.decode(packet.as_ref(), false);
        // A decoder holds its first picture back until it has several, unless it is told that no more will come.
        if pictures.is_empty() && !std::mem::replace(&mut self.hurried, true) {
            pictures = self.decoder.decode(None, false);
            if pictures.is_empty() {
                self.decoder.reset();
                pictures = self.decoder.decode(packet.as_ref(), false);
            }
        }
        self.first = pictures.into_iter().next();
    }
}

pub struct FirstSound {
    pub start_seconds: f64,
    pub rate: u32,
    pub channels: u32,
    pub cadence: Cadence,
}

impl FirstSound {
    /// Of the two rates that every player takes, the one that is a simple ratio from the source's.
    pub fn output_rate(&self) -> u32 {
        if self.rate.is_multiple_of(11025) { 44100 } else { 48000 }
    }
}

pub struct SoundOpening {
    decoder: SoundDecoder,
    time_base: TimeBase,
    frames: Vec<Samples>,
}

impl SoundOpening {
    pub fn new(format: &StreamFormat) -> Result<Self> {
        Ok(Self { decoder: SoundDecoder::open(format, 1)?, time_base: format.time_base, frames: Vec::new() })
    }

    pub fn is_done(&self) -> bool {
        self.frames.len() >= SOUND_FRAMES
    }

    pub fn feed(&mut self, packet: Option<&Packet>) {
        if !self.is_done() {
            self.frames.extend(self.decoder.decode(packet));
        }
    }

    pub fn finish(self) -> Option<FirstSound> {
        let start_seconds = self.time_base.to_seconds(self.frames.iter().find_map(|frame| frame.pts)?);
        let &Samples { rate, source_channels: channels, .. } = self.frames.last()?;
        Some(FirstSound { start_seconds, rate, channels, cadence: Cadence::of_opening(self.frames, self.time_base) })
    }
}
