//! Checks whether a segment has taken too many bits. Few segments do, so checking is cheaper than rate control for all.

use braidcast_media::{Codec, Encoding, Kbps, RateControl};

use super::recipe::{Approach, Pass};

/// An encoder may exceed an average rate by this factor.
const OVERSHOOT: f64 = 1.15;
/// If a rate-controlled segment takes this share of its cap, the next one will probably need rate control too.
const NEAR_CAP: f64 = 0.6;
/// A rate is measured over at least this long. Otherwise a very short clip could not afford its key frame.
const SHORTEST_SECONDS: f64 = 0.5;

fn share(rate: Kbps, pass: &Pass, bytes: usize) -> f64 {
    bytes as f64 * 8.0 / (rate.bits_per_second() as f64 * pass.seconds.max(SHORTEST_SECONDS))
}

/// Says what to encode instead, if the first `frames` have taken too many `bytes`. There is never a third attempt.
pub fn second_attempt(encoding: &Encoding, pass: &Pass, bytes: usize, frames: usize) -> Option<Encoding> {
    let done = frames as f64 / pass.frames as f64;
    match encoding.rate_control {
        _ if pass.approach == Approach::Capped => None,
        // The key frame may take half of the budget. After that, an attempt that is on course to overshoot is stopped
        // early.
        RateControl::Capped(cap) if encoding.codec == Codec::H264 => {
            (share(cap, pass, bytes) > 0.5 + 0.5 * done).then_some(*encoding)
        }
        RateControl::Average(rate) if frames == pass.frames && share(rate, pass, bytes) > OVERSHOOT => {
            let aim = (f64::from(rate.0) / share(rate, pass, bytes)) as u32;
            Some(Encoding { rate_control: RateControl::Average(Kbps(aim.max(rate.0 / 2))), ..*encoding })
        }
        _ => None,
    }
}

pub fn is_near_cap(encoding: &Encoding, pass: &Pass, bytes: usize) -> bool {
    pass.approach == Approach::Capped
        && matches!(encoding.rate_control, RateControl::Capped(cap) if share(cap, pass, bytes) > NEAR_CAP)
}
