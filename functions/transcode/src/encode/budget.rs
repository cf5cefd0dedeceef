//! Checks whether a segment has taken too many bits. Few segments do, so checking is cheaper than rate control for all.

use braidcast_media::{Codec, Encoding, Kbps, RateControl};

use super::recipe::{Approach, Pass};
use crate::ffmpeg::Packet;

/// An encoder may exceed an average rate by this factor.
const OVERSHOOT: f64 = 1.15;
/// If a rate-controlled segment takes this share of its cap, the next one will probably need rate control too.
const NEAR_CAP: f64 = 0.6;
/// A rate is measured over at least this long. Otherwise a very short clip could not afford its key frame.
const SHORTEST_SECONDS: f64 = 0.5;
/// A forecast from fewer of a segment's frames than this is too rough to act on.
const LEAST_SHARE_TO_FORECAST: f64 = 0.25;
/// The later frames of a segment get fewer bits than the early ones, by about this factor.
const LATER_FRAMES_FACTOR: f64 = 0.75;

/// Returns the size of `packets` as a share of the whole segment's budget at `rate`.
pub fn share(rate: Kbps, pass: &Pass, packets: &[Packet]) -> f64 {
    let bytes: usize = packets.iter().map(|packet| packet.data().len()).sum();
    bytes as f64 * 8.0 / (rate.bits_per_second() as f64 * pass.seconds.max(SHORTEST_SECONDS))
}

/// Says what to encode instead, if the `packets` so far have taken too many bytes. There is never a third attempt.
pub fn second_attempt(encoding: &Encoding, pass: &Pass, packets: &[Packet]) -> Option<Encoding> {
    match encoding.rate_control {
        _ if pass.approach == Approach::Capped => None,
        RateControl::Capped(cap) if encoding.codec == Codec::H264 => {
            will_exceed(cap, pass, packets).then_some(*encoding)
        }
        // SVT-AV1 treats a cap as advice, but can be held to an average.
        RateControl::Capped(cap) if encoding.codec == Codec::Av1 && share(cap, pass, packets) > 1.0 => {
            Some(Encoding { rate_control: RateControl::Average(Kbps(cap.0 * 2 / 3)), ..*encoding })
        }
        RateControl::Average(rate) if packets.len() == pass.frames && share(rate, pass, packets) > OVERSHOOT => {
            let aim = (f64::from(rate.0) / share(rate, pass, packets)) as u32;
            Some(Encoding { rate_control: RateControl::Average(Kbps(aim.max(rate.0 / 2))), ..*encoding })
        }
        _ => None,
    }
}

/// The forecast leaves the key frame out, because that alone may rightly take most of the budget.
fn will_exceed(cap: Kbps, pass: &Pass, packets: &[Packet]) -> bool {
    let done = packets.len() as f64 / pass.frames as f64;
    let still_to_come = match packets {
        [_, after_key_frame @ ..] if done >= LEAST_SHARE_TO_FORECAST => {
            LATER_FRAMES_FACTOR * share(cap, pass, after_key_frame) * (1.0 - done) / done
        }
        _ => 0.0,
    };
    share(cap, pass, packets) + still_to_come > 1.0
}

pub fn is_near_cap(encoding: &Encoding, pass: &Pass, packets: &[Packet]) -> bool {
    pass.approach == Approach::Capped
        && encoding.codec == Codec::H264
        && matches!(encoding.rate_control, RateControl::Capped(cap) if share(cap, pass, packets) > NEAR_CAP)
}
