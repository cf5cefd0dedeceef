//! Changes the channels and the sample rate of audio.

use ffmpeg_next::ChannelLayout;
use ffmpeg_next::format::{Sample, sample};
use ffmpeg_next::frame::Audio;
use ffmpeg_next::software::resampling::Context;

use super::error::{Result, reading_failed};
use super::options::dictionary;

pub(super) const PLANAR_FLOAT: Sample = Sample::F32(sample::Type::Planar);

/// Mixes any frame to planar floats with a fixed number of channels, and keeps the sample rate.
pub(super) struct Mixer {
    channels: u32,
    context: Option<Context>,
}

impl Mixer {
    pub fn new(channels: u32) -> Self {
        Self { channels, context: None }
    }

    pub fn mix(&mut self, frame: &mut Audio) -> Result<Vec<Vec<f32>>> {
        if frame.channel_layout().0.order == ffmpeg_next::ffi::AVChannelOrder::AV_CHANNEL_ORDER_UNSPEC {
            frame.set_channel_layout(ChannelLayout::default(frame.channels().into()));
        }
        let format = frame.format();
        let layout = frame.channel_layout();
        let rate = frame.rate();
        let fits = |context: &Context| {
            (context.input().format, context.input().channel_layout, context.input().rate) == (format, layout, rate)
        };
        let context = match self.context.take().filter(fits) {
            Some(context) => context,
            None => {
                // Without this option, a downmix to floats adds the channels up to more than full scale.
                let options = dictionary(&[("rematrix_maxval", "1")]);
                let mixed = ChannelLayout::default(self.channels as i32);
                Context::get_with(format, layout, rate, PLANAR_FLOAT, mixed, rate, options)
                    .map_err(reading_failed("mixing its sound"))?
            }
        };
        let mut mixed = Audio::empty();
        self.context.insert(context).run(frame, &mut mixed).map_err(reading_failed("mixing its sound"))?;
        Ok((0..self.channels as usize).map(|channel| mixed.plane::<f32>(channel).to_vec()).collect())
    }
}

/// Resamples one channel. The first sample of the result falls on the same instant as the first of `samples`.
pub fn resample(samples: &[f32], from: u32, to: u32) -> Result<Vec<f32>> {
    /// This much silence pushes the last samples through the filter.
    const TAIL: usize = 1024;
    let convert = || {
        let mono = ChannelLayout::MONO;
        let length = (samples.len() as u64 * u64::from(to) / u64::from(from)) as usize;
        let mut input = Audio::new(PLANAR_FLOAT, samples.len() + TAIL, mono);
        let mut output = Audio::new(PLANAR_FLOAT, length + 1, mono);
        input.set_rate(from);
        let (head, tail) = input.plane_mut::<f32>(0).split_at_mut(samples.len());
        head.copy_from_slice(samples);
        tail.fill(0.0);
        Context::get(PLANAR_FLOAT, mono, from, PLANAR_FLOAT, mono, to)?.run(&input, &mut output)?;
        Ok(output.plane::<f32>(0).iter().copied().take(length).collect())
    };
    convert().map_err(reading_failed("resampling its sound"))
}
