//! Chooses which of a presentation's renditions one player is offered.

use crate::{Content, Player, PlayerCodec, Presentation, RateControl, Rendition};

/// A full-size quality is offered beside an H.264 original that takes this many times its bits.
const FAR_HEAVIER: f64 = 1.6;

impl Presentation {
    pub fn offered_to(&self, player: &Player) -> Self {
        let originals: Vec<&Rendition> =
            self.renditions.iter().filter(|each| plays_as_original(player, each)).collect();
        let is_offered = |rendition: &&Rendition| match rendition.original() {
            Some(_) => plays_as_original(player, rendition),
            None => !originals.iter().any(|original| self.replaces(original, rendition)),
        };
        Self { renditions: self.renditions.iter().filter(is_offered).cloned().collect() }
    }

    /// Whether an encoded rendition is of no use to a player that has the original.
    fn replaces(&self, original: &Rendition, encoded: &Rendition) -> bool {
        match (&original.content, &encoded.content) {
            (Content::Audio { track, channels, .. }, Content::Audio { track: own_track, channels: own, .. }) => {
                track == own_track && (*channels > 2) == (*own > 2)
            }
            (Content::Video { size: stored, .. }, Content::Video { size, .. }) => {
                let rate_control = encoded.output().and_then(|output| output.encoding()).map(|each| each.rate_control);
                if matches!(rate_control, Some(RateControl::BelowOriginal(_))) {
                    return false;
                }
                let is_largest = self.video().find(|each| each.output().is_some()) == Some(encoded);
                let is_h264 = original.original().is_some_and(|each| each.track.codec == PlayerCodec::H264);
                // Players rank variants by their peaks, and must not rank this quality above the original.
                let is_far_heavier = original.bit_rate.average as f64 > FAR_HEAVIER * encoded.bit_rate.average as f64
                    && original.bit_rate.peak > encoded.bit_rate.peak;
                // hls.js ranks variants by height. Without the largest quality, it would rank a smaller portrait one
                // above an original that is stored in landscape and rotated.
                let is_on_its_side = (stored.width > stored.height) != (size.width > size.height);
                !(is_largest && (!is_h264 || is_far_heavier || is_on_its_side))
            }
            _ => false,
        }
    }
}

fn plays_as_original(player: &Player, rendition: &Rendition) -> bool {
    let Some(original) = rendition.original() else { return false };
    let is_hdr = matches!(rendition.content, Content::Video { hdr: Some(_), .. });
    let is_rotated = original.video().is_some_and(|video| video.is_rotated);
    player.takes_originals
        && player.codecs.contains(&original.track.codec)
        && (player.shows_hdr || !is_hdr)
        && (player.rotates || !is_rotated)
}
