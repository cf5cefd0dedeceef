//! The names of the files in the folder of a library video's rendition.

use std::fmt;

use super::media::{INIT_SEGMENT, MEDIA_PLAYLIST, SEGMENT_SUFFIX};

/// A followed viewer's playlist and milestones have this before their names.
const COUNTED: &str = "counted-";
const BEST: &str = "best-";
const PLAYLIST_SUFFIX: &str = ".m3u8";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RenditionFile {
    Playlist,
    Init,
    Segment(u64),
    /// This many best segments, and then the rendition's own from there on.
    BestPlaylist(u32),
    BestInit,
    BestSegment(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileName {
    pub file: RenditionFile,
    pub is_counted: bool,
}

impl FileName {
    pub fn parse(name: &str) -> Option<Self> {
        let uncounted = name.strip_prefix(COUNTED);
        let plain = uncounted.unwrap_or(name);
        let segment = |name: &str| name.strip_suffix(SEGMENT_SUFFIX)?.parse().ok();
        let file = match (plain, plain.strip_prefix(BEST)) {
            (MEDIA_PLAYLIST, _) => RenditionFile::Playlist,
            (INIT_SEGMENT, _) => RenditionFile::Init,
            (_, None) => RenditionFile::Segment(segment(plain)?),
            (_, Some(INIT_SEGMENT)) => RenditionFile::BestInit,
            (_, Some(rest)) => match rest.strip_suffix(PLAYLIST_SUFFIX) {
                Some(reach) => RenditionFile::BestPlaylist(reach.parse().ok()?),
                None => RenditionFile::BestSegment(segment(rest)?),
            },
        };
        Some(Self { file, is_counted: uncounted.is_some() })
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.is_counted { COUNTED } else { "" })?;
        match self.file {
            RenditionFile::Playlist => f.write_str(MEDIA_PLAYLIST),
            RenditionFile::Init => f.write_str(INIT_SEGMENT),
            RenditionFile::Segment(number) => write!(f, "{number}{SEGMENT_SUFFIX}"),
            RenditionFile::BestPlaylist(reach) => write!(f, "{BEST}{reach}{PLAYLIST_SUFFIX}"),
            RenditionFile::BestInit => write!(f, "{BEST}{INIT_SEGMENT}"),
            RenditionFile::BestSegment(number) => write!(f, "{BEST}{number}{SEGMENT_SUFFIX}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RenditionFile::*;
    use super::*;

    #[test]
    fn every_name_reads_back_and_others_are_refused() {
        for file in [Playlist, Init, Segment(7), BestPlaylist(8), BestInit, BestSegment(0)] {
            for name in [false, true].map(|is_counted| FileName { file, is_counted }) {
                assert_eq!(FileName::parse(&name.to_string()), Some(name));
            }
        }
        for name in ["", "best-", "best-index.m3u8", "best-counted-1.m4s", "1.m3u8", "-1.m4s"] {
            assert_eq!(FileName::parse(name), None, "{name}");
        }
    }
}
