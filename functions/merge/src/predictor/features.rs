//! Describes a job to the merge model. Training and serving share this code.

use std::collections::HashSet;

use braidcast_media::{Codec, Encoding, Footage, Output, RateControl};

pub const FEATURES: [&str; 22] = [
    "outputs",
    "bit_rate_changes",
    "frame_rate_changes",
    "size_changes",
    "mpeg4",
    "vp9",
    "hevc",
    "frames",
    "source_fps",
    "source_megapixels",
    "source_kbps",
    "av1",
    "ladder_outputs",
    "distinct_pictures",
    "source_decoder_weight",
    "source_bits_per_pixel",
    "catch_up_share",
    "output_pixels_share",
    "largest_output_share",
    "target_bits_per_pixel",
    "estimated_decode_share",
    "estimated_saving",
];

/// This many features, at the start of the list, are those of Wu, Denninnart and Amini Salehi.
pub const PAPER_FEATURES: usize = 11;

/// A job's cost by rule of thumb, in CPU seconds. Decoding and encoding each cost pixels times a weight for the codec.
#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    /// The cost that the outputs share: decoding the video, and encoding the audio of clips.
    pub decode: f32,
    pub encode: f32,
    /// The number of outputs that share the `decode` cost.
    decode_sharers: usize,
}

/// The CPU time to decode a million pixels of H.264. All weights are multiples of it.
const UNIT_SECONDS: f32 = 0.0015;
/// Frames before the segment's start cost less, because the decoder skips those that no other frame depends on.
const CATCH_UP_WEIGHT: f32 = 0.7;
/// The CPU time to encode a segment's audio, which is done once for all of a job's clips.
const AUDIO_SECONDS: f32 = 0.05;

fn decoder_weight(footage: &Footage) -> f32 {
    let codec = match footage.codec {
        Some(Codec::Hevc) => 2.0,
        Some(Codec::Av1) => 1.4,
        Some(Codec::Mpeg4) => 0.5,
        Some(Codec::H264 | Codec::Vp9) | None => 1.0,
    };
    if footage.hdr { 2.0 * codec } else { codec }
}

fn encoder_weight(output: &Output, encoding: &Encoding) -> f32 {
    match (encoding.codec, encoding.rate_control) {
        _ if matches!(output, Output::Best(_)) => 55.0,
        (_, RateControl::Copied) => 1.0,
        (Codec::H264, RateControl::Capped(_) | RateControl::BelowOriginal(_)) => 3.2,
        (Codec::H264, RateControl::Average(_)) => 5.0,
        (Codec::Mpeg4, _) => 1.3,
        (Codec::Hevc | Codec::Av1, _) => 17.0,
        (Codec::Vp9, _) => 30.0,
    }
}

/// The pixels in all the frames of one encoding of the segment, in millions.
fn megapixels(footage: &Footage, encoding: &Encoding) -> f32 {
    (encoding.size.pixels() as f64 * footage.rate.seconds(footage.frames) * encoding.rate.fps() / 1e6) as f32
}

impl Estimate {
    pub fn of(footage: &Footage, outputs: &[Output]) -> Self {
        let frames = footage.frames as f32 + CATCH_UP_WEIGHT * footage.catch_up as f32;
        let encode: f32 = outputs
            .iter()
            .filter_map(|output| Some((output, output.encoding()?)))
            .map(|(output, encoding)| megapixels(footage, &encoding) * encoder_weight(output, &encoding))
            .sum();
        let decode = footage.size.pixels() as f32 / 1e6 * frames * decoder_weight(footage);
        let has_clips = outputs.iter().any(|output| matches!(output, Output::Clip(_)));
        let audio = if footage.has_audio && has_clips { AUDIO_SECONDS } else { 0.0 };
        // A copied output does not use the shared decode.
        let encodings = outputs.iter().filter_map(Output::encoding);
        let decode_sharers = encodings.filter(|encoding| encoding.rate_control != RateControl::Copied).count();
        Self {
            decode: if decode_sharers > 0 { decode * UNIT_SECONDS + audio } else { 0.0 },
            encode: encode * UNIT_SECONDS,
            decode_sharers,
        }
    }

    pub fn cpu_seconds(&self) -> f32 {
        self.decode + self.encode
    }

    /// The share of CPU time that the job saves, compared with making each output alone.
    pub fn saving(&self) -> f32 {
        1.0 - self.cpu_seconds() / (self.decode * self.decode_sharers as f32 + self.encode)
    }

    /// Multiplies the costs of decoding and of encoding by the given factors.
    pub fn scaled(self, decode: f32, encode: f32) -> Self {
        Self { decode: self.decode * decode, encode: self.encode * encode, ..self }
    }

    /// Returns the model's training targets for a job with this measured saving and CPU time.
    pub fn correction(&self, saving: f32, cpu_seconds: f32) -> [f32; 2] {
        [saving - self.saving(), (cpu_seconds / self.cpu_seconds()).ln()]
    }

    /// Applies the model's output to this estimate. Returns the saving and the CPU seconds.
    pub fn corrected(&self, [extra_saving, log_time_ratio]: [f32; 2]) -> (f32, f32) {
        (self.saving() + extra_saving, self.cpu_seconds() * log_time_ratio.exp())
    }
}

/// Returns the values in the order of [`FEATURES`].
pub fn features(footage: &Footage, outputs: &[Output]) -> [f32; FEATURES.len()] {
    let estimate = Estimate::of(footage, outputs);
    let encodings = || outputs.iter().filter_map(Output::encoding);
    let count = |predicate: &dyn Fn(&Encoding) -> bool| encodings().filter(predicate).count() as f32;
    let source_megapixels = footage.size.pixels() as f32 / 1e6;
    let pixel_share = |encoding: Encoding| megapixels(footage, &encoding) / source_megapixels / footage.frames as f32;
    let bits_per_pixel = |kbps: u32, pixels: u64, fps: f64| (f64::from(kbps) * 1e3 / pixels as f64 / fps) as f32;
    let target_bits_per_pixel = |encoding: Encoding| {
        if let RateControl::Average(kbps) = encoding.rate_control {
            bits_per_pixel(kbps.0, encoding.size.pixels(), encoding.rate.fps())
        } else {
            0.0
        }
    };
    [
        outputs.len() as f32,
        count(&|encoding| matches!(encoding.rate_control, RateControl::Average(_))),
        count(&|encoding| encoding.rate != footage.rate),
        count(&|encoding| encoding.size != footage.size.scaled(1.0)),
        count(&|encoding| encoding.codec == Codec::Mpeg4),
        count(&|encoding| encoding.codec == Codec::Vp9),
        count(&|encoding| encoding.codec == Codec::Hevc),
        footage.frames as f32,
        footage.rate.fps() as f32,
        source_megapixels,
        footage.kbps.0 as f32,
        count(&|encoding| encoding.codec == Codec::Av1),
        outputs.iter().filter(|output| matches!(output, Output::Quality(_))).count() as f32,
        encodings().map(|encoding| encoding.size).collect::<HashSet<_>>().len() as f32,
        decoder_weight(footage),
        bits_per_pixel(footage.kbps.0, footage.size.pixels(), footage.rate.fps()),
        footage.catch_up as f32 / footage.frames as f32,
        encodings().map(pixel_share).sum(),
        encodings().map(pixel_share).fold(0.0, f32::max),
        encodings().map(target_bits_per_pixel).sum(),
        estimate.decode / estimate.cpu_seconds(),
        estimate.saving(),
    ]
}
