//! Media playlists, which list the segments of one rendition.

use std::fmt::{Display, Write};

use braidcast_media::{Grid, SegmentIndex};
use jiff::Timestamp;

pub const MEDIA_PLAYLIST: &str = "index.m3u8";
pub const INIT_SEGMENT: &str = "init.mp4";
pub const SEGMENT_SUFFIX: &str = ".m4s";
pub const TEXT_SUFFIX: &str = ".vtt";

/// Every playlist starts with this.
pub(super) const HEAD: &str = "#EXTM3U\n#EXT-X-VERSION:7\n#EXT-X-INDEPENDENT-SEGMENTS\n";

pub fn of_subtitles(windows: &Grid) -> String {
    let mut playlist = MediaPlaylist::complete(target_seconds(windows));
    playlist.segments(windows, "", TEXT_SUFFIX);
    playlist.ended()
}

pub(super) fn target_seconds(grid: &Grid) -> u32 {
    grid.longest_seconds().max(1.0).round() as u32
}

/// A playlist that is being written, from top to bottom.
pub(super) struct MediaPlaylist(String);

impl MediaPlaylist {
    /// Starts a playlist that lists every segment, and never changes.
    pub fn complete(target_seconds: u32) -> Self {
        Self(format!("{HEAD}#EXT-X-TARGETDURATION:{target_seconds}\n#EXT-X-PLAYLIST-TYPE:VOD\n"))
    }

    /// Starts a window on a live stream. The counts are of what came before the window.
    pub fn sliding(target_seconds: u32, segments_before: u32, discontinuities_before: u32) -> Self {
        Self(format!(
            "{HEAD}#EXT-X-TARGETDURATION:{target_seconds}\n#EXT-X-MEDIA-SEQUENCE:{segments_before}\n\
             #EXT-X-DISCONTINUITY-SEQUENCE:{discontinuities_before}\n"
        ))
    }

    pub fn with_init_segment(self, file_name: impl Display) -> Self {
        Self(self.0 + &format!("#EXT-X-MAP:URI=\"{file_name}\"\n"))
    }

    pub fn discontinuity(&mut self) {
        self.0 += "#EXT-X-DISCONTINUITY\n";
    }

    /// Says when the next segment began.
    pub fn date(&mut self, time: Timestamp) {
        self.0 += &format!("#EXT-X-PROGRAM-DATE-TIME:{time:.3}\n");
    }

    /// Each segment's file name is its number between `prefix` and `suffix`.
    pub fn segments(&mut self, grid: &Grid, prefix: &str, suffix: &str) {
        for segment in grid.segments() {
            self.segment(grid, segment, format_args!("{prefix}{}{suffix}", segment.0));
        }
    }

    pub fn segment(&mut self, grid: &Grid, segment: SegmentIndex, file_name: impl Display) {
        // The cuts are rounded, not the durations, so that the durations add up without drift.
        let microseconds = |slot| (grid.rate.seconds(slot) * 1e6).round() as u64;
        let duration = microseconds(grid.slots(segment).end) - microseconds(grid.slots(segment).start);
        let whole = duration / 1_000_000;
        let fraction = duration % 1_000_000;
        writeln!(self.0, "#EXTINF:{whole}.{fraction:06},\n{file_name}").expect("strings grow");
    }

    pub fn ended(self) -> String {
        self.0 + "#EXT-X-ENDLIST\n"
    }

    pub fn without_end(self) -> String {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use braidcast_media::{FrameRate, plan_cuts};

    use super::*;

    #[test]
    fn durations_add_up_and_round_to_at_most_the_target() {
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..300 {
            let rate = FrameRate::near(5.0 + random.f64() * 55.0, 0.02);
            let slots = random.u32(1..5000);
            let video = plan_cuts(rate, slots, &(0..slots).filter(|_| random.u8(..70) == 0).collect::<Vec<_>>());
            for grid in [video.for_text(), video.for_audio(44_100, 0), video] {
                let text = of_subtitles(&grid);
                let stated = text.lines().filter_map(|line| line.strip_prefix("#EXTINF:")?.strip_suffix(','));
                let seconds: Vec<f64> = stated.map(|seconds| seconds.parse().unwrap()).collect();
                assert!((seconds.iter().sum::<f64>() - grid.total_seconds()).abs() < 1e-6);
                assert!(
                    seconds.iter().all(|each| *each > 0.0 && each.round() as u32 <= target_seconds(&grid)),
                    "{text}"
                );
            }
        }
    }
}
