//! Finds a time in a file that has no index, by looking at the timestamps in a few places.

use std::ops::Range;
use std::sync::Arc;

use braidcast_media::TimeBase;

use super::cursor::Cursor;
use super::source_file::SourceFile;
use super::sync_point::sync_point;
use crate::error::Result;
use crate::ffmpeg::{Container, Demuxer, StreamName};
use crate::index::{ContainerIndex, Landmark};

/// FLV sends its codec headers within this many packets of its start.
const FLV_HEADER_PACKETS: usize = 100;
/// The video is taken to be missing from a place if it has no packet within this many bytes.
const VIDEO_WITHIN_BYTES: u64 = 16 << 20;
/// Reading through a stretch this short is quicker than searching it.
const SHORT_STRETCH_BYTES: u64 = 1 << 20;
/// A search first assumes an even bit rate. After this many misses, it bisects instead.
const GUESSES_BY_BIT_RATE: u32 = 3;

pub struct Searcher<'a> {
    pub file: &'a Arc<SourceFile>,
    pub container: &'a ContainerIndex,
    /// The search goes by this track's timestamps.
    pub track: StreamName,
    pub time_base: TimeBase,
}

impl Searcher<'_> {
    pub fn demuxer_at_start(&self) -> Result<Demuxer> {
        self.open(Cursor::new(self.file))
    }

    fn open(&self, cursor: Cursor) -> Result<Demuxer> {
        let ContainerIndex { demuxer, kind, renumberings, fragments_start } = self.container;
        self.file.expect(0..0);
        let skips_index = *kind == Container::Matroska || fragments_start.is_some();
        let mut demuxer = Demuxer::open(cursor.renumbered(renumberings), Some(demuxer), skips_index)?;
        // Only these containers need FFmpeg's analysis to work out their timestamps.
        if *kind == Container::Other {
            demuxer.find_streams()?;
        }
        Ok(demuxer)
    }

    /// `position` must be 0 or a sync point.
    pub fn demuxer_at(&self, position: u64) -> Result<Demuxer> {
        match self.container.fragments_start {
            _ if position == 0 => self.demuxer_at_start(),
            // These demuxers cannot seek to a byte. So they are shown padding in place of the fragments before it.
            Some(start) => {
                let padding = padding_header(self.container.kind, position.saturating_sub(start));
                let mut demuxer = self.open(Cursor::new(self.file).overlaid(start, padding))?;
                demuxer.first_position = position;
                Ok(demuxer)
            }
            None => {
                // The demuxer must see the start of the file first. FLV has its codec headers there, and FFmpeg unwraps
                // MPEG's 33-bit clock from the first timestamp that it meets.
                let mut demuxer = self.demuxer_at_start()?;
                let packets = if self.container.kind == Container::Flv { FLV_HEADER_PACKETS } else { 1 };
                std::iter::from_fn(|| demuxer.read()).take(packets).find(|(name, _)| *name == self.track);
                // Reading from the start is slow, but it always works.
                if demuxer.seek_to_byte(position) { Ok(demuxer) } else { self.demuxer_at_start() }
            }
        }
    }

    /// The first landmark that lies `within`, if there is one.
    pub fn landmark_in(&self, within: Range<u64>) -> Result<Option<Landmark>> {
        let Some(position) = sync_point(self.file, self.container.kind, within)? else { return Ok(None) };
        let mut demuxer = self.demuxer_at(position)?;
        let packets = std::iter::from_fn(|| demuxer.read());
        let near = packets.take_while(|(_, packet)| packet.position() <= Some(position + VIDEO_WITHIN_BYTES));
        let mut stamps = near.filter(|(name, _)| *name == self.track).map(|(_, packet)| packet.stamp());
        let time = stamps.find_map(|stamp| stamp.dts.or(stamp.pts));
        self.file.check()?;
        Ok(time.map(|time| Landmark { position, seconds: self.time_base.to_seconds(time) }))
    }

    /// Returns a position at or before `seconds`, and usually within twice `slack` seconds of it.
    ///
    /// What it finds on the way is added to `landmarks`.
    pub fn position_before(&self, seconds: f64, slack: f64, landmarks: &mut Vec<Landmark>) -> Result<u64> {
        let after = landmarks.partition_point(|landmark| landmark.seconds <= seconds);
        let mut low = landmarks[after.saturating_sub(1)];
        let mut high = landmarks[after.min(landmarks.len() - 1)];
        let mut guesses = 0;
        while seconds - low.seconds > 2.0 * slack && high.position.saturating_sub(low.position) > SHORT_STRETCH_BYTES {
            let by_bit_rate = ((seconds - slack - low.seconds) / (high.seconds - low.seconds)).clamp(0.0, 1.0);
            let share = if guesses < GUESSES_BY_BIT_RATE { by_bit_rate } else { 0.5 };
            let guess = low.position + 1 + ((high.position - low.position - 2) as f64 * share) as u64;
            guesses += 1;
            let found = self.landmark_in(guess..high.position)?;
            match found {
                Some(found) if found.seconds <= seconds => low = found,
                _ => high = Landmark { position: guess, ..found.unwrap_or(high) },
            }
            if let Some(found) = found {
                remember(landmarks, found);
            }
        }
        Ok(low.position)
    }
}

/// A landmark that is out of order shows a jump of the clock, and would mislead later searches.
fn remember(landmarks: &mut Vec<Landmark>, found: Landmark) {
    let at = landmarks.partition_point(|landmark| landmark.position < found.position);
    if at > 0
        && at < landmarks.len()
        && landmarks[at - 1].seconds < found.seconds
        && found.seconds < landmarks[at].seconds
    {
        landmarks.insert(at, found);
    }
}

/// The start of an MP4's `free` box, or of Matroska's `Void` element, that is `length` bytes long in all.
fn padding_header(container: Container, length: u64) -> Vec<u8> {
    match container {
        _ if length < 16 => Vec::new(),
        Container::Mp4 => [&b"\0\0\0\x01free"[..], &length.to_be_bytes()].concat(),
        _ => [&[0xec][..], &(1 << 56 | (length - 9)).to_be_bytes()].concat(),
    }
}
