//! Decoders that pass over damage: a packet that cannot be decoded yields nothing.

use std::sync::Arc;

use braidcast_media::limits::MAX_SOURCE_PIXELS;
use ffmpeg_next::codec::Context;
use ffmpeg_next::decoder::Opened;
use ffmpeg_next::error::EAGAIN;
use ffmpeg_next::frame::{Audio, Video};
use ffmpeg_next::{Discard, Error, Frame};

use super::resample::Mixer;
use super::{Packet, Picture, Result, StreamFormat, dictionary, reading_failed};

fn open(format: &StreamFormat, threads: usize, checks: &str) -> Result<Opened> {
    let parameters = format.parameters()?;
    let codec = ffmpeg_next::decoder::find(parameters.id()).ok_or_else(|| format.unsupported())?;
    let mut decoder = Context::from_parameters(parameters).map_err(reading_failed("opening a decoder"))?.decoder();
    decoder.set_packet_time_base(format.time_base.rational());
    let options = dictionary(&[
        ("threads", threads.to_string()),
        ("max_pixels", MAX_SOURCE_PIXELS.to_string()),
        ("err_detect", checks.into()),
    ]);
    decoder.open_as_with(codec, options).map_err(reading_failed("opening a decoder"))
}

/// Sends a packet, or the end for `None`, and takes every frame that is then ready. False if any of it was damaged.
fn decode<F: std::ops::DerefMut<Target = Frame>>(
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

/// Whether each packet yields a picture in a decoder that conceals nothing.
pub fn decodes_cleanly(format: &StreamFormat, packets: &[Packet], threads: usize) -> Result<bool> {
    let (mut decoder, mut whole) = (open(format, threads, "explode")?, 0);
    let mut count = |frame: Video| whole += usize::from(!frame.has_decode_errors() && !frame.is_corrupt());
    let accepted =
        packets.iter().map(Some).chain([None]).all(|packet| decode(&mut decoder, packet, Video::empty, &mut count));
    Ok(accepted && whole == packets.len())
}

pub struct PictureDecoder {
    decoder: Opened,
    /// When a picture without a timestamp is due.
    next_pts: Option<i64>,
    usual_duration: i64,
    crop: Option<[u32; 4]>,
}

impl PictureDecoder {
    pub fn open(format: &StreamFormat, usual_duration: i64, threads: usize) -> Result<Self> {
        Ok(Self { decoder: open(format, threads, "0")?, next_pts: None, usual_duration, crop: format.crop })
    }

    /// With `only_if_referenced`, the packet is dropped undecoded unless other pictures are predicted from it.
    pub fn decode(&mut self, packet: Option<&Packet>, only_if_referenced: bool) -> Vec<Picture> {
        self.decoder.skip_frame(if only_if_referenced { Discard::NonReference } else { Discard::Default });
        let mut pictures = Vec::new();
        decode(&mut self.decoder, packet, Video::empty, |mut frame| {
            let pts = frame.timestamp().or(self.next_pts);
            let duration = Some(frame.packet().duration).filter(|duration| *duration > 0);
            self.next_pts = pts.map(|pts| pts.saturating_add(duration.unwrap_or(self.usual_duration)));
            frame.set_pts(pts);
            let picture = Picture(Arc::new(frame));
            pictures.push(self.crop.and_then(|crop| picture.cropped(crop)).unwrap_or(picture));
        });
        pictures
    }

    /// Forgets the pictures so far, and takes packets again after the end.
    pub fn reset(&mut self) {
        self.decoder.flush();
        self.next_pts = None;
    }
}

/// One decoded frame of sound.
pub struct Samples {
    pub pts: Option<i64>,
    pub rate: u32,
    pub source_channels: u32,
    /// Whether sound may be missing before it.
    pub after_damage: bool,
    /// One for each channel.
    pub planes: Vec<Vec<f32>>,
}

pub struct SoundDecoder {
    decoder: Opened,
    mixer: Mixer,
    damaged: bool,
}

impl SoundDecoder {
    pub fn open(format: &StreamFormat, channels: u32) -> Result<Self> {
        Ok(Self { decoder: open(format, 1, "0")?, mixer: Mixer::new(channels), damaged: false })
    }

    pub fn decode(&mut self, packet: Option<&Packet>) -> Vec<Samples> {
        let mut decoded = Vec::new();
        let whole = decode(&mut self.decoder, packet, Audio::empty, |mut frame| match self.mixer.mix(&mut frame) {
            Ok(planes) if frame.samples() > 0 => {
                let (pts, rate, source_channels) = (frame.timestamp(), frame.rate(), frame.channels().into());
                decoded.push(Samples {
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
