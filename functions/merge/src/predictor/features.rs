//! Describes a job to the merge model. Training and serving share this code.

use std::collections::HashSet;

use braidcast_media::{Codec, Encoding, Footage, Output, RateControl};

use super::estimate::{Estimate, decoder_weight, megapixels};
use super::terms::terms;

/// New features go at the end, so that a stored model still finds its own at the start.
pub const FEATURES: [&str; 52] = [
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
    "decode",
    "decode_hevc",
    "decode_vp9",
    "decode_av1",
    "decode_mpeg4",
    "decode_other",
    "decode_hdr",
    "decode_bits",
    "decode_size",
    "decode_reordered",
    "decode_catch_up",
    "encode_h264",
    "encode_h264_average",
    "encode_mpeg4",
    "encode_hevc",
    "encode_vp9",
    "encode_av1",
    "encode_best_h264",
    "encode_best_av1",
    "encode_change",
    "encode_detail",
    "encode_motion",
    "encode_size",
    "encode_shrinking",
    "encode_frame_rate",
    "encode_target_bits",
    "encode_length",
    "scale",
    "tone_map",
    "audio",
];

/// This many features, at the start of the list, are those of Wu, Denninnart and Amini Salehi.
pub const PAPER_FEATURES: usize = 11;

/// From here on, the features are the terms of the model's linear part.
pub const FIRST_TERM: usize = 22;

/// Returns the values in the order of [`FEATURES`].
pub fn features(footage: &Footage, outputs: &[Output]) -> [f32; FEATURES.len()] {
    let estimate = Estimate::of(footage, outputs);
    let all = [&of_the_job(footage, outputs, &estimate)[..], &terms(footage, outputs, &estimate)].concat();
    all.try_into().expect("each feature has a name")
}

fn of_the_job(footage: &Footage, outputs: &[Output], estimate: &Estimate) -> [f32; FIRST_TERM] {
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
