//! How a file of measurements names outputs: `b768`, `r20`, `s720x480` and `hevc` each change one thing, as in the
//! paper's data, and `q854x480` is a quality of the ladder, `q854x480/2` at half the frame rate.

use braidcast_media::limits::{OUTPUT_FPS, OUTPUT_KBPS, OUTPUT_SIDE};
use braidcast_media::{Codec, Encoding, Footage, FrameRate, Kbps, Output, RateControl, Rung, Size};

/// Five bit rates, five frame rates, five sizes, and then three codecs.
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

fn size(text: &str) -> Option<Size> {
    let (width, height) = text.split_once('x')?;
    let side = |text: &str| text.parse().ok().filter(|side| OUTPUT_SIDE.contains(side));
    Some(Size { width: side(width)?, height: side(height)? })
}

pub fn clip_of(name: &str, footage: &Footage) -> Option<Output> {
    let mut picture = footage.size.scaled(1.0);
    let mut rate = footage.rate;
    let mut average = None;
    let codec = Codec::named(name);
    match name.split_at_checked(1)? {
        _ if codec.is_some() => {}
        ("b", kbps) => average = Some(Kbps(kbps.parse().ok().filter(|kbps| OUTPUT_KBPS.contains(kbps))?)),
        ("r", fps) => rate = FrameRate::near(fps.parse().ok().filter(|fps| OUTPUT_FPS.contains(fps))?, 0.0),
        ("s", text) => picture = size(text)?,
        _ => return None,
    }
    let rate_control = average.map_or(RateControl::Capped(Rung::usual_cap(picture, rate)), RateControl::Average);
    Some(Output::Clip(Encoding { size: picture, rate, codec: codec.unwrap_or(Codec::H264), rate_control }))
}

pub fn name_of_quality(encoding: &Encoding, footage: &Footage) -> String {
    let kind = if encoding.rate_control == RateControl::Copied { 'c' } else { 'q' };
    format!("{kind}{}{}", encoding.size, if encoding.rate == footage.rate { "" } else { "/2" })
}

pub fn output_of(name: &str, footage: &Footage) -> Option<Output> {
    let Some(quality) = name.strip_prefix(['q', 'c']) else { return clip_of(name, footage) };
    let (size, rate) = match quality.strip_suffix("/2") {
        Some(text) => (size(text)?, footage.rate.divided_by(2)),
        None => (size(quality)?, footage.rate),
    };
    let rate_control =
        if name.starts_with('c') { RateControl::Copied } else { RateControl::Capped(Rung::usual_cap(size, rate)) };
    Some(Output::Quality(Encoding { size, rate, codec: Codec::H264, rate_control }))
}
