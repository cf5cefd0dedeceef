//! Encodes video frames and audio samples.

use braidcast_media::{AAC_FRAME, FrameRate, Size, TimeBase};
use ffmpeg_next::codec::{Context, Parameters};
use ffmpeg_next::error::EAGAIN;
use ffmpeg_next::frame::Audio;
use ffmpeg_next::{ChannelLayout, Error, encoder};

use super::error::{Result, writing_failed};
use super::format::{StreamFormat, rational, set_extradata};
use super::frame::{Colour, Depth, Frame};
use super::options::dictionary;
use super::packet::Packet;
use super::resample::PLANAR_FLOAT;

/// The packets are in decoding order. Their stamps count frames for video, and samples for audio.
pub struct Encoded {
    pub(super) parameters: Parameters,
    pub packets: Vec<Packet>,
}

// SAFETY: through a shared reference the parameters are only read.
unsafe impl Sync for Encoded {}

impl Encoded {
    /// Its time base has one tick a second, because the stamps count frames or samples.
    pub fn format(&self) -> StreamFormat {
        // SAFETY: the parameters are valid for as long as they are borrowed.
        StreamFormat::of(unsafe { &*self.parameters.as_ptr() }, TimeBase::per_second(1))
    }

    pub fn set_headers(&mut self, headers: &[u8]) {
        set_extradata(&mut self.parameters, headers);
    }
}

pub struct Encoder {
    encoder: encoder::Encoder,
    packets: Vec<Packet>,
    next_pts: i64,
}

impl Encoder {
    fn open(
        name: &str,
        options: &[(&str, String)],
        set_up: impl FnOnce(encoder::Encoder) -> std::result::Result<encoder::Encoder, Error>,
    ) -> Result<Self> {
        let open = || {
            let codec = encoder::find_by_name(name).ok_or(Error::EncoderNotFound)?;
            let mut context = Context::new_with_codec(codec);
            context.set_flags(ffmpeg_next::codec::Flags::GLOBAL_HEADER | ffmpeg_next::codec::Flags::BITEXACT);
            let mut encoder = set_up(context.encoder())?;
            // SAFETY: the context is ours, and the dictionary is freed whatever is left in it.
            let (opened, unknown) = unsafe {
                let mut options = dictionary(options).disown();
                let opened = ffmpeg_next::ffi::avcodec_open2(encoder.as_mut_ptr(), codec.as_ptr(), &mut options);
                (opened, ffmpeg_next::Dictionary::own(options).iter().next().is_some())
            };
            match opened {
                ..0 => Err(Error::from(opened)),
                _ if unknown => Err(Error::OptionNotFound),
                _ => Ok(Self { encoder, packets: Vec::new(), next_pts: 0 }),
            }
        };
        open().map_err(writing_failed(&format!("opening {name}")))
    }

    /// The encoder takes limited-range 8-bit 4:2:0 frames.
    pub fn video(name: &str, size: Size, rate: FrameRate, colour: Colour, options: &[(&str, String)]) -> Result<Self> {
        Self::open(name, &[options, &colour.options()].concat(), |encoder| {
            let mut video = encoder.video()?;
            video.set_width(size.width);
            video.set_height(size.height);
            video.set_format(Depth::Eight.pixel());
            video.set_aspect_ratio((1, 1));
            video.set_time_base(rational(TimeBase::of_frames(rate)));
            video.set_frame_rate(Some(rational(TimeBase::of_frames(rate)).invert()));
            Ok(video.0)
        })
    }

    pub fn aac(sample_rate: u32, channels: u32, options: &[(&str, String)]) -> Result<Self> {
        Self::open("aac", options, |encoder| {
            let mut audio = encoder.audio()?;
            audio.set_rate(sample_rate as i32);
            audio.set_format(PLANAR_FLOAT);
            audio.set_channel_layout(ChannelLayout::default(channels as i32));
            audio.set_time_base((1, sample_rate as i32));
            Ok(audio.0)
        })
    }

    pub fn push_frame(&mut self, frame: &Frame) -> Result<()> {
        let mut frame = frame.reference();
        // The encoder would otherwise copy the source's frame types.
        frame.set_kind(ffmpeg_next::picture::Type::None);
        // SAFETY: the frame and the context are both ours.
        unsafe {
            let frame = &mut *frame.as_mut_ptr();
            let context = &*self.encoder.as_ptr();
            frame.flags = 0;
            frame.duration = 1;
            frame.quality = context.global_quality;
            frame.color_range = context.color_range;
            frame.sample_aspect_ratio = context.sample_aspect_ratio;
        }
        self.send(&mut frame, 1)
    }

    /// Takes one plane for each channel. Only the last call may end in part of an AAC frame.
    pub fn push_samples(&mut self, planes: &[Vec<f32>]) -> Result<()> {
        let layout = ChannelLayout::default(planes.len() as i32);
        let length = planes[0].len();
        for start in (0..length).step_by(AAC_FRAME as usize) {
            let range = start..length.min(start + AAC_FRAME as usize);
            let mut frame = Audio::new(PLANAR_FLOAT, range.len(), layout);
            for (channel, plane) in planes.iter().enumerate() {
                frame.plane_mut::<f32>(channel).copy_from_slice(&plane[range.clone()]);
            }
            self.send(&mut frame, range.len() as i64)?;
        }
        Ok(())
    }

    fn send(&mut self, frame: &mut ffmpeg_next::Frame, duration: i64) -> Result<()> {
        frame.set_pts(Some(self.next_pts));
        self.next_pts += duration;
        self.encoder.send_frame(frame).and_then(|()| self.receive(|| ())).map_err(writing_failed("encoding"))
    }

    fn receive(&mut self, on_packet: impl Fn()) -> std::result::Result<(), Error> {
        loop {
            let mut packet = ffmpeg_next::Packet::empty();
            match self.encoder.receive_packet(&mut packet) {
                Ok(()) => self.packets.push(Packet(packet)),
                Err(Error::Eof | Error::Other { errno: EAGAIN }) => return Ok(()),
                Err(error) => return Err(error),
            }
            on_packet();
        }
    }

    /// The packets that have come out so far.
    pub fn packets(&self) -> &[Packet] {
        &self.packets
    }

    pub fn finish(self) -> Result<Encoded> {
        self.finish_reporting(|| ())
    }

    /// An encoder that looks far ahead does most of its work here.
    pub fn finish_reporting(mut self, on_packet: impl Fn()) -> Result<Encoded> {
        self.encoder.send_eof().and_then(|()| self.receive(on_packet)).map_err(writing_failed("encoding"))?;
        Ok(Encoded { parameters: Parameters::from(&self.encoder), packets: self.packets })
    }
}
