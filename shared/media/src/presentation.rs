//! The renditions that a source is offered in. Every playlist is written from this, for files and for live streams.

use std::sync::Arc;

use crate::{
    AudioEncoding, AudioTrack, BestQuality, BitRate, Codec, Description, Encoding, FrameRate, Grid, Hdr, Kbps, Label,
    Ladder, Original, Output, RateControl, Size, SourceRate, VideoTrack,
};

/// Beside its packets, an encoded fragment holds a table row for each frame and a few headers.
pub const BOX_BITS_PER_SECOND: u64 = 12_000;
const AAC_LC: &str = "mp4a.40.2";
const SURROUND_CHANNELS: u32 = 6;
/// A smaller quality is offered beside the original if it is expected to take at most this share of its bits. A heavier
/// one would help few viewers, and would often have to be encoded twice to stay below the original.
const LIGHTER_SHARE: f64 = 0.6;
/// A quality that is held below the original averages at most this share of its bits.
const HELD_SHARE: f64 = 0.9;

#[derive(Debug, Clone, PartialEq)]
pub struct Presentation {
    /// The video comes first: any original, and then each codec's qualities from the largest down. The audio follows,
    /// by track.
    pub renditions: Vec<Rendition>,
}

/// One media playlist.
#[derive(Debug, Clone, PartialEq)]
pub struct Rendition {
    /// It is unique in its presentation, and is part of its URLs.
    pub name: String,
    pub content: Content,
    /// What a master playlist says in `CODECS` (RFC 6381).
    pub codecs: String,
    /// For an encoded rendition, the average is an estimate and the peak is a limit.
    pub bit_rate: BitRate,
    /// Where its segments begin and end.
    pub cuts: Grid,
    pub way: Way,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Video {
        size: Size,
        rate: FrameRate,
        hdr: Option<Hdr>,
    },
    /// `track` is its position among the description's audio tracks.
    Audio {
        track: u8,
        label: Label,
        channels: u32,
    },
}

/// How a rendition's segments are made.
#[derive(Debug, Clone, PartialEq)]
pub enum Way {
    /// The front repackages the source's own packets.
    Original(Arc<Original>),
    /// A job encodes this output when it is asked for.
    Fast(Output),
    /// Its opening, or all of it, has been encoded in the background. Any rest is encoded when it is asked for.
    Best(BestQuality),
}

impl Rendition {
    pub fn is_audio(&self) -> bool {
        matches!(self.content, Content::Audio { .. })
    }

    /// What is encoded on demand for this rendition. It is `None` for an original.
    pub fn output(&self) -> Option<Output> {
        match &self.way {
            Way::Original(_) => None,
            Way::Fast(output) => Some(*output),
            Way::Best(best) => Some(Output::Quality(best.encoding)),
        }
    }

    /// `None` for an original, and for audio.
    pub fn encoding(&self) -> Option<Encoding> {
        self.output()?.encoding()
    }

    pub fn best(&self) -> Option<&BestQuality> {
        if let Way::Best(best) = &self.way { Some(best) } else { None }
    }

    /// How much of it, from the start, is in best segments.
    pub fn best_seconds(&self) -> f64 {
        self.best().map_or(0.0, |best| self.cuts.seconds_before(best.reach))
    }

    /// The pixels in a frame, or 0 for audio.
    pub fn pixels(&self) -> u64 {
        if let Content::Video { size, .. } = self.content { size.pixels() } else { 0 }
    }

    pub fn original(&self) -> Option<&Original> {
        if let Way::Original(original) = &self.way { Some(original) } else { None }
    }

    fn of_original(name: String, content: Content, original: &Arc<Original>) -> Self {
        Self {
            name,
            content,
            codecs: original.codecs.clone(),
            bit_rate: original.bit_rate,
            cuts: original.cuts.clone(),
            way: Way::Original(original.clone()),
        }
    }
}

impl Presentation {
    /// Lists every rendition that needs no work in advance. [`Self::with_best`] adds the others, and
    /// [`Self::offered_to`] chooses among them.
    pub fn of(description: &Description, ladder: &Ladder) -> Self {
        let video = description.video.iter().flat_map(|video| video_renditions(video, &description.grid, ladder));
        let audio = (0..).zip(&description.audio).flat_map(|(number, track)| audio_renditions(number, track, ladder));
        Self { renditions: video.chain(audio).collect() }
    }

    pub fn named(&self, name: &str) -> Option<&Rendition> {
        self.renditions.iter().find(|rendition| rendition.name == name)
    }

    pub fn video(&self) -> impl Iterator<Item = &Rendition> {
        self.renditions.iter().filter(|rendition| !rendition.is_audio())
    }

    pub fn audio(&self) -> impl Iterator<Item = &Rendition> {
        self.renditions.iter().filter(|rendition| rendition.is_audio())
    }

    /// What jobs make for the renditions that are encoded.
    pub fn outputs(&self) -> impl Iterator<Item = Output> {
        self.renditions.iter().filter_map(Rendition::output)
    }
}

fn video_renditions(video: &VideoTrack, grid: &Grid, ladder: &Ladder) -> Vec<Rendition> {
    let original = video.original.as_ref().ok().filter(|original| ladder.allows(original));
    let mut renditions = Vec::new();
    if let Some((original, stored)) = original.and_then(|original| Some((original, original.video()?))) {
        let content = Content::Video { size: stored.stored_size, rate: grid.rate, hdr: video.hdr };
        renditions.push(Rendition::of_original("original".into(), content, original));
    }
    let rungs = ladder.fit(video.size, grid.rate, Codec::H264);
    let lowest = rungs.len() - 1;
    for (position, (name, encoding)) in rungs.into_iter().enumerate() {
        let rungs_cap = encoding.rate_control.kbps();
        let (mut average, cap) = SourceRate::estimate(video.rate, &video.codec, video.size, encoding.size, rungs_cap);
        let mut rate_control = RateControl::Capped(cap);
        if let Some(original) = original
            && encoding.size != video.size.scaled(1.0)
        {
            let share_of_original = |share: f64| (share * original.bit_rate.average as f64) as u64;
            // The lowest quality is always offered, so it is held below the original even if that starves it.
            if average + BOX_BITS_PER_SECOND <= share_of_original(LIGHTER_SHARE) || position == lowest {
                rate_control = RateControl::BelowOriginal(cap.min(Kbps::within(original.bit_rate.peak)));
                average = average.min(Kbps::within(share_of_original(HELD_SHARE)).bits_per_second());
            }
        }
        let encoding = Encoding { rate_control, ..encoding };
        renditions.push(Rendition {
            name,
            content: Content::Video { size: encoding.size, rate: encoding.rate, hdr: None },
            codecs: encoding.codecs_attribute().expect("the ladder is H.264"),
            bit_rate: BitRate {
                average: average + BOX_BITS_PER_SECOND,
                peak: rate_control.kbps().bits_per_second() + BOX_BITS_PER_SECOND,
            },
            cuts: grid.clone(),
            way: Way::Fast(Output::Quality(encoding)),
        });
    }
    renditions
}

/// The name of a track's stereo AAC. Those of its other renditions start with it.
pub fn audio_rendition_name(track: u8) -> String {
    if track == 0 { "audio".into() } else { format!("audio-{}", track + 1) }
}

/// A track has stereo AAC, then 5.1 AAC if it has more channels than two, and then any original.
fn audio_renditions(number: u8, track: &AudioTrack, ladder: &Ladder) -> Vec<Rendition> {
    let name = audio_rendition_name(number);
    let content = |channels| Content::Audio { track: number, label: track.label.clone(), channels };
    let encoded = |name: String, channels| {
        let encoding = AudioEncoding { track: number, channels };
        let nominal = encoding.bit_rate().bits_per_second();
        Rendition {
            name,
            content: content(channels),
            codecs: AAC_LC.into(),
            bit_rate: BitRate { average: nominal + BOX_BITS_PER_SECOND, peak: nominal * 3 / 2 + BOX_BITS_PER_SECOND },
            cuts: track.grid.clone(),
            way: Way::Fast(Output::Audio(encoding)),
        }
    };
    let mut renditions = vec![encoded(name.clone(), track.channels.min(2))];
    if track.channels > 2 {
        renditions.push(encoded(format!("{name}-surround"), SURROUND_CHANNELS));
    }
    if let Some(original) = track.original.as_ref().ok().filter(|original| ladder.allows(original)) {
        renditions.push(Rendition::of_original(format!("{name}-original"), content(track.channels), original));
    }
    renditions
}

impl Kbps {
    /// The rate that packets may take, if they and their boxes must stay within `bits_per_second`.
    pub fn within(bits_per_second: u64) -> Self {
        let kbps = u32::try_from(bits_per_second.saturating_sub(BOX_BITS_PER_SECOND) / 1000).unwrap_or(u32::MAX);
        Self(kbps.max(*crate::limits::OUTPUT_KBPS.start()))
    }
}
