//! The terms of the model's linear part.
//!
//! Each is a share of the estimated time, multiplied by something that makes that share slower or faster. So a weighted
//! sum of them is the logarithm of the factor by which the estimate is off, for any mix of outputs.

use std::collections::HashSet;

use braidcast_media::{Codec, Encoding, Footage, Output, RateControl, Size, h264_bits_per_bit};

use super::estimate::{Estimate, UNIT_SECONDS, decode_seconds, decoded_frames, encode_seconds, megapixels};

const USUAL_PIXELS: f32 = 1280.0 * 720.0;
const USUAL_FRAMES: f32 = 60.0;
/// No share of a job for which the estimate has no term of its own counts for more than this.
const LARGEST_ADDITION: f32 = 2.0;

/// How far `value` is from the `usual` one, as a logarithm. It is bounded, so that an odd source cannot throw the sum.
fn deviation(value: f32, usual: f32) -> f32 {
    (value.max(f32::MIN_POSITIVE) / usual).ln().clamp(-3.0, 3.0)
}

/// What the source's packets say of its content. Each is a [`deviation`], and is 0 if the packets are not known.
#[derive(Default)]
struct Content {
    /// The bits for each pixel, which the decoder has to parse.
    bits: f32,
    /// The same without the key frames, as if the codec were H.264.
    change: f32,
    /// The same in a key frame alone.
    detail: f32,
    /// The size of another frame beside that of a key frame.
    motion: f32,
    reordered_share: f32,
}

impl Content {
    fn of(footage: &Footage) -> Option<Self> {
        let packets = footage.packets?;
        let frames = footage.frames as f32;
        let per_pixel = 8.0 / footage.size.pixels() as f32;
        let as_h264 = footage.codec.and_then(|codec| h264_bits_per_bit(codec.name())).unwrap_or(1.0) as f32;
        let bytes = packets.bytes as f32;
        let key_frame = packets.key_frame_bytes.max(1) as f32;
        // The key frames' size is the whole video's mean, so here they may seem to take more than there is.
        let other_frame = (bytes - packets.key_frames as f32 * key_frame).max(bytes / 20.0) / frames;
        Some(Self {
            bits: deviation(bytes / frames * per_pixel, 0.1),
            change: deviation(other_frame * per_pixel * as_h264, 0.05),
            detail: deviation(key_frame * per_pixel * as_h264, 0.5),
            motion: deviation(other_frame / key_frame, 0.15),
            reordered_share: f32::from(packets.reordered_percent) / 100.0,
        })
    }
}

/// Returns the values in the order of their names among the features.
pub fn terms(footage: &Footage, outputs: &[Output], estimate: &Estimate) -> Vec<f32> {
    let content = Content::of(footage).unwrap_or_default();
    let source_pixels = footage.size.pixels() as f32;
    let decode = decode_seconds(footage).min(estimate.decode);
    let source_is = |codec| f32::from(footage.codec == codec);
    let of_decoding = [
        1.0,
        source_is(Some(Codec::Hevc)),
        source_is(Some(Codec::Vp9)),
        source_is(Some(Codec::Av1)),
        source_is(Some(Codec::Mpeg4)),
        source_is(None),
        f32::from(footage.hdr),
        content.bits,
        deviation(source_pixels, USUAL_PIXELS),
        content.reordered_share,
        1.0 - footage.frames as f32 / decoded_frames(footage),
    ];
    let mut of_encoding = [0.0; 16];
    for (output, encoding) in outputs.iter().filter_map(|output| Some((output, output.encoding()?))) {
        let seconds = encode_seconds(footage, output);
        let factors = of_one_encoder(footage, &content, &encoding, matches!(output, Output::Best(_)));
        of_encoding.iter_mut().zip(factors).for_each(|(sum, factor)| *sum += seconds * factor);
    }

    let encodings = || outputs.iter().filter_map(Output::encoding);
    let scaled: HashSet<Size> =
        encodings().map(|each| each.size).filter(|size| *size != footage.size.scaled(1.0)).collect();
    let scale = UNIT_SECONDS * source_pixels / 1e6 * footage.frames as f32 * scaled.len() as f32;
    let largest = encodings().map(|encoding| megapixels(footage, &encoding)).fold(0.0, f32::max);
    let tone_map = f32::from(footage.hdr) * 3.0 * UNIT_SECONDS * largest;
    let additions =
        [scale, tone_map, estimate.decode - decode].map(|seconds| seconds.min(LARGEST_ADDITION * estimate.encode));

    let seconds = of_decoding.map(|factor| decode * factor).into_iter().chain(of_encoding).chain(additions);
    seconds.map(|seconds| seconds / estimate.cpu_seconds()).collect()
}

fn of_one_encoder(footage: &Footage, content: &Content, encoding: &Encoding, is_best: bool) -> [f32; 16] {
    let pixels = encoding.size.pixels() as f32;
    let fps = encoding.rate.fps() as f32;
    let is_average = matches!(encoding.rate_control, RateControl::Average(_));
    let is = |codec| encoding.codec == codec;
    let target_bits = encoding.rate_control.kbps().bits_per_second() as f32 / pixels / fps;
    [
        f32::from(is(Codec::H264) && !is_best && !is_average),
        f32::from(is(Codec::H264) && is_average),
        f32::from(is(Codec::Mpeg4)),
        f32::from(is(Codec::Hevc)),
        f32::from(is(Codec::Vp9)),
        f32::from(is(Codec::Av1) && !is_best),
        f32::from(is(Codec::H264) && is_best),
        f32::from(is(Codec::Av1) && is_best),
        content.change,
        content.detail,
        content.motion,
        deviation(pixels, USUAL_PIXELS),
        deviation(pixels, footage.size.pixels() as f32),
        deviation(fps, footage.rate.fps() as f32),
        if is_average { deviation(target_bits, 0.05) } else { 0.0 },
        deviation(footage.frames as f32, USUAL_FRAMES),
    ]
}
