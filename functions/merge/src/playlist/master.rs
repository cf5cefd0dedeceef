//! The master playlist, which lists a presentation's renditions.

use std::collections::HashSet;

use braidcast_media::{BitRate, Content, Description, Hdr, Label, Presentation, Rendition};

use super::media::HEAD;
use super::names::{audio_names, subtitle_names};
use crate::subtitles::Subtitles;

const FOR_HARD_OF_HEARING: &str =
    "public.accessibility.transcribes-spoken-dialog,public.accessibility.describes-music-and-sound";
/// Apple's players start on the first variant, and Apple recommends about this average bit rate for it.
const FIRST_BITS_PER_SECOND: f64 = 2e6;
const ZERO_WIDTH_SPACE: &str = "\u{200b}";

pub struct Master<'a> {
    pub description: &'a Description,
    /// The renditions that this player is offered.
    pub offered: &'a Presentation,
    pub takes_originals: bool,
    /// Gives the URI of a rendition's media playlist.
    pub uri: &'a dyn Fn(&Rendition) -> String,
    /// The subtitle tracks, each with the URI of its playlist.
    pub subtitles: &'a [(Subtitles, String)],
}

impl Master<'_> {
    pub fn write(&self) -> String {
        let subtitles = subtitle_group(self.subtitles);
        let stereo = self.one_of_each_track(|channels| channels <= 2);
        let surround = self.one_of_each_track(|channels| channels > 2);
        let mut text = HEAD.to_owned();
        let mut variants = self.add_group("audio", &stereo, &subtitles, &mut text);
        if surround != stereo {
            variants += &self.add_group("surround", &surround, &subtitles, &mut text);
        }
        text + &subtitles.lines + &variants
    }

    /// Picks one rendition of each audio track, if possible one whose channel count is `preferred`.
    fn one_of_each_track(&self, preferred: impl Fn(u32) -> bool) -> Vec<&Rendition> {
        let of_track = |number: usize| {
            let own = self.offered.audio().filter_map(|rendition| match rendition.content {
                Content::Audio { track, channels, .. } if usize::from(track) == number => Some((rendition, channels)),
                _ => None,
            });
            own.max_by_key(|(_, channels)| preferred(*channels)).map(|(rendition, _)| rendition)
        };
        (0..self.description.audio.len()).filter_map(of_track).collect()
    }

    /// Appends an audio group to `text`, and returns the variants that go with it.
    fn add_group(&self, id: &str, audio: &[&Rendition], subtitles: &Group, text: &mut String) -> String {
        let mut group = Group::new("AUDIO", id);
        // A single rendition without video is the variant itself, and needs no group.
        if self.offered.renditions.len() > 1 || self.description.video.is_some() {
            let names = audio_names(&self.description.audio.iter().map(|track| &track.label).collect::<Vec<_>>());
            for (rendition, name) in audio.iter().zip(names) {
                let Content::Audio { track, label, channels } = &rendition.content else { continue };
                let attributes = format!("CHANNELS=\"{channels}\",URI=\"{}\"", (self.uri)(rendition));
                group.add(&(name + &ZERO_WIDTH_SPACE.repeat(self.flavour())), label, *track == 0, &attributes);
            }
        }
        *text += &group.lines;
        let groups = group.attribute() + &subtitles.attribute();
        let heaviest_audio = BitRate {
            average: audio.iter().map(|each| each.bit_rate.average).max().unwrap_or(0),
            peak: audio.iter().map(|each| each.bit_rate.peak).max().unwrap_or(0),
        };
        match self.videos_in_order(heaviest_audio)[..] {
            [] => self.variant(None, audio, heaviest_audio, &groups),
            ref videos => {
                videos.iter().map(|video| self.variant(Some(video), audio, heaviest_audio, &groups)).collect()
            }
        }
    }

    /// The first is the one that a player should start on. The rest go from the largest down.
    fn videos_in_order(&self, audio: BitRate) -> Vec<&Rendition> {
        let mut videos: Vec<&Rendition> = self.offered.video().collect();
        let distance =
            |at: &usize| ((videos[*at].bit_rate.average + audio.average) as f64 / FIRST_BITS_PER_SECOND).ln().abs();
        let plays_anywhere = |at: &usize| videos[*at].codecs.starts_with("avc1");
        if let Some(first) = (0..videos.len()).filter(plays_anywhere).min_by(|a, b| distance(a).total_cmp(&distance(b)))
        {
            videos[..=first].rotate_right(1);
        }
        videos
    }

    fn variant(&self, video: Option<&Rendition>, audio: &[&Rendition], audio_rate: BitRate, groups: &str) -> String {
        let video_rate = video.map(|video| video.bit_rate).unwrap_or_default();
        let peak = video_rate.peak + audio_rate.peak + u64::from(self.description.is_provisional);
        let average = video_rate.average + audio_rate.average;
        let mut codecs: Vec<&str> = Vec::new();
        for rendition in video.iter().chain(audio) {
            if !codecs.contains(&&*rendition.codecs) {
                codecs.push(&rendition.codecs);
            }
        }
        let mut line =
            format!("#EXT-X-STREAM-INF:BANDWIDTH={peak},AVERAGE-BANDWIDTH={average},CODECS=\"{}\"", codecs.join(","));
        if let Some(Content::Video { size, rate, hdr }) = video.map(|video| &video.content) {
            line += &format!(",RESOLUTION={size},FRAME-RATE={:.3},CLOSED-CAPTIONS=NONE", rate.fps());
            line += match hdr {
                Some(Hdr::Pq) => ",VIDEO-RANGE=PQ",
                Some(Hdr::Hlg) => ",VIDEO-RANGE=HLG",
                None => "",
            };
        }
        format!("{line}{groups}\n{}\n", (self.uri)(video.unwrap_or_else(|| audio[0])))
    }

    /// Returns the number of zero-width spaces that end each audio track's name.
    ///
    /// Peers identify an audio track by its name, and a variant by its `BANDWIDTH`. If two master playlists have
    /// different segments, those values must differ too, or their viewers would swap segments that do not fit. For the
    /// same reason, `variant` adds 1 to a provisional `BANDWIDTH`.
    fn flavour(&self) -> usize {
        let has_original = self.description.audio.iter().any(|track| track.original.is_ok());
        if self.description.is_provisional { 2 } else { usize::from(has_original && !self.takes_originals) }
    }
}

fn subtitle_group(subtitles: &[(Subtitles, String)]) -> Group {
    let mut group = Group::new("SUBTITLES", "subtitles");
    let names = subtitle_names(subtitles.iter().map(|(track, _)| &track.label));
    for ((track, uri), name) in subtitles.iter().zip(names) {
        if track.fault().is_some() {
            continue;
        }
        let mut attributes = String::new();
        if track.label.forced {
            attributes += "FORCED=YES,";
        }
        if track.label.hard_of_hearing {
            attributes += &format!("CHARACTERISTICS=\"{FOR_HARD_OF_HEARING}\",");
        }
        group.add(&name, &track.label, false, &format!("{attributes}URI=\"{uri}\""));
    }
    group
}

/// Tracks among which a viewer chooses one.
struct Group {
    kind: &'static str,
    id: String,
    lines: String,
    /// The traits by which a player tells tracks apart when it chooses one by itself.
    traits: HashSet<(Option<String>, bool, bool)>,
}

impl Group {
    fn new(kind: &'static str, id: impl Into<String>) -> Self {
        Self { kind, id: id.into(), lines: String::new(), traits: HashSet::new() }
    }

    fn add(&mut self, name: &str, label: &Label, is_default: bool, attributes: &str) {
        let yes_or_no = |holds| if holds { "YES" } else { "NO" };
        let is_first_of_its_kind = self.traits.insert((label.language.clone(), label.forced, label.hard_of_hearing));
        // Apple requires a language for every track.
        let language = label.language.as_deref().unwrap_or("und");
        self.lines += &format!(
            "#EXT-X-MEDIA:TYPE={},GROUP-ID=\"{}\",NAME=\"{name}\",LANGUAGE=\"{language}\",DEFAULT={},AUTOSELECT={},{attributes}\n",
            self.kind,
            self.id,
            yes_or_no(is_default),
            yes_or_no(is_first_of_its_kind),
        );
    }

    /// Returns the attribute by which a variant refers to this group, or an empty string for an empty group.
    fn attribute(&self) -> String {
        if self.lines.is_empty() { String::new() } else { format!(",{}=\"{}\"", self.kind, self.id) }
    }
}
