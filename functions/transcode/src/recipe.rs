//! Encoder settings. A change here changes bytes: raise [`braidcast_media::RECIPE`] with it.
//!
//! `docs/speed.md` has what the H.264 settings were chosen from.

use braidcast_jobs::Source;
use braidcast_media::{Bits, Codec, Encoding, Kbps};

use crate::ffmpeg::{Encoder, Result};
use crate::index::Look;

/// The most frames that H.264 is decoded ahead of being shown: one for B-frames, one for their pyramid.
pub const H264_DELAY: u32 = 2;

/// A live stream has no B-frames. An edit list takes their delay back, but hls.js does not read one, and so leaves a
/// hole of that length at each discontinuity.
pub fn h264_delay(source: &Source) -> u32 {
    if source.feed.is_some() { 0 } else { H264_DELAY }
}

/// All that shapes the headers, or that any way of encoding a segment shares. Frame types follow a fixed pattern,
/// so nothing has to be found out about a picture before it is encoded.
const X264: &str = "stitchable=1:force-cfr=1:keyint=infinite:scenecut=0:b-adapt=0:weightp=0:weightb=0:psy=0:\
    chroma-qp-offset=-2:partitions=p8x8,i8x8,b8x8";

/// For the largest quality. Each halving of the pixels adds one.
const X264_QUANTISER: f64 = 24.0;

/// The share of a segment's bytes that the decoder's buffer holds at the start; the rest flows in as it plays.
const FIRST_FILL: f64 = 1.0 / 3.0;

/// How H.264 spends its bits. All three fit the same init segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approach {
    /// Fixed quantisers, which spare x264 its look-ahead and a third of its time. The result may exceed the cap.
    Unchecked,
    /// The same with a coarser search, for the segment that a viewer waits for after a seek.
    Hurried,
    /// With look-ahead and a buffer model, for pictures that would exceed the cap.
    Capped,
}

pub struct Segment {
    pub frames: usize,
    pub seconds: f64,
    pub approach: Approach,
    pub threads: usize,
    /// From [`h264_delay`].
    pub delay: u32,
    /// Stands in for a copied segment, and so brings headers of its own, under numbers that sources do not use.
    pub stand_in: bool,
}

type Options = Vec<(&'static str, String)>;

fn owned(options: &[(&'static str, &str)]) -> Options {
    options.iter().map(|&(name, value)| (name, value.to_owned())).collect()
}

pub fn video_encoder(encoding: &Encoding, look: &Look, segment: &Segment) -> Result<Encoder> {
    let (name, mut options) = match encoding.codec {
        Codec::H264 => ("libx264", x264(encoding, look, segment)),
        Codec::Hevc => ("libx265", owned(&[("preset", "superfast"), ("x265-params", "log-level=none:info=0")])),
        Codec::Vp9 => ("libvpx-vp9", owned(&[("deadline", "realtime"), ("cpu-used", "7"), ("row-mt", "1")])),
        Codec::Mpeg4 => ("mpeg4", owned(&[("g", "600")])),
        Codec::Av1 => ("libsvtav1", owned(&[("preset", "10")])),
    };
    options.push(("threads", segment.threads.to_string()));
    let bits = |rate: Kbps, seconds: f64| ((rate.bits_per_second() as f64 * seconds) as u64).to_string();
    match (encoding.bits, encoding.codec) {
        (Bits::Capped(_), Codec::H264) if segment.approach != Approach::Capped => {}
        (Bits::Capped(cap), Codec::H264 | Codec::Hevc) => {
            let fill = bits(cap, FIRST_FILL * segment.seconds);
            options.extend([
                ("maxrate", bits(cap, 1.0 - FIRST_FILL)),
                ("bufsize", fill.clone()),
                ("rc_init_occupancy", fill),
            ]);
            options.push(("crf", "24".into()));
        }
        (Bits::Capped(cap), Codec::Vp9) => options.extend([("crf", "32".into()), ("b", bits(cap, 1.0))]),
        (Bits::Capped(cap), Codec::Av1) => options.extend([("crf", "33".into()), ("maxrate", bits(cap, 1.0))]),
        (Bits::Capped(cap), Codec::Mpeg4) => {
            options.extend([("qmin", "3".into()), ("b", bits(cap, 1.0)), ("bt", bits(cap, 1.0))])
        }
        // One segment is too short for an average to settle, unless a small buffer holds it to the rate.
        (Bits::Average(rate), codec) => {
            options.push(("b", bits(rate, 1.0)));
            match codec {
                // SVT-AV1 has no such buffer, and spreads its bits over a GOP.
                Codec::Av1 => options.push(("g", segment.frames.to_string())),
                _ => options
                    .extend([("maxrate", bits(rate, 1.0)), ("bufsize", bits(rate, encoding.rate.seconds(2).max(0.5)))]),
            }
        }
        (Bits::Copied, _) => unreachable!("a copy has no encoder"),
    }
    Encoder::video(name, encoding.size, encoding.rate, look.colour_at(encoding.size), &options)
}

fn x264(encoding: &Encoding, look: &Look, segment: &Segment) -> Options {
    let largest = look.shown().pixels().min(1920 * 1080) as f64;
    let quantiser = (X264_QUANTISER + (largest / encoding.size.pixels() as f64).log2().clamp(0.0, 4.0)).round();
    let control = match (encoding.bits, segment.approach) {
        (Bits::Capped(_), Approach::Unchecked) => fixed_quantisers(quantiser, segment.frames),
        (Bits::Capped(_), Approach::Hurried) => {
            fixed_quantisers(quantiser, segment.frames) + ":subme=0:partitions=none:me=dia"
        }
        _ => "rc-lookahead=24:qcomp=0.5:aq-strength=0.6".into(),
    };
    let (level, headers) = (h264_level(encoding), if segment.stand_in { 31 } else { 0 });
    let b_frames = if segment.delay == 0 { 0 } else { 3 };
    owned(&[
        ("preset", "veryfast"),
        ("profile", "high"),
        ("x264-params", &format!("{X264}:bframes={b_frames}:level={level}:sps-id={headers}:{control}")),
    ])
}

/// Look-ahead would find that a frame matters as much as later frames are predicted from it. In a closed segment
/// that is known beforehand: most for the first, least for B-frames and towards the end.
fn fixed_quantisers(quantiser: f64, frames: usize) -> String {
    let mut settings = format!("qp={quantiser}:ipratio=1.8:pbratio=2.4");
    if frames >= 10 {
        let starts = [frames * 6 / 10, frames * 8 / 10, frames - 1, frames];
        let zone = |(span, more): (&[usize], f64)| format!("{},{},q={}", span[0], span[1] - 1, quantiser + more);
        settings +=
            &format!(":zones={}", starts.windows(2).zip([1.0, 2.0, 4.0]).map(zone).collect::<Vec<_>>().join("/"));
    }
    settings
}

/// The lowest level of H.264's table A-1 that holds the encoding. x264 would choose by settings that differ
/// between approaches, and the level is in the headers.
fn h264_level(encoding: &Encoding) -> u32 {
    /// Level, macroblocks a frame and a second, and kbit/s in the High profile.
    const LEVELS: [(u32, u32, u32, u32); 9] = [
        (30, 1_620, 40_500, 12_500),
        (31, 3_600, 108_000, 17_500),
        (32, 5_120, 216_000, 25_000),
        (40, 8_192, 245_760, 25_000),
        (42, 8_704, 522_240, 62_500),
        (50, 22_080, 589_824, 168_750),
        (51, 36_864, 983_040, 300_000),
        (52, 36_864, 2_073_600, 300_000),
        (61, 139_264, 8_355_840, 600_000),
    ];
    let (across, down) = (encoding.size.width.div_ceil(16), encoding.size.height.div_ceil(16));
    let (Bits::Capped(Kbps(kbps)) | Bits::Average(Kbps(kbps))) = encoding.bits else {
        unreachable!("a copy has no encoder")
    };
    let holds = |&(_, a_frame, a_second, most_kbps): &(u32, u32, u32, u32)| {
        (across * down).max(across.max(down).pow(2) / 8) <= a_frame
            && f64::from(across * down) * encoding.rate.fps() <= f64::from(a_second)
            && kbps <= most_kbps
    };
    LEVELS.into_iter().find(holds).map_or(62, |(level, ..)| level)
}

pub fn sound_rate(channels: u32) -> Kbps {
    Kbps(if channels == 1 { 80 } else { 128 })
}

pub fn sound_encoder(sample_rate: u32, channels: u32) -> Result<Encoder> {
    let rate = sound_rate(channels).bits_per_second().to_string();
    Encoder::aac(sample_rate, channels, &[("b", rate)])
}
