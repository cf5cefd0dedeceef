//! Scales a frame to limited-range 4:2:0 of one size.

use braidcast_media::Size;

#[cfg(target_arch = "x86_64")]
use super::shrink::Shrinker;
use crate::ffmpeg::{Depth, Frame, Kernel, Result, Scaler};

/// Scales with our AVX2 filter where the kernel, the processor and the frame allow that, and with swscale otherwise.
pub struct Resizer {
    #[cfg(target_arch = "x86_64")]
    shrinker: Option<Shrinker>,
    scaler: Scaler,
}

impl Resizer {
    pub fn new(size: Size, kernel: Kernel) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            shrinker: (kernel == Kernel::Cubic).then(|| Shrinker::new(size)),
            scaler: Scaler::new(size, kernel),
        }
    }

    /// `matrix` is the H.273 code that RGB is converted with.
    pub fn resize(&mut self, frame: &Frame, depth: Depth, matrix: u8) -> Result<Frame> {
        #[cfg(target_arch = "x86_64")]
        if depth == Depth::Eight
            && let Some(shrunk) = self.shrinker.as_mut().and_then(|shrinker| shrinker.shrink(frame))
        {
            return Ok(shrunk);
        }
        self.resize_portably(frame, depth, matrix)
    }

    fn resize_portably(&mut self, frame: &Frame, depth: Depth, matrix: u8) -> Result<Frame> {
        self.scaler.scale(frame, depth, matrix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The level of a smooth pattern at a point whose coordinates run from 0 to 1.
    fn waves(plane: usize, x: f64, y: f64) -> f64 {
        let frequency = if plane == 0 { 9.0 } else { 5.0 };
        128.0 + 50.0 * ((x * frequency).sin() + (y * frequency).sin())
    }

    /// Calls `visit` with each sample's offset in its plane, and the pattern's level there.
    fn for_each_sample(size: Size, plane: usize, stride: usize, mut visit: impl FnMut(usize, f64)) {
        let (subsampling, site) = if plane == 0 { (1, 0.5) } else { (2, 0.25) };
        let width = size.width as usize / subsampling;
        let height = size.height as usize / subsampling;
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            visit(y * stride + x, waves(plane, (x as f64 + site) / width as f64, (y as f64 + 0.5) / height as f64));
        }
    }

    #[test]
    fn every_path_keeps_a_smooth_pattern_at_any_size() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..60 {
            let to = Size { width: random.u32(12..100) * 2, height: random.u32(12..60) * 2 };
            let from = Size {
                width: to.width + random.u32(..to.width * 2) * 2,
                height: to.height + random.u32(..to.height * 2) * 2,
            };
            let pattern = Frame::painted(from, |planes| {
                for (plane, (bytes, stride)) in planes.into_iter().enumerate() {
                    for_each_sample(from, plane, stride, |offset, level| bytes[offset] = level.round() as u8);
                }
            });
            let mut resizer = Resizer::new(to, Kernel::Cubic);
            let fastest = resizer.resize(&pattern, Depth::Eight, 1).unwrap();
            let portable = resizer.resize_portably(&pattern, Depth::Eight, 1).unwrap();
            let finest = Resizer::new(to, Kernel::Lanczos).resize(&pattern, Depth::Eight, 1).unwrap();
            for (path, resized) in [("fastest", fastest), ("portable", portable), ("finest", finest)] {
                for plane in 0..3 {
                    let (bytes, stride) = resized.plane(plane);
                    for_each_sample(to, plane, stride, |offset, level| {
                        let error = (f64::from(bytes[offset]) - level).abs();
                        assert!(error <= 6.0, "{path}, {from} to {to}: plane {plane} is off by {error}");
                    });
                }
            }
        }
    }
}
