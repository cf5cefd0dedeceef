//! The master playlist, which lists a presentation's renditions.

use std::collections::HashSet;

use braidcast_media::{Content, Label, Presentation, Rendition};

use super::media::HEAD;
use super::names::{audio_names, subtitle_names};
use crate::subtitles::Subtitles;

const FOR_HARD_OF_HEARING: &str =
    "public.accessibility.transcribes-spoken-dialog,public.accessibility.describes-music-and-sound";

/// `uri` gives the URI of a rendition's media playlist. Each subtitle track comes with its own.
pub fn master(
    presentation: &Presentation,
    uri: impl Fn(&Rendition) -> String,
    subtitles: &[(Subtitles, String)],
) -> String {
    let video: Vec<_> = presentation.video().collect();
    let audio: Vec<_> = presentation.audio().collect();
    let mut audio_group = Group::new("AUDIO", "audio");
    // A single track without video is the variant itself, and needs no group.
    if !video.is_empty() || audio.len() > 1 {
        let tracks: Vec<_> = audio.iter().filter_map(|rendition| rendition.content.audio()).collect();
        let names = audio_names(&tracks.iter().map(|(label, _)| *label).collect::<Vec<_>>());
        for (number, (label, channels)) in tracks.into_iter().enumerate() {
            let attributes = format!("CHANNELS=\"{channels}\",URI=\"{}\"", uri(audio[number]));
            audio_group.add(&names[number], label, number == 0, &attributes);
        }
    }
    let subtitle_group = subtitle_group(subtitles);
    let groups = audio_group.attribute() + &subtitle_group.attribute();

    let mut text = format!("{HEAD}{}{}", audio_group.lines, subtitle_group.lines);
    let audio_bits = audio.iter().map(|rendition| rendition.peak_bits_per_second).max().unwrap_or(0);
    if video.is_empty() {
        text += &format!("#EXT-X-STREAM-INF:BANDWIDTH={audio_bits},CODECS=\"{}\"{groups}\n", audio[0].codecs);
        text += &format!("{}\n", uri(audio[0]));
    }
    let audio_codecs = audio.first().map(|rendition| format!(",{}", rendition.codecs)).unwrap_or_default();
    for rendition in video {
        let Content::Video { size, rate } = rendition.content else { continue };
        let bits = rendition.peak_bits_per_second + audio_bits;
        text += &format!("#EXT-X-STREAM-INF:BANDWIDTH={bits},CODECS=\"{}{audio_codecs}\",", rendition.codecs);
        text += &format!("RESOLUTION={size},FRAME-RATE={:.3},CLOSED-CAPTIONS=NONE{groups}\n", rate.fps());
        text += &format!("{}\n", uri(rendition));
    }
    text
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
        // Apple wants a language for every track.
        let language = label.language.as_deref().unwrap_or("und");
        self.lines += &format!(
            "#EXT-X-MEDIA:TYPE={},GROUP-ID=\"{}\",NAME=\"{name}\",LANGUAGE=\"{language}\",DEFAULT={},AUTOSELECT={},{attributes}\n",
            self.kind,
            self.id,
            yes_or_no(is_default),
            yes_or_no(is_first_of_its_kind),
        );
    }

    /// The attribute by which a variant refers to this group. It is empty if the group is.
    fn attribute(&self) -> String {
        if self.lines.is_empty() { String::new() } else { format!(",{}=\"{}\"", self.kind, self.id) }
    }
}
