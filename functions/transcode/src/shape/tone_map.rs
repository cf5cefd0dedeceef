//! Maps HDR to SDR: from 10-bit BT.2020 in PQ or HLG, to 8-bit BT.709.
//!
//! swscale can do this, but takes four seconds to build its table. Ours takes milliseconds. Greys follow the exact
//! curve, and colours add a correction from a coarse cube of samples, which is read once for each 2×2 block.

use std::sync::LazyLock;

use braidcast_media::Hdr;

use crate::ffmpeg::Frame;

/// ITU-R BT.2408 makes this HDR level stand for SDR's white.
const REFERENCE_WHITE_NITS: f32 = 203.0;
/// HLG assumes a display this bright, and most PQ is mastered for one. Anything brighter is clipped.
const PEAK_NITS: f32 = 1000.0;
/// Light below this share of SDR white is kept as it is. Brighter light is compressed, so that the peak just fits.
const KNEE: f32 = 0.5;

const CODES: usize = 1024;
/// The cube's samples of luma, Cb and Cr are this many codes apart. Most HDR colours are close to grey, so chroma needs
/// finer steps.
const STEPS: [usize; 3] = [32, 16, 16];
const SIDE: usize = CODES / STEPS[1] + 1;

pub struct ToneMap {
    grey: [f32; CODES],
    /// It is indexed by luma, Cb and Cr. A sample holds the correction to the grey curve, then Cb and Cr. The fourth
    /// lane is unused, and lets the compiler vectorise.
    cube: Vec<[f32; 4]>,
}

impl ToneMap {
    pub fn of(hdr: Hdr) -> &'static Self {
        static PQ: LazyLock<ToneMap> = LazyLock::new(|| ToneMap::new(Hdr::Pq));
        static HLG: LazyLock<ToneMap> = LazyLock::new(|| ToneMap::new(Hdr::Hlg));
        if hdr == Hdr::Pq { &PQ } else { &HLG }
    }

    fn new(hdr: Hdr) -> Self {
        let grey = |luma: usize| map_exactly(hdr, [luma, 512, 512])[0];
        let sample = |at: usize| {
            let codes = [at / SIDE / SIDE * STEPS[0], at / SIDE % SIDE * STEPS[1], at % SIDE * STEPS[2]];
            let [luma, cb, cr] = map_exactly(hdr, codes);
            [luma - grey(codes[0]), cb, cr, 0.0]
        };
        Self { grey: std::array::from_fn(grey), cube: (0..(CODES / STEPS[0] + 1) * SIDE * SIDE).map(sample).collect() }
    }

    fn interpolate(&self, [luma, cb, cr]: [usize; 3]) -> [f32; 4] {
        let mix = |low: [f32; 4], high: [f32; 4], code: usize, step: usize| -> [f32; 4] {
            std::array::from_fn(|lane| low[lane] + (high[lane] - low[lane]) * ((code % step) as f32 / step as f32))
        };
        let line = |at: usize| mix(self.cube[at], self.cube[at + 1], cr, STEPS[2]);
        let face = |at: usize| mix(line(at), line(at + SIDE), cb, STEPS[1]);
        let corner = (luma / STEPS[0] * SIDE + cb / STEPS[1]) * SIDE + cr / STEPS[2];
        mix(face(corner), face(corner + SIDE * SIDE), luma, STEPS[0])
    }

    /// `frame` must be limited-range 10-bit 4:2:0 of even size.
    pub fn apply(&self, frame: &Frame) -> Frame {
        let size = frame.size();
        let planes = [0, 1, 2].map(|plane| frame.plane(plane));
        let row = |plane: usize, row: usize| planes[plane].0[row * planes[plane].1..].as_chunks::<2>().0;
        let code = |bytes: [u8; 2]| usize::from(u16::from_le_bytes(bytes)) % CODES;
        Frame::painted(size, |[(lumas, luma_stride), (cbs, cb_stride), (crs, cr_stride)]| {
            for y in 0..size.height as usize / 2 {
                let upper = row(0, 2 * y);
                let lower = row(0, 2 * y + 1);
                let cb = row(1, y);
                let cr = row(2, y);
                for x in 0..size.width as usize / 2 {
                    let block = [upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]].map(code);
                    let [lift, cb, cr, _] =
                        self.interpolate([block.iter().sum::<usize>() / 4, code(cb[x]), code(cr[x])]);
                    let [a, b, c, d] = block.map(|luma| (self.grey[luma] + lift + 0.5) as u8);
                    lumas[2 * y * luma_stride + 2 * x..][..2].copy_from_slice(&[a, b]);
                    lumas[(2 * y + 1) * luma_stride + 2 * x..][..2].copy_from_slice(&[c, d]);
                    cbs[y * cb_stride + x] = (cb + 0.5) as u8;
                    crs[y * cr_stride + x] = (cr + 0.5) as u8;
                }
            }
        })
    }
}

/// Maps 10-bit codes of Y′, Cb and Cr to 8-bit ones, with the constants of ITU-R BT.2100, BT.2087 and BT.709.
fn map_exactly(hdr: Hdr, codes: [usize; 3]) -> [f32; 3] {
    let [y, cb, cr] = codes.map(|code| code as f32);
    let y = (y - 64.0) / 876.0;
    let cb = (cb - 512.0) / 896.0;
    let cr = (cr - 512.0) / 896.0;
    let signal = [y + 1.4746 * cr, y - 0.16455 * cb - 0.57135 * cr, y + 1.8814 * cb].map(|value| value.clamp(0.0, 1.0));
    let [r, g, b] = nits(hdr, signal).map(|nits| nits / REFERENCE_WHITE_NITS);
    let light = [
        1.6605 * r - 0.5876 * g - 0.0728 * b,
        -0.1246 * r + 1.1329 * g - 0.0083 * b,
        -0.0182 * r - 0.1006 * g + 1.1187 * b,
    ];

    // The same gain for all three channels keeps the hue.
    let brightest = light.into_iter().fold(KNEE, f32::max);
    let gain = shoulder(brightest) / brightest;
    let [r, g, b] = light.map(|light| (light * gain).max(0.0).powf(1.0 / 2.4));
    let y = 0.2126 * r + 0.7152 * g + 0.0722 * b;
    [16.0 + 219.0 * y, 128.0 + 224.0 * (b - y) / 1.8556, 128.0 + 224.0 * (r - y) / 1.5748]
}

fn nits(hdr: Hdr, signal: [f32; 3]) -> [f32; 3] {
    match hdr {
        Hdr::Pq => signal.map(|signal| {
            let power = signal.powf(1.0 / 78.84375);
            10_000.0 * ((power - 0.8359375).max(0.0) / (18.851_563 - 18.6875 * power)).powf(1.0 / 0.159_301_76)
        }),
        Hdr::Hlg => {
            let scene = signal.map(|signal| match signal {
                ..=0.5 => signal * signal / 3.0,
                _ => (((signal - 0.559_910_7) / 0.178_832_77).exp() + 0.284_668_92) / 12.0,
            });
            let luminance = 0.2627 * scene[0] + 0.678 * scene[1] + 0.0593 * scene[2];
            scene.map(|light| PEAK_NITS * luminance.powf(0.2) * light)
        }
    }
}

/// Applies Reinhard's curve above the knee. It leaves the straight line without a kink, and reaches 1 at the peak.
fn shoulder(light: f32) -> f32 {
    let above = |light: f32| (light - KNEE) / (1.0 - KNEE);
    let x = above(light);
    let peak = above(PEAK_NITS / REFERENCE_WHITE_NITS);
    (KNEE + (1.0 - KNEE) * x * (1.0 + x / (peak * peak)) / (1.0 + x)).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn black_reference_white_and_the_peak_land_where_they_should() {
        // BT.2408 puts reference white at 58% of PQ and 75% of HLG.
        for (hdr, white, peak) in [(Hdr::Pq, 573, 723), (Hdr::Hlg, 721, 940)] {
            let grey = |luma| map_exactly(hdr, [luma, 512, 512]).map(f32::round);
            assert_eq!(
                [grey(64), grey(white), grey(peak)],
                [[16.0, 128.0, 128.0], [211.0, 128.0, 128.0], [235.0, 128.0, 128.0]]
            );
        }
    }

    #[test]
    fn the_table_is_close_to_the_exact_mapping_for_natural_colours() {
        let mut random = fastrand::Rng::with_seed(4);
        for hdr in [Hdr::Pq, Hdr::Hlg] {
            let map = ToneMap::of(hdr);
            let mut error = 0.0;
            for _ in 0..1000 {
                let codes = [random.usize(200..700), random.usize(470..555), random.usize(470..555)];
                let [lift, cb, cr, _] = map.interpolate(codes);
                let exact = map_exactly(hdr, codes);
                error +=
                    (map.grey[codes[0]] + lift - exact[0]).abs().max((cb - exact[1]).abs()).max((cr - exact[2]).abs());
            }
            assert!(error / 1000.0 < 2.0, "{hdr:?} is off by {} codes on average", error / 1000.0);
        }
    }
}
