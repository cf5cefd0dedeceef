use braidcast_media::{AAC_FRAME, FrameRate, Size};
use ffmpeg_next::codec::{Context, Parameters};
use ffmpeg_next::error::EAGAIN;
use ffmpeg_next::frame::Audio;
use ffmpeg_next::{ChannelLayout, Error, Frame, encoder};

use super::resample::PLANAR_FLOAT;
use super::{Colour, Depth, Packet, Picture, Result, StreamFormat, TimeBase, dictionary, writing_failed};

/// Packets in decoding order, stamped in frames for pictures and in samples for sound.
pub struct Encoded {
    pub(super) parameters: Parameters,
    pub packets: Vec<Packet>,
}

// SAFETY: through a shared reference the parameters are only read.
unsafe impl Sync for Encoded {}

impl Encoded {
    /// A source's own packets.
    pub fn copied(format: &StreamFormat, packets: Vec<Packet>) -> Result<Self> {
        Ok(Self { parameters: format.parameters()?, packets })
    }

    /// The codec's headers, which an MP4 keeps in its index.
    pub fn headers(&self) -> Vec<u8> {
        // SAFETY: the parameters live as long as `self`.
        StreamFormat::of(unsafe { &*self.parameters.as_ptr() }, TimeBase { seconds: 1, ticks: 1 }).extradata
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

    /// Takes limited-range 8-bit 4:2:0 pictures.
    pub fn video(name: &str, size: Size, rate: FrameRate, colour: Colour, options: &[(&str, String)]) -> Result<Self> {
        Self::open(name, &[options, &colour.options()].concat(), |encoder| {
            let mut video = encoder.video()?;
            video.set_width(size.width);
            video.set_height(size.height);
            video.set_format(Depth::Eight.pixel());
            video.set_aspect_ratio((1, 1));
            video.set_time_base(TimeBase::of_frames(rate).rational());
            video.set_frame_rate(Some(TimeBase::of_frames(rate).rational().invert()));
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

    pub fn picture(&mut self, picture: &Picture) -> Result<()> {
        let mut frame = picture.reference();
        // The source's frame types would otherwise be taken as orders.
        frame.set_kind(ffmpeg_next::picture::Type::None);
        // SAFETY: the frame and the context are both ours.
        unsafe {
            let (frame, context) = (&mut *frame.as_mut_ptr(), &*self.encoder.as_ptr());
            (frame.flags, frame.duration, frame.quality) = (0, 1, context.global_quality);
            (frame.color_range, frame.sample_aspect_ratio) = (context.color_range, context.sample_aspect_ratio);
        }
        self.send(&mut frame, 1)
    }

    /// One plane a channel. Only the last call may bring a part of a frame.
    pub fn sound(&mut self, planes: &[Vec<f32>]) -> Result<()> {
        let (layout, length) = (ChannelLayout::default(planes.len() as i32), planes[0].len());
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

    fn send(&mut self, frame: &mut Frame, duration: i64) -> Result<()> {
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

    /// The bytes and the packets that have come out.
    pub fn so_far(&self) -> (usize, usize) {
        (self.packets.iter().map(|packet| packet.data().len()).sum(), self.packets.len())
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
