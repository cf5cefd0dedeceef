//! Bit rates: measured for a source, and estimated for the qualities that have not been encoded yet.

use serde::{Deserialize, Serialize};

use crate::{Grid, Kbps, Size};

/// Both are in bits a second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BitRate {
    pub average: u64,
    /// The rate of the heaviest segment.
    pub peak: u64,
}

impl BitRate {
    /// A segment that is under half as long as the longest counts as that long, much as in RFC 8216.
    pub(crate) fn of_segment(bytes: u64, seconds: f64, longest_seconds: f64) -> u64 {
        (bytes as f64 * 8.0 / seconds.max(longest_seconds / 2.0)).ceil() as u64
    }

    pub fn of_segments(cuts: &Grid, bytes: &[u64]) -> Self {
        let longest = cuts.longest_seconds();
        let rates =
            cuts.segments().zip(bytes).map(|(segment, bytes)| Self::of_segment(*bytes, cuts.seconds(segment), longest));
        let average = (bytes.iter().sum::<u64>() as f64 * 8.0 / cuts.total_seconds()).ceil() as u64;
        Self { average, peak: rates.fold(average, u64::max) }
    }
}

/// How many bits a source's video takes. That is the best hint at how hard it is to encode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceRate {
    pub bit_rate: BitRate,
    /// The mean size of its key frames.
    pub key_frame_bits: u64,
    /// How many of a hundred frames are stored after one that is shown later. Those are B-frames.
    pub reordered_percent: u8,
}

/// The source's own video packets within one segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SegmentWeight {
    pub bytes: u64,
    pub key_frames: u32,
}

/// Our encoder is quick, and takes this many times the bits of a careful H.264 encoder.
const FAST_ENCODER_FACTOR: f64 = 1.2;
/// A quality's bits go by this power of its share of the source's pixels.
const PIXEL_EXPONENT: f64 = 0.8;
/// Sharp edges shrink by less than that, so a cap goes by this power.
const CAP_PIXEL_EXPONENT: f64 = 0.55;
/// However many bits its source has, usual footage takes about this share of a rung's cap.
const USUAL_SHARE_OF_CAP: f64 = 0.4;
/// The cap is this far above the expected peak, because a segment that exceeds it is encoded twice.
const HEADROOM: f64 = 1.6;
/// A rung keeps at least this share of its cap, so that a wrong estimate cannot ruin it.
const LEAST_SHARE_OF_CAP: f64 = 0.25;
/// Our segments last about this long, and each starts with a key frame.
const SECONDS_PER_KEY_FRAME: f64 = 2.0;

/// The bits that H.264 needs for each bit of another codec. `None` if the codec's bits say nothing about that.
pub fn h264_bits_per_bit(codec: &str) -> Option<f64> {
    match codec {
        "av1" => Some(2.0),
        "hevc" | "vp9" => Some(1.5),
        "h264" | "vp8" => Some(1.0),
        "mpeg4" => Some(0.7),
        "mpeg2video" | "mpeg1video" => Some(0.5),
        _ => None,
    }
}

impl SourceRate {
    /// Estimates a quality's average, and lowers the rung's `cap` towards what the quality is likely to need.
    pub fn estimate(source: Option<Self>, codec: &str, from: Size, to: Size, cap: Kbps) -> (u64, Kbps) {
        let rungs_cap = cap.bits_per_second() as f64;
        let usual = USUAL_SHARE_OF_CAP * rungs_cap;
        let Some((source, codec_factor)) = source.zip(h264_bits_per_bit(codec)) else { return (usual as u64, cap) };
        let share = to.pixels() as f64 / from.pixels() as f64;
        // A still scene costs us mostly key frames, of which the source may have far fewer.
        let key_frames = source.key_frame_bits as f64 / SECONDS_PER_KEY_FRAME;
        let at_full_size =
            |rate: u64| FAST_ENCODER_FACTOR * codec_factor * (rate as f64).max(rate as f64 / 2.0 + key_frames);
        let average = at_full_size(source.bit_rate.average) * share.powf(PIXEL_EXPONENT);
        let peak = at_full_size(source.bit_rate.peak) * share.powf(CAP_PIXEL_EXPONENT);
        let lowered = (HEADROOM * peak).clamp(LEAST_SHARE_OF_CAP * rungs_cap, rungs_cap);
        (average.min(usual) as u64, Kbps((lowered / 1000.0).ceil() as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FrameRate;

    #[test]
    fn a_short_heavy_segment_does_not_set_the_peak_alone() {
        let cuts = Grid { rate: FrameRate::new(1, 1), cuts: [0, 8, 16, 17].into() };
        assert_eq!(BitRate::of_segments(&cuts, &[800, 1600, 1000]), BitRate { average: 1600, peak: 2000 });
    }

    #[test]
    fn an_estimate_stays_under_its_cap_and_the_cap_under_the_rungs() {
        let mut random = fastrand::Rng::with_seed(21);
        for _ in 0..2000 {
            let average = random.u64(1..100_000_000) >> random.u8(..12);
            let bit_rate = BitRate { average, peak: average * random.u64(1..5) };
            let source = SourceRate { bit_rate, key_frame_bits: random.u64(..4_000_000), reordered_percent: 0 };
            let from = Size { width: 1920, height: 1080 };
            let rungs_cap = Kbps(random.u32(16..20_000));
            let codec = random.choice(["h264", "av1", "prores"]).unwrap();
            let (average, cap) = SourceRate::estimate(Some(source), codec, from, from.scaled(random.f64()), rungs_cap);
            assert!(average < cap.bits_per_second() && cap <= rungs_cap, "{source:?}");
        }
    }
}
