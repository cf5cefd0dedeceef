//! Checks that a video would show correctly in any player that claims to support its codec.

use braidcast_media::PlayerCodec;

use super::layout::{Reason, require};
use crate::ffmpeg::{Depth, Frame};
use crate::index::Appearance;
use crate::probe::track::TrackSurvey;

/// Baseline, Main and High of H.264, Main and Main 10 of HEVC, profiles 0 and 2 of VP9, and Main of AV1.
const USUAL_PROFILES: [&str; 8] =
    ["avc1.42", "avc1.4d", "avc1.64", "hvc1.1.", "hvc1.2.", "vp09.00", "vp09.02", "av01.0"];
/// Apple's players stop at 60 frames a second, and a phone's 60 may be a little more.
const FASTEST_FPS: f64 = 65.0;

pub fn check_frames(track: &TrackSurvey, frame: &Frame, appearance: &Appearance) -> Result<PlayerCodec, Reason> {
    let format = &track.info.format;
    let codec = PlayerCodec::named(&format.codec)
        .ok_or_else(|| format!("players do not decode its codec ({})", format.codec))?;
    let has_ten_bits = codec != PlayerCodec::H264 && frame.has_depth(Depth::Ten);
    require(frame.has_depth(Depth::Eight) || has_ten_bits, "players do not decode its bit depth or chroma format")?;
    require(!frame.is_interlaced(), "it is interlaced")?;
    require(codec != PlayerCodec::H264 || appearance.colour.hdr().is_none(), "players do not show HDR in H.264")?;
    require(!format.tag().starts_with(b"dv"), "it can be shown only as Dolby Vision")?;
    require(format.crop.is_none(), "players would ignore the cropping that its container states")?;
    require(appearance.orientation.rotation().is_some(), "players would ignore its mirroring")?;
    let is_shape_overruled =
        (appearance.pixel_aspect / appearance.coded_pixel_aspect.unwrap_or(1.0) - 1.0).abs() > 0.01;
    require(!is_shape_overruled, "players would ignore the pixel shape that its container states")?;
    let seconds = track.seconds(track.shown[track.shown.len() - 1] - track.shown[0]);
    require((track.shown.len() - 1) as f64 <= FASTEST_FPS * seconds, "it has more than 60 frames a second")?;
    Ok(codec)
}

/// Returns what a master playlist says of the video in `CODECS`, from its init segment.
pub fn check_profile(codec: PlayerCodec, init: &[u8]) -> Result<String, Reason> {
    let codecs = codecs_attribute(codec, init).ok_or("its container does not hold its codec's headers")?;
    let is_usual = USUAL_PROFILES.iter().any(|profile| codecs.starts_with(profile));
    require(is_usual, &format!("players do not decode its profile ({codecs})")).map(|()| codecs)
}

/// Spells the codec's configuration box as RFC 6381 and each codec's MP4 binding say.
fn codecs_attribute(codec: PlayerCodec, init: &[u8]) -> Option<String> {
    let body = |kind: &[u8; 4]| Some(&init[memchr::memmem::find(init, kind)? + kind.len()..]);
    match codec {
        PlayerCodec::H264 => {
            let &[1, profile, constraints, level, _, parameter_sets, ..] = body(b"avcC")? else { return None };
            (parameter_sets & 0x1f > 0).then(|| format!("avc1.{profile:02x}{constraints:02x}{level:02x}"))
        }
        PlayerCodec::Hevc => {
            let config: &[u8; 23] = body(b"hvcC")?.first_chunk()?;
            let profile = config[1] & 0x1f;
            let tier = if config[1] & 0x20 == 0 { 'L' } else { 'H' };
            let compatibility = u32::from_be_bytes(*config[2..].first_chunk()?).reverse_bits();
            let constraint_bytes = config[6..12].iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
            let constraints: String =
                config[6..6 + constraint_bytes].iter().map(|byte| format!(".{byte:02X}")).collect();
            let has_parameter_sets = config[22] > 0;
            has_parameter_sets.then(|| format!("hvc1.{profile}.{compatibility:X}.{tier}{}{constraints}", config[12]))
        }
        PlayerCodec::Vp9 => {
            let &[_, _, _, _, profile, level, format, ..] = body(b"vpcC")? else { return None };
            Some(format!("vp09.{profile:02}.{level:02}.{:02}", format >> 4))
        }
        PlayerCodec::Av1 => {
            let &[0x81, profile_and_level, flags, ..] = body(b"av1C")? else { return None };
            let tier = if flags & 0x80 == 0 { 'M' } else { 'H' };
            let depth = if flags & 0x40 == 0 { 8 } else { 10 };
            Some(format!("av01.{}.{:02}{tier}.{depth:02}", profile_and_level >> 5, profile_and_level & 0x1f))
        }
        _ => None,
    }
}
