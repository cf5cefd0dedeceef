//! Decoders that skip damage. A packet that cannot be decoded simply yields no frame.

use std::sync::Arc;

use braidcast_media::Ticks;
use braidcast_media::limits::MAX_SOURCE_PIXELS;
use ffmpeg_next::codec::Context;
use ffmpeg_next::decoder::Opened;
use ffmpeg_next::error::EAGAIN;
use ffmpeg_next::frame::{Audio, Video};
use ffmpeg_next::{Discard, Error};

use super::error::{Result, reading_failed};
use super::format::{StreamFormat, rational};
use super::frame::Frame;
use super::options::dictionary;
use super::packet::Packet;
use super::resample::Mixer;

fn open(format: &StreamFormat, threads: usize) -> Result<Opened> {
    let parameters = format.parameters()?;
    let codec = ffmpeg_next::decoder::find(parameters.id()).ok_or_else(|| format.unsupported())?;
    let mut decoder = Context::from_parameters(parameters).map_err(reading_failed("opening a decoder"))?.decoder();
    decoder.set_packet_time_base(rational(format.time_base));
    let mut options = dictionary(&[
        ("threads", threads.to_string()),
        ("max_pixels", MAX_SOURCE_PIXELS.to_string()),
        ("err_detect", "0".into()),
    ]);
    if let Some(build) = format.x264_build {
        options.set("x264_build", &build.to_string());
    }
    decoder.open_as_with(codec, options).map_err(reading_failed("opening a decoder"))
}

/// Sends a packet, or the end for `None`, and takes every frame that is then ready. Returns false if there was damage.
fn decode<F: std::ops::DerefMut<Target = ffmpeg_next::Frame>>(
    decoder: &mut Opened,
    packet: Option<&Packet>,
    empty: fn() -> F,
    mut take: impl FnMut(F),
) -> bool {
    /// With threads, the errors of several packets can come due together.
    const MAX_ERRORS: u32 = 64;
    let sent = match packet {
        Some(packet) => decoder.send_packet(&packet.0),
        None => decoder.send_eof(),
    };
    let mut errors = u32::from(sent.is_err());
    while errors < MAX_ERRORS {
        let mut frame = empty();
        match decoder.receive_frame(&mut frame) {
            Ok(()) => take(frame),
            Err(Error::Eof | Error::Other { errno: EAGAIN }) => break,
            Err(_) => errors += 1,
        }
    }
    errors == 0
}

pub struct VideoDecoder {
    decoder: Opened,
    /// The next frame gets this timestamp if it has none.
    next_pts: Option<Ticks>,
    usual_duration: Ticks,
    crop: Option<[u32; 4]>,
}

impl VideoDecoder {
    pub fn open(format: &StreamFormat, usual_duration: Ticks, threads: usize) -> Result<Self> {
        Ok(Self { decoder: open(format, threads)?, next_pts: None, usual_duration, crop: format.crop })
    }

    /// With `only_if_referenced`, the packet is dropped undecoded unless other frames are predicted from it.
    pub fn decode(&mut self, packet: Option<&Packet>, only_if_referenced: bool) -> Vec<Frame> {
        self.decoder.skip_frame(if only_if_referenced { Discard::NonReference } else { Discard::Default });
        let mut frames = Vec::new();
        decode(&mut self.decoder, packet, Video::empty, |mut frame| {
            let pts = frame.timestamp().map(Ticks).or(self.next_pts);
            let stated = Ticks(frame.packet().duration);
            let duration = if stated > Ticks::ZERO { stated } else { self.usual_duration };
            self.next_pts = pts.map(|pts| pts + duration);
            frame.set_pts(pts.map(|pts| pts.0));
            let frame = Frame(Arc::new(frame));
            frames.push(self.crop.and_then(|crop| frame.cropped(crop)).unwrap_or(frame));
        });
        frames
    }

    /// Forgets the frames so far. The decoder then takes packets again, even after the end.
    pub fn reset(&mut self) {
        self.decoder.flush();
        self.next_pts = None;
    }
}

/// One decoded frame of audio.
pub struct AudioFrame {
    pub pts: Option<Ticks>,
    pub rate: u32,
    pub source_channels: u32,
    /// Whether audio may be missing before this frame.
    pub after_damage: bool,
    /// There is one plane for each channel.
    pub planes: Vec<Vec<f32>>,
}

pub struct AudioDecoder {
    decoder: Opened,
    mixer: Mixer,
    damaged: bool,
}

impl AudioDecoder {
    pub fn open(format: &StreamFormat, channels: u32) -> Result<Self> {
        Ok(Self { decoder: open(format, 1)?, mixer: Mixer::new(channels), damaged: false })
    }

    pub fn decode(&mut self, packet: Option<&Packet>) -> Vec<AudioFrame> {
        let mut decoded = Vec::new();
        let whole = decode(&mut self.decoder, packet, Audio::empty, |mut frame| match self.mixer.mix(&mut frame) {
            Ok(planes) if frame.samples() > 0 => {
                let pts = frame.timestamp().map(Ticks);
                let rate = frame.rate();
                let source_channels = frame.channels().into();
                decoded.push(AudioFrame {
                    pts,
                    rate,
                    source_channels,
                    after_damage: std::mem::take(&mut self.damaged),
                    planes,
                });
            }
            _ => self.damaged = true,
        });
        self.damaged |= !whole;
        decoded
    }
}
