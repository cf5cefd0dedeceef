//! Converts subtitles to WebVTT, one time window at a time.

mod file;
mod markup;

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

pub use file::{FILE_EXTENSIONS, read_file};
pub use markup::Markup;

use crate::{Grid, SegmentIndex};

/// One WebVTT segment spans this many video segments, so its job reads only about ten seconds of the source.
const SEGMENTS_PER_WINDOW: usize = 5;

/// Cue times are on the video's timeline, which starts at 0.
const HEAD: &str = "WEBVTT\nX-TIMESTAMP-MAP=MPEGTS:0,LOCAL:00:00:00.000\n";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cue {
    pub shown: Range<Duration>,
    /// The WebVTT cue settings, each preceded by a space.
    settings: String,
    /// The text, already escaped for WebVTT.
    text: String,
}

impl Cue {
    /// Returns `None` if the cue would show nothing.
    pub fn new(shown: Range<Duration>, text: &str, markup: Markup) -> Option<Self> {
        let (text, at_top) = markup.to_webvtt(text);
        let settings = if at_top { " line:0".into() } else { String::new() };
        (!text.is_empty() && !shown.is_empty()).then_some(Self { shown, settings, text })
    }

    /// The cue's approximate size in memory.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.settings.len() + self.text.len()
    }

    /// Reads a cue from a packet of one of the [`CODECS`].
    pub fn of_packet(codec: &str, packet: &[u8], shown: Range<Duration>) -> Option<Self> {
        let (text, markup) = match codec {
            // The text's length comes first, and boxes of styles follow it.
            "mov_text" => (packet.get(2..2 + usize::from(u16::from_be_bytes(*packet.first_chunk()?)))?, Markup::Tags),
            // Matroska puts eight fields before the text.
            "ass" | "ssa" => (packet.splitn(9, |byte| *byte == b',').nth(8)?, Markup::Ass),
            _ => (packet, Markup::Tags),
        };
        Self::new(shown, &file::decode(text), markup)
    }
}

/// FFmpeg's names for the text subtitle codecs. The other subtitle codecs hold bitmaps.
pub const CODECS: [&str; 6] = ["subrip", "ass", "ssa", "webvtt", "mov_text", "text"];

impl Grid {
    /// The same timeline, cut into the windows of its subtitles.
    pub fn for_text(&self) -> Self {
        let (end, starts) = self.cuts.split_last().expect("a grid has cuts");
        Self { rate: self.rate, cuts: starts.iter().step_by(SEGMENTS_PER_WINDOW).chain([end]).copied().collect() }
    }

    pub fn span(&self, segment: SegmentIndex) -> Range<Duration> {
        let time = |slot| Duration::from_secs_f64(self.rate.seconds(slot));
        time(self.slots(segment).start)..time(self.slots(segment).end)
    }
}

/// Writes every cue that overlaps `window`, with its full times. RFC 8216 repeats a cue in each segment that it spans.
pub fn webvtt(cues: &[Cue], window: Range<Duration>) -> String {
    let stamp = |time: Duration| {
        let seconds = time.as_secs();
        let milliseconds = time.subsec_millis();
        format!("{:02}:{:02}:{:02}.{milliseconds:03}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    };
    let mut file = HEAD.to_owned();
    for Cue { shown, settings, text } in cues {
        if shown.start < window.end && shown.end > window.start {
            write!(file, "\n{} --> {}{settings}\n{text}\n", stamp(shown.start), stamp(shown.end))
                .expect("strings grow");
        }
    }
    // Some players take a header without a blank line after it for a broken file.
    file + "\n"
}
