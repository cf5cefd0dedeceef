//! The encoders' settings. A change here changes the bytes, so raise [`braidcast_media::RECIPE`] with it.
//!
//! `docs/speed.md` has the measurements behind the H.264 settings.

use braidcast_jobs::Source;
use braidcast_media::{AudioEncoding, Codec, Encoding, Kbps, RateControl};

use super::best::{self, Search};
use crate::ffmpeg::{Encoder, Result};
use crate::index::Appearance;

/// How many frames a quality is decoded ahead of being shown. In H.264 that is one for B-frames, and one more for their
/// pyramid. AV1 hides its reordering from the container.
///
/// A live stream has no B-frames. The browser takes their delay back by the edit list, but hls.js does not parse that
/// list when it works out where to resume after a discontinuity, and would leave a hole there.
pub fn delay(source: &Source, codec: Codec) -> u32 {
    match (source, codec) {
        (Source::File(_), Codec::H264) => 2,
        _ => 0,
    }
}

/// Every fast [`Approach`] shares these settings, which include all that shape the headers. Frame types follow a fixed
/// pattern, so x264 does not have to analyse a frame before it encodes it.
const X264: &str = "stitchable=1:force-cfr=1:keyint=infinite:scenecut=0:b-adapt=0:weightp=0:weightb=0:psy=0:\
    chroma-qp-offset=-1:partitions=p8x8,i8x8,b8x8:no-dct-decimate=1:deadzone-inter=13:deadzone-intra=8";

/// This is the quantiser of the largest quality. Each halving of the pixels adds one.
const X264_QUANTISER: f64 = 25.0;

/// The decoder's buffer holds this share of a segment's bytes at the start. The rest arrives as the segment plays.
const FIRST_FILL: f64 = 1.0 / 3.0;

/// How an encoder spends its bits. Segments made in the first three ways have the same H.264 headers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Approach {
    /// It uses fixed quantisers, which save x264 its look-ahead and a third of its time. The result may exceed the cap.
    Unchecked,
    /// It also uses a coarser motion search, because a viewer is waiting for this segment after a seek.
    Hurried,
    /// It uses look-ahead and a buffer model, because the segment would otherwise exceed the cap.
    Capped,
    /// It is a quick likeness of `Best`, whose result is only measured.
    Trial,
    /// It searches as long as that saves bytes, because nobody waits for it.
    Best { rate_factor: f64 },
}

pub struct Pass {
    pub frames: usize,
    pub seconds: f64,
    pub approach: Approach,
    pub threads: usize,
    /// The encoding whose level the init segment states. A segment's own cap may be lower than this one's.
    pub stated: Encoding,
    /// See [`delay`].
    pub delay: u32,
}

type Options = Vec<(&'static str, String)>;

fn owned(options: &[(&'static str, &str)]) -> Options {
    options.iter().map(|&(name, value)| (name, value.to_owned())).collect()
}

pub fn video_encoder(encoding: &Encoding, appearance: &Appearance, pass: &Pass) -> Result<Encoder> {
    let slow = |settings: fn(f64, bool, Kbps) -> (&'static str, String)| match pass.approach {
        Approach::Trial => {
            Some(settings(Search::of(encoding.codec).trial_rate_factor, true, encoding.rate_control.kbps()))
        }
        Approach::Best { rate_factor } => Some(settings(rate_factor, false, encoding.rate_control.kbps())),
        Approach::Unchecked | Approach::Hurried | Approach::Capped => None,
    };
    let (name, mut options) = match encoding.codec {
        Codec::H264 => {
            let (preset, parameters) = slow(best::x264).unwrap_or_else(|| fast_x264(encoding, appearance, pass));
            let parameters = format!("{parameters}:level={}", pass.stated.h264_level());
            ("libx264", owned(&[("preset", preset), ("profile", "high"), ("x264-params", &parameters)]))
        }
        Codec::Av1 => {
            let (preset, parameters) = slow(best::svt_av1).unwrap_or(("10", "tune=1".into()));
            // SVT-AV1 ignores `threads`, and by default takes memory for every core.
            let parameters = format!("{parameters}:lp={}", pass.threads.min(3));
            // It spreads an average rate over a GOP, so the GOP is made as long as the segment.
            let gop = pass.frames.max(2).to_string();
            ("libsvtav1", owned(&[("preset", preset), ("g", &gop), ("svtav1-params", &parameters)]))
        }
        Codec::Hevc => ("libx265", owned(&[("preset", "superfast"), ("x265-params", "log-level=none:info=0")])),
        Codec::Vp9 => ("libvpx-vp9", owned(&[("deadline", "realtime"), ("cpu-used", "7"), ("row-mt", "1")])),
        Codec::Mpeg4 => ("mpeg4", owned(&[("g", "600")])),
    };
    options.push(("threads", pass.threads.to_string()));
    if !matches!(pass.approach, Approach::Trial | Approach::Best { .. }) {
        options.extend(fast_rate_control(encoding, pass));
    }
    Encoder::video(name, encoding.size, encoding.rate, appearance.colour_at(encoding.size), &options)
}

fn fast_rate_control(encoding: &Encoding, pass: &Pass) -> Options {
    let mut options = Options::new();
    let bits = |rate: Kbps, seconds: f64| ((rate.bits_per_second() as f64 * seconds) as u64).to_string();
    match (encoding.rate_control, encoding.codec) {
        (RateControl::Capped(_), Codec::H264) if pass.approach != Approach::Capped => {}
        (RateControl::Capped(cap), Codec::H264 | Codec::Hevc) => {
            let fill = bits(cap, FIRST_FILL * pass.seconds);
            options.extend([
                ("maxrate", bits(cap, 1.0 - FIRST_FILL)),
                ("bufsize", fill.clone()),
                ("rc_init_occupancy", fill),
            ]);
            options.push(("crf", "24".into()));
        }
        (RateControl::Capped(cap), Codec::Vp9) => options.extend([("crf", "32".into()), ("b", bits(cap, 1.0))]),
        (RateControl::Capped(cap), Codec::Av1) => options.extend([("crf", "33".into()), ("maxrate", bits(cap, 1.0))]),
        (RateControl::Capped(cap), Codec::Mpeg4) => {
            options.extend([("qmin", "3".into()), ("b", bits(cap, 1.0)), ("bt", bits(cap, 1.0))])
        }
        // One segment is too short for an average to settle, unless a small buffer holds it to the rate.
        (RateControl::Average(rate), codec) => {
            options.push(("b", bits(rate, 1.0)));
            // SVT-AV1 has no such buffer.
            if codec != Codec::Av1 {
                options
                    .extend([("maxrate", bits(rate, 1.0)), ("bufsize", bits(rate, encoding.rate.seconds(2).max(0.5)))]);
            }
        }
        (RateControl::BelowOriginal(_) | RateControl::Copied, _) => {
            unreachable!("a job gives each segment a plain cap")
        }
    }
    options
}

/// Returns x264's preset and its parameters.
fn fast_x264(encoding: &Encoding, appearance: &Appearance, pass: &Pass) -> (&'static str, String) {
    let largest = appearance.shown().pixels().min(1920 * 1080) as f64;
    let quantiser = (X264_QUANTISER + (largest / encoding.size.pixels() as f64).log2().clamp(0.0, 4.0)).round();
    let control = match (encoding.rate_control, pass.approach) {
        (RateControl::Capped(_), Approach::Unchecked) => fixed_quantisers(quantiser, pass.frames),
        (RateControl::Capped(_), Approach::Hurried) => {
            fixed_quantisers(quantiser, pass.frames) + ":subme=0:partitions=none:me=dia"
        }
        _ => "rc-lookahead=24:qcomp=0.5:aq-strength=0.6".into(),
    };
    let b_frames = if pass.delay == 0 { 0 } else { 5 };
    ("veryfast", format!("{X264}:bframes={b_frames}:{control}"))
}

/// Look-ahead gives more bits to the frames that later ones are predicted from. In a closed segment we know beforehand
/// which those are: the first frame matters most, and B-frames and the last frames matter least.
fn fixed_quantisers(quantiser: f64, frames: usize) -> String {
    let mut settings = format!("qp={quantiser}:ipratio=1.7:pbratio=2");
    if frames >= 10 {
        let starts = [frames * 6 / 10, frames * 8 / 10, frames - 1, frames];
        let zone = |(span, more): (&[usize], f64)| format!("{},{},q={}", span[0], span[1] - 1, quantiser + more);
        settings +=
            &format!(":zones={}", starts.windows(2).zip([1.0, 2.0, 4.0]).map(zone).collect::<Vec<_>>().join("/"));
    }
    settings
}

pub fn audio_encoder(encoding: AudioEncoding, sample_rate: u32) -> Result<Encoder> {
    Encoder::aac(sample_rate, encoding.channels, &[("b", encoding.bit_rate().bits_per_second().to_string())])
}
