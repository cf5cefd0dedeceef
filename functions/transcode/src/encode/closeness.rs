//! Measures how close encoded frames are to the frames that they were made from.

use braidcast_media::Ticks;

use crate::error::Result;
use crate::ffmpeg::{Encoded, Frame, VideoDecoder};

/// Every fifth frame is compared. That period shares no factor with any encoder's pattern of frame types.
const STRIDE: usize = 5;
const BLOCK: usize = 8;
/// SSIM's two constants for 8 bits, from Wang, Bovik, Sheikh and Simoncelli.
const LUMINANCE_FLOOR: f64 = 6.5025;
const CONTRAST_FLOOR: f64 = 58.5225;
/// Nobody can tell frames apart that are closer than these, in dB.
const FLAWLESS: Closeness = Closeness { ssim: 26.0, psnr: 54.0 };

/// Both are in dB, over all three planes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Closeness {
    pub ssim: f64,
    pub psnr: f64,
}

/// A sample of the frames of one segment.
#[derive(Default)]
pub struct Reference {
    sampled: Vec<Frame>,
    seen: usize,
}

#[derive(Default)]
struct Sums {
    blocks: f64,
    dissimilarity: f64,
    squared_error: f64,
}

impl Reference {
    /// It must see every frame, in order.
    pub fn see(&mut self, frame: &Frame) {
        if self.seen.is_multiple_of(STRIDE) {
            self.sampled.push(frame.clone());
        }
        self.seen += 1;
    }

    /// The `pieces` together hold the frames that were seen.
    pub fn compare(&self, pieces: &[Encoded], on_packet: impl Fn()) -> Result<Closeness> {
        let mut sums = Sums::default();
        let mut decoded = 0_usize;
        for piece in pieces {
            let mut decoder = VideoDecoder::open(&piece.format(), Ticks(1), 1)?;
            for packet in piece.packets.iter().map(Some).chain([None]) {
                for frame in decoder.decode(packet, false) {
                    if let Some(source) = self.sampled.get(decoded / STRIDE).filter(|_| decoded.is_multiple_of(STRIDE))
                    {
                        sums.add(source, &frame);
                    }
                    decoded += 1;
                }
                on_packet();
            }
        }
        Ok(sums.closeness())
    }
}

impl Sums {
    fn add(&mut self, source: &Frame, decoded: &Frame) {
        let size = source.size();
        for (plane, subsampling) in [1, 2, 2].into_iter().enumerate() {
            let [columns, rows] = [size.width, size.height].map(|side| side as usize / subsampling / BLOCK);
            for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
                self.add_block(&block(source.plane(plane), column, row), &block(decoded.plane(plane), column, row));
            }
        }
    }

    fn add_block(&mut self, a: &[u8; BLOCK * BLOCK], b: &[u8; BLOCK * BLOCK]) {
        let mean = |of: fn(u32, u32) -> u32| {
            let terms = a.iter().zip(b).map(|(a, b)| of((*a).into(), (*b).into()));
            f64::from(terms.fold(0, u32::wrapping_add)) / a.len() as f64
        };
        let mean_a = mean(|a, _| a);
        let mean_b = mean(|_, b| b);
        let squares = mean(|a, b| a * a + b * b);
        let products = mean(|a, b| a * b);
        let squared_means = mean_a * mean_a + mean_b * mean_b;
        let luminance = (2.0 * mean_a * mean_b + LUMINANCE_FLOOR) / (squared_means + LUMINANCE_FLOOR);
        let structure =
            (2.0 * (products - mean_a * mean_b) + CONTRAST_FLOOR) / (squares - squared_means + CONTRAST_FLOOR);
        self.blocks += 1.0;
        self.dissimilarity += 1.0 - luminance * structure;
        self.squared_error += squares - 2.0 * products;
    }

    fn closeness(&self) -> Closeness {
        let decibels = |error: f64| -10.0 * (error / self.blocks.max(1.0)).max(f64::MIN_POSITIVE).log10();
        Closeness {
            ssim: decibels(self.dissimilarity).min(FLAWLESS.ssim),
            psnr: decibels(self.squared_error / (255.0 * 255.0)).min(FLAWLESS.psnr),
        }
    }
}

fn block((bytes, stride): (&[u8], usize), column: usize, row: usize) -> [u8; BLOCK * BLOCK] {
    let mut block = [0; BLOCK * BLOCK];
    for (line, samples) in block.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        samples.copy_from_slice(&bytes[(row * BLOCK + line) * stride + column * BLOCK..][..BLOCK]);
    }
    block
}

#[cfg(test)]
mod tests {
    use braidcast_media::Size;

    use super::*;

    #[test]
    fn a_known_error_gives_its_known_closeness() {
        let checked = |swing: u8| {
            Frame::painted(Size { width: 32, height: 16 }, |planes| {
                for (bytes, _) in planes {
                    bytes
                        .iter_mut()
                        .zip([100 - swing, 100 + swing].iter().cycle())
                        .for_each(|(byte, level)| *byte = *level);
                }
            })
        };
        let closeness = |swing| {
            let mut sums = Sums::default();
            sums.add(&checked(0), &checked(swing));
            sums.closeness()
        };
        assert_eq!(closeness(0), FLAWLESS);
        // The squared error and the variance are both 25, and the means are equal.
        let Closeness { ssim, psnr } = closeness(5);
        assert!((psnr - 34.151).abs() < 0.001 && (ssim - 5.239).abs() < 0.001, "{ssim} {psnr}");
    }
}
