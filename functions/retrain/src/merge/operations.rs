//! The names of outputs in a file of measurements.
//!
//! As in the paper's data, a clip's name gives the one thing that it changes: the bit rate (`b768`), the frame rate
//! (`r20`), the size (`s720x480`) or the codec (`hevc`). `q854x480` is a quality of the ladder, and `q854x480/2` is
//! that quality at half the frame rate. A `c` in place of the `q` means that the packets were copied.

use braidcast_media::limits::{OUTPUT_FPS, OUTPUT_KBPS, OUTPUT_SIDE};
use braidcast_media::{Codec, Encoding, Footage, FrameRate, Kbps, Output, RateControl, Rung, Size};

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

pub fn name_of_quality(encoding: &Encoding, footage: &Footage) -> String {
    let kind = if encoding.rate_control == RateControl::Copied { 'c' } else { 'q' };
    format!("{kind}{}{}", encoding.size, if encoding.rate == footage.rate { "" } else { "/2" })
}

pub fn output_of(name: &str, footage: &Footage) -> Option<Output> {
    let Some(quality) = name.strip_prefix(['q', 'c']) else { return clip_of(name, footage) };
    let (size, rate) = match quality.strip_suffix("/2") {
        Some(text) => (parse_size(text)?, footage.rate.divided_by(2)),
        None => (parse_size(quality)?, footage.rate),
    };
    let rate_control =
        if name.starts_with('c') { RateControl::Copied } else { RateControl::Capped(Rung::usual_cap(size, rate)) };
    Some(Output::Quality(Encoding { size, rate, codec: Codec::H264, rate_control }))
}
