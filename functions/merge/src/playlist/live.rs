//! A recording's media playlists. Once a player has loaded one, new segments appear only at its end, as RFC 8216
//! requires.

use std::fmt;
use std::ops::Range;

use braidcast_live::limits::LIVE_WINDOW_PIECES;
use braidcast_live::{Piece, Recording};
use braidcast_media::{Grid, Rendition};
use jiff::Timestamp;

use super::media::{INIT_SEGMENT, MediaPlaylist, SEGMENT_SUFFIX};

/// One of a recording's media playlists. Each belongs to one take, so an ended playlist stays ended if the encoder
/// reconnects.
#[derive(Clone, Copy)]
pub enum View {
    /// A sliding window of the latest pieces.
    Window { take: usize },
    /// Every piece from the recording's start to the end of the take.
    Whole { take: usize },
}

/// Writes the playlist's file name.
impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Window { take } => write!(f, "live-{take}.m3u8"),
            Self::Whole { take } => write!(f, "whole-{take}.m3u8"),
        }
    }
}

impl View {
    /// Returns the view that a new viewer should get.
    pub fn of(recording: &Recording) -> Self {
        let ended = recording.takes.len();
        if recording.ended.is_some() { Self::Whole { take: ended - 1 } } else { Self::Window { take: ended } }
    }

    pub fn named(file: &str) -> Option<Self> {
        match file.strip_suffix(".m3u8")?.split_once('-')? {
            ("live", take) => Some(Self::Window { take: take.parse().ok()? }),
            ("whole", take) => Some(Self::Whole { take: take.parse().ok()? }),
            _ => None,
        }
    }

    pub fn has_ended(self, recording: &Recording) -> bool {
        let (Self::Window { take } | Self::Whole { take }) = self;
        take < recording.takes.len()
    }

    /// Returns `None` if the take has not begun. `Whole` also needs the take to have ended.
    pub fn pieces(self, recording: &Recording) -> Option<Range<u32>> {
        match self {
            Self::Whole { take } => Some(0..*recording.takes.get(take)?),
            Self::Window { take } => {
                let on_air = recording.ended.is_none().then(|| recording.piece_count());
                let end = recording.takes.iter().copied().chain(on_air).nth(take)?;
                Some(end.saturating_sub(LIVE_WINDOW_PIECES)..end)
            }
        }
    }

    /// `first` is the number of `pieces[0]` in the recording.
    pub fn write(self, recording: &Recording, rendition: &Rendition, first: u32, pieces: &[Piece]) -> String {
        let head = match self {
            Self::Whole { .. } => MediaPlaylist::complete(recording.target_seconds),
            Self::Window { .. } => {
                let breaks_before = pieces[0].breaks - u32::from(pieces[0].follows_break());
                MediaPlaylist::sliding(recording.target_seconds, pieces[0].segments.start, breaks_before)
            }
        };
        let mut playlist = head.with_init_segment(INIT_SEGMENT);
        for (number, piece) in (first..).zip(pieces) {
            let position = piece.position(recording.rate);
            let cuts = if rendition.is_audio() { &position.audio } else { &position.video };
            if piece.follows_break() {
                playlist.discontinuity();
            }
            // Players use the dates to line up the renditions of a sliding window.
            if matches!(self, Self::Window { .. }) {
                let start = |grid: &Grid| (grid.rate.seconds(grid.cuts[0]) * 1000.0).round() as i64;
                let sent = Timestamp::from_millisecond(piece.sent.0 + start(cuts) - start(&position.video));
                playlist.date(sent.unwrap_or_default());
            }
            playlist.segments(cuts, &format!("{number}-"), SEGMENT_SUFFIX);
        }
        if self.has_ended(recording) { playlist.ended() } else { playlist.without_end() }
    }
}

/// Parses a segment's file name into the piece's number and the segment's number within that piece.
pub fn segment_named(file: &str) -> Option<(u32, u32)> {
    let (piece, segment) = file.strip_suffix(SEGMENT_SUFFIX)?.split_once('-')?;
    piece.parse().ok().zip(segment.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back_and_are_never_taken_for_each_other() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..1000 {
            let take = random.usize(..);
            let piece = random.u32(..);
            let segment = random.u32(..);
            for name in [View::Window { take }, View::Whole { take }].map(|view| view.to_string()) {
                assert_eq!(View::named(&name).unwrap().to_string(), name);
                assert!(segment_named(&name).is_none() && View::named(&name[random.usize(1..name.len())..]).is_none());
            }
            let name = format!("{piece}-{segment}{SEGMENT_SUFFIX}");
            assert!(segment_named(&name) == Some((piece, segment)) && View::named(&name).is_none());
        }
    }
}
