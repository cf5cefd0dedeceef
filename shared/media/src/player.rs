//! What a player says that it can play.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The codecs that an original can be in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlayerCodec {
    H264,
    Hevc,
    Vp9,
    Av1,
    Aac,
    Ac3,
    Eac3,
    Opus,
    Flac,
}

/// The `codecs` parameter and FFmpeg use the same names.
const NAMES: [(&str, PlayerCodec); 9] = [
    ("h264", PlayerCodec::H264),
    ("hevc", PlayerCodec::Hevc),
    ("vp9", PlayerCodec::Vp9),
    ("av1", PlayerCodec::Av1),
    ("aac", PlayerCodec::Aac),
    ("ac3", PlayerCodec::Ac3),
    ("eac3", PlayerCodec::Eac3),
    ("opus", PlayerCodec::Opus),
    ("flac", PlayerCodec::Flac),
];
const HDR: &str = "hdr";

impl PlayerCodec {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.into_iter().find(|(known, _)| *known == name).map(|(_, codec)| codec)
    }

    pub fn is_video(self) -> bool {
        matches!(self, Self::H264 | Self::Hevc | Self::Vp9 | Self::Av1)
    }
}

/// Every player is taken to decode H.264 and AAC, whatever it says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Player {
    pub codecs: Vec<PlayerCodec>,
    pub shows_hdr: bool,
    /// It applies each variant's own rotation, also after it has switched variants.
    pub rotates: bool,
    pub original: OriginalWish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OriginalWish {
    /// A player that has met damage in an original asks again with this.
    Never,
    /// A best rendition of the same size takes the place of a far heavier original.
    UnlessWasteful,
    Always,
}

impl Player {
    pub fn takes_originals(&self) -> bool {
        self.original != OriginalWish::Never
    }
}

impl Default for Player {
    fn default() -> Self {
        Self {
            codecs: vec![PlayerCodec::H264, PlayerCodec::Aac],
            shows_hdr: false,
            rotates: false,
            original: OriginalWish::UnlessWasteful,
        }
    }
}

/// Apple's players ignore a rotation in HLS, and Firefox keeps that of the first variant that it plays.
pub fn mishandles_rotation(user_agent: &str) -> bool {
    // Chromium says `AppleWebKit` too.
    let is_safari = user_agent.contains("AppleWebKit/") && !user_agent.contains("Chrome/");
    is_safari || user_agent.contains("AppleCoreMedia/") || user_agent.contains("Firefox/")
}

impl FromStr for Player {
    type Err = String;

    /// Reads the `codecs` parameter, such as `h264,hevc,aac,hdr`.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut player = Self::default();
        for name in text.split(',').map(|name| name.trim().to_ascii_lowercase()).filter(|name| !name.is_empty()) {
            match PlayerCodec::named(&name) {
                Some(codec) => player.codecs.push(codec),
                None if name == HDR => player.shows_hdr = true,
                None => {
                    let known = NAMES.map(|(name, _)| name).join(", ");
                    return Err(format!("`codecs` holds {name:?}, which is not one of {known} and {HDR}"));
                }
            }
        }
        Ok(player)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_adds_to_what_every_player_decodes_and_a_wrong_name_is_refused() {
        assert_eq!("".parse(), Ok(Player::default()));
        let player: Player = "HEVC, hdr,".parse().unwrap();
        assert!(player.shows_hdr && player.codecs == [PlayerCodec::H264, PlayerCodec::Aac, PlayerCodec::Hevc]);
        assert!("h264,h265".parse::<Player>().unwrap_err().contains(r#""h265", which is not one of h264, hevc"#));
    }
}
