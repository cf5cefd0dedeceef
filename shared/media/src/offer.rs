//! Chooses which of a presentation's renditions one player is offered.

use crate::{Codec, Content, OriginalWish, Player, PlayerCodec, Presentation, RateControl, Rendition};

/// An original is far heavier than a quality of its size if it takes this many times the bits.
const FAR_HEAVIER: f64 = 1.6;
/// A best rendition adds nothing if it takes more than this share of the bits of the next larger one.
const MOST_ALIKE: f64 = 0.8;
/// Audio and requests take about this much beside any video, so two very light renditions are alike to a viewer.
const OTHER_BITS_PER_SECOND: f64 = 150_000.0;

impl Presentation {
    pub fn offered_to(&self, player: &Player) -> Self {
        let playable: Vec<&Rendition> = self.renditions.iter().filter(|each| plays(player, each)).collect();
        let is_wasteful = |original: &Rendition| {
            player.original == OriginalWish::UnlessWasteful && playable.iter().any(|best| supersedes(best, original))
        };
        let originals: Vec<&Rendition> =
            playable.iter().copied().filter(|each| each.original().is_some() && !is_wasteful(each)).collect();
        let mut renditions: Vec<Rendition> = Vec::new();
        for &rendition in &playable {
            let is_offered = match rendition.original() {
                Some(_) => originals.iter().any(|original| original.name == rendition.name),
                None => !originals.iter().any(|original| self.replaces(original, rendition)),
            };
            if is_offered && !renditions.last().is_some_and(|larger| adds_nothing(rendition, larger)) {
                renditions.push(rendition.clone());
            }
        }
        Self { renditions }
    }

    /// Whether an encoded rendition is of no use to a player that has the original.
    fn replaces(&self, original: &Rendition, encoded: &Rendition) -> bool {
        match (&original.content, &encoded.content, encoded.encoding()) {
            (Content::Audio { track, channels, .. }, Content::Audio { track: own_track, channels: own, .. }, _) => {
                track == own_track && (*channels > 2) == (*own > 2)
            }
            // Players stay within one codec, so AV1 needs its whole ladder.
            (Content::Video { size: stored, .. }, Content::Video { size, .. }, Some(encoding))
                if encoding.codec == Codec::H264 =>
            {
                // Players rank variants by their peaks, and must not rank this quality above the original.
                let ranks_lower = original.bit_rate.peak > encoded.bit_rate.peak;
                let is_lighter_best = encoded.best().is_some() && ranks_lower && !is_about_as_heavy(encoded, original);
                if is_lighter_best || matches!(encoding.rate_control, RateControl::BelowOriginal(_)) {
                    return false;
                }
                let is_largest =
                    self.video().find(|each| each.output().is_some()).is_some_and(|top| top.name == encoded.name);
                let is_h264 = original.original().is_some_and(|each| each.track.codec == PlayerCodec::H264);
                // hls.js ranks variants by height. Without the largest quality, it would rank a smaller portrait one
                // above an original that is stored in landscape and rotated.
                let is_on_its_side = (stored.width > stored.height) != (size.width > size.height);
                !(is_largest && (!is_h264 || (is_far_heavier(original, encoded) && ranks_lower) || is_on_its_side))
            }
            _ => false,
        }
    }
}

fn is_far_heavier(original: &Rendition, encoded: &Rendition) -> bool {
    original.bit_rate.average as f64 > FAR_HEAVIER * encoded.bit_rate.average as f64
}

fn is_about_as_heavy(smaller: &Rendition, larger: &Rendition) -> bool {
    let in_all = |rendition: &Rendition| rendition.bit_rate.average as f64 + OTHER_BITS_PER_SECOND;
    in_all(smaller) > MOST_ALIKE * in_all(larger)
}

/// Whether a best rendition shows all that a video's original does, in far fewer bytes.
fn supersedes(best: &Rendition, original: &Rendition) -> bool {
    let Content::Video { size, hdr: None, .. } = original.content else { return false };
    best.best().is_some_and(|best| best.may_supersede)
        && best.pixels() >= size.scaled(1.0).pixels()
        && is_far_heavier(original, best)
}

/// Only a best rendition's bit rate is known well enough to drop it for being like the one above.
fn adds_nothing(rendition: &Rendition, larger: &Rendition) -> bool {
    let codec = |rendition: &Rendition| Some(rendition.best()?.encoding.codec);
    codec(rendition).is_some() && codec(rendition) == codec(larger) && is_about_as_heavy(rendition, larger)
}

fn plays(player: &Player, rendition: &Rendition) -> bool {
    let Some(original) = rendition.original() else {
        let is_av1 = rendition.encoding().is_some_and(|encoding| encoding.codec == Codec::Av1);
        return !is_av1 || player.codecs.contains(&PlayerCodec::Av1);
    };
    let is_hdr = matches!(rendition.content, Content::Video { hdr: Some(_), .. });
    let is_rotated = original.video().is_some_and(|video| video.is_rotated);
    player.takes_originals()
        && player.codecs.contains(&original.track.codec)
        && (player.shows_hdr || !is_hdr)
        && (player.rotates || !is_rotated)
}
