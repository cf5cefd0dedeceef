//! The rule of thumb that the model corrects. Stored models depend on its numbers, so those must not change.

use braidcast_media::{Codec, Encoding, Footage, Output, RateControl};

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
pub(super) const UNIT_SECONDS: f32 = 0.0015;
/// Frames before the segment's start cost less, because the decoder skips those that no other frame depends on.
const CATCH_UP_WEIGHT: f32 = 0.7;
/// The CPU time to encode a segment's audio, which is done once for all of a job's clips.
const AUDIO_SECONDS: f32 = 0.05;

pub(super) fn decoder_weight(footage: &Footage) -> f32 {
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
pub(super) fn megapixels(footage: &Footage, encoding: &Encoding) -> f32 {
    (encoding.size.pixels() as f64 * footage.rate.seconds(footage.frames) * encoding.rate.fps() / 1e6) as f32
}

/// The CPU time of one output's encoder.
pub(super) fn encode_seconds(footage: &Footage, output: &Output) -> f32 {
    output
        .encoding()
        .map_or(0.0, |encoding| UNIT_SECONDS * megapixels(footage, &encoding) * encoder_weight(output, &encoding))
}

/// The number of frames whose decoding costs as much as the segment's and its catching up.
pub(super) fn decoded_frames(footage: &Footage) -> f32 {
    footage.frames as f32 + CATCH_UP_WEIGHT * footage.catch_up as f32
}

pub(super) fn decode_seconds(footage: &Footage) -> f32 {
    UNIT_SECONDS * footage.size.pixels() as f32 / 1e6 * decoded_frames(footage) * decoder_weight(footage)
}

impl Estimate {
    pub fn of(footage: &Footage, outputs: &[Output]) -> Self {
        let has_clips = outputs.iter().any(|output| matches!(output, Output::Clip(_)));
        let audio = if footage.has_audio && has_clips { AUDIO_SECONDS } else { 0.0 };
        // A copied output does not use the shared decode.
        let encodings = outputs.iter().filter_map(Output::encoding);
        let decode_sharers = encodings.filter(|encoding| encoding.rate_control != RateControl::Copied).count();
        Self {
            decode: if decode_sharers > 0 { decode_seconds(footage) + audio } else { 0.0 },
            encode: outputs.iter().map(|output| encode_seconds(footage, output)).sum(),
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
