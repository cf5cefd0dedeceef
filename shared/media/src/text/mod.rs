//! Subtitles: from the forms that they are stored in, to WebVTT by time window.

mod file;
mod markup;

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

pub use file::{FILE_EXTENSIONS, read_file};
pub use markup::Markup;

use crate::{Grid, SegmentIndex};

/// The video segments that one WebVTT segment spans: some ten seconds, which is all of the film that it has to read.
const SEGMENTS_PER_WINDOW: usize = 5;

/// Cue times are those of the pictures, which start at 0.
const HEAD: &str = "WEBVTT\nX-TIMESTAMP-MAP=MPEGTS:0,LOCAL:00:00:00.000\n";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cue {
    pub shown: Range<Duration>,
    /// WebVTT's, each after a space.
    settings: String,
    /// Safe to write into WebVTT as it is.
    text: String,
}

impl Cue {
    /// `None` if it shows nothing.
    pub fn new(shown: Range<Duration>, text: &str, markup: Markup) -> Option<Self> {
        let (text, at_top) = markup.to_webvtt(text);
        let settings = if at_top { " line:0".into() } else { String::new() };
        (!text.is_empty() && !shown.is_empty()).then_some(Self { shown, settings, text })
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.settings.len() + self.text.len()
    }

    /// From a packet of one of [`CODECS`].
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

/// FFmpeg's names for the subtitles that are text. The others are pictures.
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

/// Every cue that shows during `window`, whole: RFC 8216 has a cue that spans two segments written in both.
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
