//! A recording's media playlists. One that a player holds only ever grows at its end, as RFC 8216 requires.

use std::fmt;
use std::ops::Range;

use braidcast_media::Output;
use jiff::Timestamp;

use crate::playlist::{self, SEGMENT_SUFFIX};
use braidcast_live::limits::LIVE_WINDOW_PIECES;
use braidcast_live::{Piece, Recording};

/// Each is of one take, so that a playlist that has ended stays so when the encoder comes back.
#[derive(Clone, Copy)]
pub enum View {
    /// The latest pieces.
    Window { take: usize },
    /// From the recording's start.
    Whole { take: usize },
}

/// Its file name.
impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Window { take } => write!(f, "live-{take}.m3u8"),
            Self::Whole { take } => write!(f, "whole-{take}.m3u8"),
        }
    }
}

impl View {
    /// For a viewer who comes now.
    pub fn of(recording: &Recording) -> Self {
        let ended = recording.takes.len();
        if recording.ended.is_some() { Self::Whole { take: ended - 1 } } else { Self::Window { take: ended } }
    }

    pub fn named(file: &str) -> Option<Self> {
        let (kind, take) = file.strip_suffix(".m3u8")?.split_once('-')?;
        let take = take.parse().ok()?;
        [("live", Self::Window { take }), ("whole", Self::Whole { take })]
            .into_iter()
            .find(|(name, _)| *name == kind)
            .map(|(_, view)| view)
    }

    pub fn has_ended(self, recording: &Recording) -> bool {
        let (Self::Window { take } | Self::Whole { take }) = self;
        take < recording.takes.len()
    }

    /// `None` for a take that has not begun or, as a whole, not ended.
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

    /// `pieces` are those from `first` on.
    pub fn write(self, recording: &Recording, output: Output, first: u32, pieces: &[Piece]) -> String {
        let tags = match self {
            Self::Whole { .. } => playlist::COMPLETE.into(),
            Self::Window { .. } => format!(
                "#EXT-X-MEDIA-SEQUENCE:{}\n#EXT-X-DISCONTINUITY-SEQUENCE:{}\n",
                pieces[0].segments.start,
                pieces[0].breaks - u32::from(pieces[0].follows_break())
            ),
        };
        let mut text = playlist::head(recording.target_seconds, &tags) + playlist::INIT_TAG;
        for (number, piece) in (first..).zip(pieces) {
            let place = piece.place(recording.rate);
            let start = |grid: &braidcast_media::Grid| (grid.rate.seconds(grid.cuts[0]) * 1000.0).round() as i64;
            let (pictures_start, grid) = (
                start(&place.pictures),
                if matches!(output, Output::Audio(_)) { place.sound() } else { place.pictures },
            );
            if piece.follows_break() {
                text += "#EXT-X-DISCONTINUITY\n";
            }
            // Players line the renditions of a sliding window up by this.
            if matches!(self, Self::Window { .. }) {
                let sent =
                    Timestamp::from_millisecond(piece.sent.0 + start(&grid) - pictures_start).unwrap_or_default();
                text += &format!("#EXT-X-PROGRAM-DATE-TIME:{sent:.3}\n");
            }
            playlist::write_segments(&mut text, &grid, &format!("{number}-"), SEGMENT_SUFFIX);
        }
        if self.has_ended(recording) { text + playlist::END } else { text }
    }
}

/// The piece that a segment's file name names, and the segment within it.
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
            let (take, piece, segment) = (random.usize(..), random.u32(..), random.u32(..));
            for name in [View::Window { take }, View::Whole { take }].map(|view| view.to_string()) {
                assert_eq!(View::named(&name).unwrap().to_string(), name);
                assert!(segment_named(&name).is_none() && View::named(&name[random.usize(1..name.len())..]).is_none());
            }
            let name = format!("{piece}-{segment}{SEGMENT_SUFFIX}");
            assert!(segment_named(&name) == Some((piece, segment)) && View::named(&name).is_none());
        }
    }
}
