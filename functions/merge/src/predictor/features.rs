//! A job as the model sees it, for training and for serving alike.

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

/// The first so many are those of Wu, Denninnart and Amini Salehi.
pub const PAPER_FEATURES: usize = 11;

/// A job's cost by rule of thumb, in CPU seconds: decoding and encoding each go by pixels and codec.
#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    /// What the outputs share.
    pub decode: f32,
    pub encode: f32,
    sharers: usize,
}

/// Decoding a million pixels of H.264. All weights are multiples of it.
const UNIT_SECONDS: f32 = 0.0015;
/// Frames on the way to a seek point are skipped unless others depend on them.
const CATCH_UP_WEIGHT: f32 = 0.7;
/// Encoding a segment's sound, once for all of a job's clips.
const SOUND_SECONDS: f32 = 0.05;

fn decoder_weight(footage: &Footage) -> f32 {
    let codec = match footage.codec {
        Some(Codec::Hevc) => 2.0,
        Some(Codec::Av1) => 1.4,
        Some(Codec::Mpeg4) => 0.5,
        Some(Codec::H264 | Codec::Vp9) | None => 1.0,
    };
    if footage.hdr { 2.0 * codec } else { codec }
}

fn encoder_weight(encoding: &Encoding) -> f32 {
    match (encoding.codec, encoding.rate_control) {
        (_, RateControl::Copied) => 1.0,
        (Codec::H264, RateControl::Capped(_)) => 3.2,
        (Codec::H264, RateControl::Average(_)) => 5.0,
        (Codec::Mpeg4, _) => 1.3,
        (Codec::Hevc | Codec::Av1, _) => 17.0,
        (Codec::Vp9, _) => 30.0,
    }
}

fn megapixels(footage: &Footage, encoding: &Encoding) -> f32 {
    (encoding.size.pixels() as f64 * footage.rate.seconds(footage.frames) * encoding.rate.fps() / 1e6) as f32
}

impl Estimate {
    pub fn of(footage: &Footage, outputs: &[Output]) -> Self {
        let frames = footage.frames as f32 + CATCH_UP_WEIGHT * footage.catch_up as f32;
        let encode: f32 = outputs
            .iter()
            .filter_map(Output::encoding)
            .map(|each| megapixels(footage, &each) * encoder_weight(&each))
            .sum();
        let decode = footage.size.pixels() as f32 / 1e6 * frames * decoder_weight(footage);
        let sound = if footage.has_audio && outputs.iter().any(|output| matches!(output, Output::Clip(_))) {
            SOUND_SECONDS
        } else {
            0.0
        };
        // A copy decodes for itself.
        let sharers =
            outputs.iter().filter_map(Output::encoding).filter(|each| each.rate_control != RateControl::Copied).count();
        Self {
            decode: if sharers > 0 { decode * UNIT_SECONDS + sound } else { 0.0 },
            encode: encode * UNIT_SECONDS,
            sharers,
        }
    }

    pub fn cpu_seconds(&self) -> f32 {
        self.decode + self.encode
    }

    pub fn saving(&self) -> f32 {
        1.0 - self.cpu_seconds() / (self.decode * self.sharers as f32 + self.encode)
    }

    /// The same job where decoding and encoding are so many times dearer.
    pub fn scaled(self, decode: f32, encode: f32) -> Self {
        Self { decode: self.decode * decode, encode: self.encode * encode, ..self }
    }

    /// What the model should give for a job that had this saving and took this long.
    pub fn correction(&self, saving: f32, cpu_seconds: f32) -> [f32; 2] {
        [saving - self.saving(), (cpu_seconds / self.cpu_seconds()).ln()]
    }

    /// The saving and the CPU seconds.
    pub fn corrected(&self, [saving, time]: [f32; 2]) -> (f32, f32) {
        (self.saving() + saving, self.cpu_seconds() * time.exp())
    }
}

pub fn features(footage: &Footage, outputs: &[Output]) -> [f32; FEATURES.len()] {
    let estimate = Estimate::of(footage, outputs);
    let encodings = || outputs.iter().filter_map(Output::encoding);
    let count = |counts: &dyn Fn(&Encoding) -> bool| encodings().filter(counts).count() as f32;
    let source_megapixels = footage.size.pixels() as f32 / 1e6;
    let share = |encoding: Encoding| megapixels(footage, &encoding) / source_megapixels / footage.frames as f32;
    let bits_per_pixel = |kbps: u32, pixels: u64, fps: f64| (f64::from(kbps) * 1e3 / pixels as f64 / fps) as f32;
    let target = |each: Encoding| {
        if let RateControl::Average(kbps) = each.rate_control {
            bits_per_pixel(kbps.0, each.size.pixels(), each.rate.fps())
        } else {
            0.0
        }
    };
    [
        outputs.len() as f32,
        count(&|each| matches!(each.rate_control, RateControl::Average(_))),
        count(&|each| each.rate != footage.rate),
        count(&|each| each.size != footage.size.scaled(1.0)),
        count(&|each| each.codec == Codec::Mpeg4),
        count(&|each| each.codec == Codec::Vp9),
        count(&|each| each.codec == Codec::Hevc),
        footage.frames as f32,
        footage.rate.fps() as f32,
        source_megapixels,
        footage.kbps.0 as f32,
        count(&|each| each.codec == Codec::Av1),
        outputs.iter().filter(|output| matches!(output, Output::Quality(_))).count() as f32,
        encodings().map(|each| each.size).collect::<HashSet<_>>().len() as f32,
        decoder_weight(footage),
        bits_per_pixel(footage.kbps.0, footage.size.pixels(), footage.rate.fps()),
        footage.catch_up as f32 / footage.frames as f32,
        encodings().map(share).sum(),
        encodings().map(share).fold(0.0, f32::max),
        encodings().map(target).sum(),
        estimate.decode / estimate.cpu_seconds(),
        estimate.saving(),
    ]
}
