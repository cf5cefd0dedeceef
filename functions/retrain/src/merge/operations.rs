//! The names of outputs in a file of measurements.
//!
//! As in the paper's data, a clip's name gives the one thing that it changes: the bit rate (`b768`), the frame rate
//! (`r20`), the size (`s720x480`) or the codec (`hevc`). `q854x480` is a quality of the ladder, and `q854x480/2` is
//! that quality at half the frame rate. A `c` in place of the `q` means that the packets were copied.
//! `av1:` before a quality gives its codec, and `best:` before all that means the best way.

use braidcast_media::limits::{OUTPUT_FPS, OUTPUT_KBPS, OUTPUT_SIDE};
use braidcast_media::{Codec, Encoding, Footage, FrameRate, Kbps, Output, RateControl, Rung, Size};

const BEST: &str = "best:";
const AV1: &str = "av1:";

/// The paper's tasks: five bit rates, five frame rates, five sizes, and then three codecs.
pub const PAPER_TASKS: [&str; 18] = [
    "b384",
    "b512",
    "b768",
    "b1024",
    "b1536",
    "r10",
    "r15",
    "r20",
    "r30",
    "r40",
    "s352x288",
    "s680x320",
    "s720x480",
    "s1280x800",
    "s1920x1080",
    "mpeg4",
    "vp9",
    "hevc",
];

fn parse_size(text: &str) -> Option<Size> {
    let (width, height) = text.split_once('x')?;
    let side = |text: &str| text.parse().ok().filter(|side| OUTPUT_SIDE.contains(side));
    Some(Size { width: side(width)?, height: side(height)? })
}

pub fn clip_of(name: &str, footage: &Footage) -> Option<Output> {
    let mut frame_size = footage.size.scaled(1.0);
    let mut rate = footage.rate;
    let mut average = None;
    let codec = Codec::named(name);
    match name.split_at_checked(1)? {
        _ if codec.is_some() => {}
        ("b", kbps) => average = Some(Kbps(kbps.parse().ok().filter(|kbps| OUTPUT_KBPS.contains(kbps))?)),
        ("r", fps) => rate = FrameRate::near(fps.parse().ok().filter(|fps| OUTPUT_FPS.contains(fps))?, 0.0),
        ("s", text) => frame_size = parse_size(text)?,
        _ => return None,
    }
    let rate_control = average.map_or(RateControl::Capped(Rung::usual_cap(frame_size, rate)), RateControl::Average);
    Some(Output::Clip(Encoding { size: frame_size, rate, codec: codec.unwrap_or(Codec::H264), rate_control }))
}

pub fn name_of_quality(output: &Output, footage: &Footage) -> String {
    let encoding = output.encoding().expect("it is a quality");
    let way = if matches!(output, Output::Best(_)) { BEST } else { "" };
    let codec = if encoding.codec == Codec::Av1 { AV1 } else { "" };
    format!("{way}{codec}q{}{}", encoding.size, if encoding.rate == footage.rate { "" } else { "/2" })
}

pub fn output_of(name: &str, footage: &Footage) -> Option<Output> {
    let in_best_way = name.strip_prefix(BEST);
    let in_av1 = in_best_way.unwrap_or(name).strip_prefix(AV1);
    let plain = in_av1.or(in_best_way).unwrap_or(name);
    let Some(quality) = plain.strip_prefix(['q', 'c']) else { return clip_of(name, footage) };
    let (size, rate) = match quality.strip_suffix("/2") {
        Some(text) => (parse_size(text)?, footage.rate.divided_by(2)),
        None => (parse_size(quality)?, footage.rate),
    };
    let rate_control =
        if plain.starts_with('c') { RateControl::Copied } else { RateControl::Capped(Rung::usual_cap(size, rate)) };
    let encoding =
        Encoding { size, rate, codec: if in_av1.is_some() { Codec::Av1 } else { Codec::H264 }, rate_control };
    Some(if in_best_way.is_some() { Output::Best(encoding) } else { Output::Quality(encoding) })
}
