//! Shrinks 8-bit 4:2:0 frames with AVX2, in a third of swscale's time.
//!
//! swscale filters every source row to 15 bits before it filters the columns. We filter the columns first, and in 8
//! bits, so the costly pass along a row runs only on the rows that remain.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use braidcast_media::Size;

use crate::ffmpeg::{Depth, Frame};

/// Eight outputs must draw on one register of 16 inputs, so shrinking by more than this takes several steps.
const MAX_RATIO: u32 = 2;
/// This is the parameter C of Keys's cubic. It is above Catmull-Rom's 0.5, because the player's upscaling softens the
/// frame again.
const SHARPNESS: f64 = 0.75;
/// A filter's weights add up to this. With more, a pair of products would overflow 16 bits.
const UNITY: f64 = 64.0;
/// A row is padded with this many copies of its end pixels, so that the filter can run past its ends.
const MARGIN: usize = 32;

pub struct Shrinker {
    to: Size,
    /// The steps were planned for frames of this size.
    from: Size,
    steps: Vec<(Size, [Plane; 2])>,
}

impl Shrinker {
    pub fn new(to: Size) -> Self {
        Self { to, from: to, steps: Vec::new() }
    }

    /// Returns limited-range 8-bit 4:2:0, or `None` if the frame or the processor needs swscale.
    pub fn shrink(&mut self, frame: &Frame) -> Option<Frame> {
        let from = frame.size();
        let is_even = from.width.is_multiple_of(2) && from.height.is_multiple_of(2);
        let is_large_enough = from.width >= self.to.width && from.height >= self.to.height;
        if !is_even || !is_large_enough || !frame.has_depth(Depth::Eight) || !is_x86_feature_detected!("avx2") {
            return None;
        }
        let frame = if frame.colour().full_range { to_limited_range(frame) } else { frame.clone() };
        if !(0..3).all(|plane| frame.plane(plane).1.is_multiple_of(32)) {
            return None;
        }
        if from != self.from {
            self.from = from;
            self.steps = plan_steps(from, self.to);
        }
        Some(self.steps.iter().fold(frame, |larger, (size, planes)| {
            Frame::painted(*size, |outputs| {
                for (plane, output) in outputs.into_iter().enumerate() {
                    // SAFETY: the processor has AVX2, as was checked above.
                    unsafe { planes[plane.min(1)].shrink(larger.plane(plane), output) }
                }
            })
        }))
    }
}

fn plan_steps(from: Size, to: Size) -> Vec<(Size, [Plane; 2])> {
    let mut steps = Vec::new();
    let mut size = from;
    while size != to {
        let side = |side: u32, least: u32| side.div_ceil(MAX_RATIO).next_multiple_of(2).max(least);
        let next = Size { width: side(size.width, to.width), height: side(size.height, to.height) };
        // A chroma sample is aligned with the left of its two luma pixels, a quarter of its own width from its left
        // edge.
        steps.push((next, [Plane::new(size, next, 1, 0.5), Plane::new(size, next, 2, 0.25)]));
        size = next;
    }
    steps
}

fn to_limited_range(frame: &Frame) -> Frame {
    Frame::painted(frame.size(), |planes| {
        for (plane, (output, output_stride)) in planes.into_iter().enumerate() {
            // The numbers are in 256ths. They map 0..=255 to 16..=235 for luma, and to 16..=240 for chroma.
            let (gain, offset) = if plane == 0 { (220, 4208) } else { (225, 4112) };
            let (input, stride) = frame.plane(plane);
            for (output, input) in output.chunks_mut(output_stride).zip(input.chunks(stride)) {
                for (to, from) in output.iter_mut().zip(input) {
                    *to = ((u16::from(*from) * gain + offset) >> 8) as u8;
                }
            }
        }
    })
}

/// The first input that one output pixel draws on, and the weights from that input on, in pairs.
type Taps = (isize, Vec<[i8; 2]>);

fn taps(output: usize, inputs: usize, outputs: usize, site: f64) -> Taps {
    let cubic = |x: f64| match x.abs() {
        x @ ..1.0 => (2.0 - SHARPNESS) * x.powi(3) + (SHARPNESS - 3.0) * x * x + 1.0,
        x @ ..2.0 => -SHARPNESS * (x.powi(3) - 5.0 * x * x + 8.0 * x - 4.0),
        _ => 0.0,
    };
    let ratio = inputs as f64 / outputs as f64;
    let centre = (output as f64 + site) * ratio - site;
    let reach = (2.0 * ratio - 0.01).ceil() as isize;
    let first = centre.floor() as isize - reach + 1;
    let weights: Vec<f64> = (first..first + 2 * reach).map(|input| cubic((input as f64 - centre) / ratio)).collect();
    // Rounding the running sum keeps the total exact, so a flat area keeps its level.
    let sum_to = |count: usize| (weights[..count].iter().sum::<f64>() / weights.iter().sum::<f64>() * UNITY).round();
    let weight = |at: usize| (sum_to(at + 1) - sum_to(at)) as i8;
    (first, (0..weights.len()).step_by(2).map(|at| [weight(at), weight(at + 1)]).collect())
}

struct Plane {
    width: usize,
    rows: Vec<Taps>,
    blocks: Vec<Block>,
}

/// A block is sixteen neighbouring outputs, with eight in each half of a register.
struct Block {
    /// Each half's inputs start at these places in the padded row.
    starts: [usize; 2],
    /// For each output, this picks the two inputs that its first pair of weights applies to.
    shuffle: [u8; 32],
    weights: Vec<[u8; 32]>,
}

impl Plane {
    fn new(from: Size, to: Size, subsampling: u32, site: f64) -> Self {
        let [width, height, new_width, new_height] =
            [from.width, from.height, to.width, to.height].map(|side| (side / subsampling) as usize);
        let block = |left: usize| {
            let pixels: [Taps; 16] =
                std::array::from_fn(|at| taps((left + at).min(new_width - 1), width, new_width, site));
            Block {
                starts: [0, 8].map(|at| MARGIN.wrapping_add_signed(pixels[at].0)),
                shuffle: std::array::from_fn(|at| (pixels[at / 2].0 - pixels[at / 16 * 8].0) as u8 + at as u8 % 2),
                weights: (0..pixels[0].1.len())
                    .map(|pair| std::array::from_fn(|at| pixels[at / 2].1[pair][at % 2] as u8))
                    .collect(),
            }
        };
        let rows = (0..new_height).map(|row| taps(row, height, new_height, 0.5)).collect();
        Self { width, rows, blocks: (0..new_width).step_by(16).map(block).collect() }
    }

    #[target_feature(enable = "avx2")]
    fn shrink(&self, input: (&[u8], usize), output: (&mut [u8], usize)) {
        match self.rows[0].1.len().max(self.blocks[0].weights.len()) {
            ..=3 => self.shrink_with::<3>(input, output),
            _ => self.shrink_with::<4>(input, output),
        }
    }

    /// The number of pairs of taps is a constant, so that the compiler unrolls the inner loops.
    #[target_feature(enable = "avx2")]
    fn shrink_with<const PAIRS: usize>(
        &self,
        (input, stride): (&[u8], usize),
        (output, output_stride): (&mut [u8], usize),
    ) {
        let last_row = input.len() / stride - 1;
        let chunks = self.width.div_ceil(32);
        let row = |at: isize| &input[(at.max(0) as usize).min(last_row) * stride..].as_chunks::<32>().0[..chunks];
        let rounded = |sum| _mm256_mulhrs_epi16(sum, _mm256_set1_epi16((32768.0 / UNITY) as i16));
        let mut line = vec![0; MARGIN + chunks * 32 + MARGIN];
        for ((first, weights), output) in self.rows.iter().zip(output.chunks_exact_mut(output_stride)) {
            let pairs: [_; PAIRS] = std::array::from_fn(|pair| {
                let weights = i16::from_le_bytes(weights.get(pair).unwrap_or(&[0; 2]).map(i8::cast_unsigned));
                (row(first + 2 * pair as isize), row(first + 2 * pair as isize + 1), _mm256_set1_epi16(weights))
            });
            for (chunk, filtered) in line[MARGIN..].as_chunks_mut::<32>().0[..chunks].iter_mut().enumerate() {
                let mut low = _mm256_setzero_si256();
                let mut high = _mm256_setzero_si256();
                for (upper, lower, weights) in &pairs {
                    let upper = register(upper[chunk]);
                    let lower = register(lower[chunk]);
                    low = _mm256_add_epi16(low, _mm256_maddubs_epi16(_mm256_unpacklo_epi8(upper, lower), *weights));
                    high = _mm256_add_epi16(high, _mm256_maddubs_epi16(_mm256_unpackhi_epi8(upper, lower), *weights));
                }
                *filtered = bytes(_mm256_packus_epi16(rounded(low), rounded(high)));
            }

            let left = line[MARGIN];
            let right = line[MARGIN + self.width - 1];
            line[..MARGIN].fill(left);
            line[MARGIN + self.width..][..MARGIN].fill(right);
            for (block, output) in self.blocks.iter().zip(output.as_chunks_mut::<16>().0) {
                let [low, high] =
                    block.starts.map(|start| line[start..].first_chunk::<{ 16 + 6 }>().expect("the margin is wider"));
                let mut sum = _mm256_setzero_si256();
                for (pair, weights) in block.weights.iter().take(PAIRS).enumerate() {
                    let inputs = _mm256_set_m128i(half(&high[2 * pair..]), half(&low[2 * pair..]));
                    let inputs = _mm256_shuffle_epi8(inputs, register(block.shuffle));
                    sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(inputs, register(*weights)));
                }
                let packed = _mm256_permute4x64_epi64::<0b1000>(_mm256_packus_epi16(rounded(sum), rounded(sum)));
                output.copy_from_slice(&bytes(packed)[..16]);
            }
        }
    }
}

fn register(bytes: [u8; 32]) -> __m256i {
    // SAFETY: both are 32 bytes, of which every pattern is valid.
    unsafe { std::mem::transmute(bytes) }
}

fn bytes(register: __m256i) -> [u8; 32] {
    // SAFETY: as above.
    unsafe { std::mem::transmute(register) }
}

fn half(bytes: &[u8]) -> __m128i {
    // SAFETY: as above, for 16 bytes.
    unsafe { std::mem::transmute::<[u8; 16], _>(*bytes.first_chunk().expect("the caller has checked")) }
}
