//! Playlists as RFC 8216 defines them. A track's name is the only text of a user's in any.

use std::collections::HashSet;
use std::fmt::Write;

use braidcast_media::{Description, Grid, Label, Output};

use crate::subtitles::Subtitles;

pub const CONTENT_TYPE: &str = "application/vnd.apple.mpegurl";
pub const MEDIA_PLAYLIST: &str = "index.m3u8";
pub const INIT_SEGMENT: &str = "init.mp4";
pub const SEGMENT_SUFFIX: &str = ".m4s";
pub const TEXT_SUFFIX: &str = ".vtt";

const HEAD: &str = "#EXTM3U\n#EXT-X-VERSION:7\n#EXT-X-INDEPENDENT-SEGMENTS\n";
pub const INIT_TAG: &str = "#EXT-X-MAP:URI=\"init.mp4\"\n";
pub const COMPLETE: &str = "#EXT-X-PLAYLIST-TYPE:VOD\n";
pub const END: &str = "#EXT-X-ENDLIST\n";
const FOR_HARD_OF_HEARING: &str =
    "public.accessibility.transcribes-spoken-dialog,public.accessibility.describes-music-and-sound";

/// What a menu shows for each track of a group. RFC 8216 wants them all different, and has no escape for a quote.
fn names<'a>(labels: impl Iterator<Item = &'a Label>, unnamed: &str) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for label in labels {
        let name = label.name().unwrap_or(unnamed.into()).replace('"', "'");
        let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name} {number}")));
        names.extend(candidates.find(|candidate| !names.contains(candidate)));
    }
    names
}

pub fn sound_names(description: &Description) -> Vec<String> {
    names(
        description.audio.iter().map(|track| &track.label),
        if description.audio.len() == 1 { "Main" } else { "Audio" },
    )
}

pub fn subtitle_names(subtitles: &[Subtitles]) -> Vec<String> {
    names(subtitles.iter().map(|track| &track.label), "Subtitles")
}

/// `file` is the name of each rendition's playlist.
pub fn master(description: &Description, subtitles: &[Subtitles], prefix: &str, file: &str) -> String {
    let uri = |rendition: &str| format!("{prefix}/{rendition}/{file}");
    let (mut text, mut groups, mut choosable) = (HEAD.to_owned(), String::new(), HashSet::new());
    let mut offer = |kind: &'static str, name: &str, label: &Label, is_default: bool, more: String| {
        let yes = |holds| if holds { "YES" } else { "NO" };
        // A player cannot choose by itself between two tracks that differ only in their names.
        let is_first = choosable.insert((kind, label.language.clone(), label.forced, label.hard_of_hearing));
        // Apple wants one for every track.
        let language = format!("LANGUAGE=\"{}\",", label.language.as_deref().unwrap_or("und"));
        text += &format!("#EXT-X-MEDIA:TYPE={kind},GROUP-ID=\"{}\",NAME=\"{name}\",{language}", kind.to_lowercase());
        text += &format!("DEFAULT={},AUTOSELECT={},{more}\n", yes(is_default), yes(is_first));
        let group = format!(",{kind}=\"{}\"", kind.to_lowercase());
        groups += if groups.ends_with(&group) { "" } else { &group };
    };
    // Sound alone is the variant itself.
    if description.video.is_some() || description.audio.len() > 1 {
        for (number, (track, name)) in description.audio.iter().zip(sound_names(description)).enumerate() {
            let more = format!("CHANNELS=\"{}\",URI=\"{}\"", track.channels, uri(&track.rendition.name));
            offer("AUDIO", &name, &track.label, number == 0, more);
        }
    }
    for (track, name) in subtitles.iter().zip(subtitle_names(subtitles)).filter(|(track, _)| track.fault().is_none()) {
        let forced = if track.label.forced { "FORCED=YES," } else { "" };
        let traits = track.label.hard_of_hearing.then(|| format!("CHARACTERISTICS=\"{FOR_HARD_OF_HEARING}\","));
        let more = format!("{forced}{}URI=\"{}\"", traits.unwrap_or_default(), uri(&track.rendition));
        offer("SUBTITLES", &name, &track.label, false, more);
    }

    let sound = description.audio.first().map(|track| &track.rendition);
    let sound_bits = description.audio.iter().map(|track| track.rendition.peak_bits_per_second).max().unwrap_or(0);
    if let Some(sound) = sound.filter(|_| description.video.is_none()) {
        text += &format!(
            "#EXT-X-STREAM-INF:BANDWIDTH={sound_bits},CODECS=\"{}\"{groups}\n{}\n",
            sound.codecs,
            uri(&sound.name)
        );
    }
    let sound_codecs = sound.map(|sound| format!(",{}", sound.codecs)).unwrap_or_default();
    for quality in description.qualities() {
        let (bits, codecs) = (quality.rendition.peak_bits_per_second + sound_bits, &quality.rendition.codecs);
        let (size, fps) = (quality.encoding.size, quality.encoding.rate.fps());
        text += &format!("#EXT-X-STREAM-INF:BANDWIDTH={bits},CODECS=\"{codecs}{sound_codecs}\",");
        text += &format!(
            "RESOLUTION={size},FRAME-RATE={fps:.3},CLOSED-CAPTIONS=NONE{groups}\n{}\n",
            uri(&quality.rendition.name)
        );
    }
    text
}

pub fn media(description: &Description, output: &Output) -> String {
    // Apple asks for one target duration in all of a presentation's playlists of pictures and sound.
    let sound = description.audio.iter().map(|track| target_seconds(&track.grid));
    let mut text = head(sound.fold(target_seconds(&description.grid), u32::max), COMPLETE) + INIT_TAG;
    write_segments(&mut text, description.grid_of(output), "", SEGMENT_SUFFIX);
    text + END
}

pub fn subtitles(windows: &Grid) -> String {
    let mut text = head(target_seconds(windows), COMPLETE);
    write_segments(&mut text, windows, "", TEXT_SUFFIX);
    text + END
}

fn target_seconds(grid: &Grid) -> u32 {
    grid.segments().map(|segment| grid.seconds(segment)).fold(1.0, f64::max).round() as u32
}

pub fn head(target_seconds: u32, tags: &str) -> String {
    format!("{HEAD}#EXT-X-TARGETDURATION:{target_seconds}\n{tags}")
}

/// Each segment's file is its number between `prefix` and `suffix`.
pub fn write_segments(text: &mut String, grid: &Grid, prefix: &str, suffix: &str) {
    for segment in grid.segments() {
        // Whole microseconds between rounded cuts, so that the durations add up without drift.
        let microseconds = |slot| (grid.rate.seconds(slot) * 1e6).round() as u64;
        let duration = microseconds(grid.slots(segment).end) - microseconds(grid.slots(segment).start);
        writeln!(text, "#EXTINF:{}.{:06},\n{prefix}{}{suffix}", duration / 1_000_000, duration % 1_000_000, segment.0)
            .expect("strings grow");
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
            let (rate, slots) = (FrameRate::near(5.0 + random.f64() * 55.0, 0.02), random.u32(1..5000));
            let pictures = plan_cuts(rate, slots, &(0..slots).filter(|_| random.u8(..70) == 0).collect::<Vec<_>>());
            for grid in [pictures.for_text(), pictures.for_sound(44_100, 0), pictures] {
                let text = subtitles(&grid);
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

    #[test]
    fn any_titles_give_names_that_differ_and_stay_inside_their_quotes() {
        let mut random = fastrand::Rng::with_seed(11);
        let parts = ["", "a", " 2", "\"", "'", "\n", "\r", "Audio", "東"];
        for _ in 0..300 {
            let mut label = |_| {
                let title = [(); 2].map(|()| random.choice(parts).unwrap()).concat();
                Label::tagged(random.choice([None, Some("en")]).unwrap(), Some(&title))
            };
            let names = names((0..12).map(&mut label).collect::<Vec<_>>().iter(), "Audio");
            assert_eq!(names.iter().collect::<HashSet<_>>().len(), 12);
            assert!(names.iter().all(|name| !name.is_empty() && !name.contains(['"', '\n', '\r'])), "{names:?}");
        }
    }
}
