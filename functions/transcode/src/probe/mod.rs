//! The first job on a source: what it holds, where it is cut, and how later jobs get in.

mod copy;
mod joins;
mod jumps;
mod largest;
mod mp4;
mod opening;
mod piece;
mod rate;
mod survey;
mod track;
mod whole;

use std::sync::Arc;

use braidcast_jobs::{Feed, Role};
use braidcast_media::limits::{MAX_SOURCE_PIXELS, MAX_SOURCE_SECONDS};
use braidcast_media::{
    AAC_FRAME, AudioTrack, Bits, Description, FrameRate, Grid, Quality, Rendition, TextTrack, VideoTrack, live,
    plan_cuts,
};

use self::opening::FirstSound;
pub use self::piece::{examine, index_piece};
use self::survey::Survey;
use self::track::Surveyed;
use crate::error::{Error, Result};
use crate::ffmpeg::{self, Container, Demuxer, Picture, StreamInfo};
use crate::index::{AudioIndex, Index, Look, SlotClock, TextIndex, VideoIndex};
use crate::orientation::Orientation;
use crate::package::BOX_BITS_PER_SECOND;
use crate::renumbering::Renumbering;
use crate::source_file::SourceFile;
use crate::table::{Row, TablePages};
use crate::{audio_job, copy_job, h264, recipe, video_job};

/// Sound that starts less than this before the picture is trimmed, rather than the picture held for it.
const TRIMMED_LEAD_SECONDS: f64 = 0.1;
/// Sound that ends less than this after the picture needs no picture to go with it.
const BARE_TAIL_SECONDS: f64 = 0.5;

/// The index, and the blob of its packet tables. Every failure names what is wrong with the file.
pub fn probe(file: &Arc<SourceFile>) -> Result<(Index, Vec<u8>)> {
    let (demuxer, Survey { video, mut audio, text, renumberings }) = survey_file(file)?;
    let live_rate = match file.source.feed.as_deref() {
        Some(Feed { role: Role::Opening { rate, .. }, .. }) => Some(*rate),
        _ => None,
    };
    if live_rate.is_some() {
        audio.truncate(1);
    }

    let sound = audio.first().map(|(track, first)| first.start_seconds..track.seconds(track.end()));
    let (origin, grid, clock) = match (&video, audio.first()) {
        (Some((track, _)), _) => {
            let (origin, clock, slots) = place_pictures(track, sound, live_rate)?;
            let keys = track.entries.iter().filter_map(|entry| u32::try_from(clock.slot(entry.pts)).ok());
            (origin, plan_cuts(clock.rate, slots, &keys.collect::<Vec<_>>()), Some(clock))
        }
        (None, Some((track, first))) => {
            let rate = FrameRate::new(first.output_rate(), AAC_FRAME);
            let slots = slot_count(track.seconds(track.end()) - first.start_seconds, rate)?;
            (first.start_seconds, plan_cuts(rate, slots, &[]), None)
        }
        (None, None) => return Err(Error::unplayable("it holds no picture or sound that can be decoded")),
    };

    let mut table = Vec::new();
    let video =
        video.zip(clock).map(|((track, first), clock)| describe_video(file, track, &first, clock, &grid, &mut table));
    let (video, video_index) = video.transpose()?.unzip();
    let audio = audio.into_iter().enumerate().map(|(number, (track, first))| {
        let sample_rate = if live_rate.is_some() { live::SAMPLE_RATE } else { first.output_rate() };
        describe_audio(number, track, first, sample_rate, origin, &grid, &mut table)
    });
    let (audio, audio_index) = audio.collect::<Result<_>>()?;
    let text = text.into_iter().filter(|_| live_rate.is_none());
    let (text, text_index) = text.map(|info| describe_text(&demuxer, info, &mut table)).unzip();
    let index = Index {
        description: Description { grid, video, audio, text },
        demuxer: demuxer.name(),
        container: demuxer.container(),
        renumberings,
        origin_seconds: origin,
        first_segment: 0,
        video: video_index,
        audio: audio_index,
        text: text_index,
    };
    Ok((index, table))
}

fn survey_file(file: &Arc<SourceFile>) -> Result<(Demuxer, Survey)> {
    let read = |renumberings: &[Renumbering]| {
        let mut demuxer =
            Demuxer::open(file.cursor().renumbered(renumberings), None).map_err(|error| why_unreadable(file, error))?;
        if !matches!(demuxer.container(), Container::Mp4 | Container::Matroska) {
            demuxer.find_streams()?;
        }
        survey::survey(&mut demuxer, file).map(|survey| (demuxer, survey))
    };
    match read(&[])? {
        (_, Survey { renumberings, .. }) if !renumberings.is_empty() => {
            read(&renumberings).map(|(demuxer, survey)| (demuxer, Survey { renumberings, ..survey }))
        }
        surveyed => Ok(surveyed),
    }
}

fn why_unreadable(file: &SourceFile, error: ffmpeg::Error) -> Error {
    if let ffmpeg::Error::Internal(_) = error {
        return error.into();
    }
    let start = file.read(0..1024).unwrap_or_default();
    let text = String::from_utf8_lossy(&start);
    Error::unplayable(if start.is_empty() {
        "the file is empty"
    } else if ["#EXTM3U", "ffconcat", "<MPD", "[playlist]"].iter().any(|mark| text.contains(mark)) {
        "it is a playlist, not a video, and the files that it names are not followed"
    } else if start.get(4..8) == Some(b"ftyp") {
        "its MP4 index is missing or damaged: the file is truncated, or still being written"
    } else {
        "it is not a video or sound file of a known format, or its header is damaged or truncated"
    })
}

fn slot_count(seconds: f64, rate: FrameRate) -> Result<u32> {
    if seconds > f64::from(MAX_SOURCE_SECONDS) {
        return Err(Error::unplayable(format_args!(
            "it lasts {:.0} hours, and the limit is {}",
            seconds / 3600.0,
            MAX_SOURCE_SECONDS / 3600
        )));
    }
    Ok(((seconds * rate.fps()).round() as u32).max(1))
}

/// The presentation's start on the source's clock, the picture's place on the grid, and the number of slots.
fn place_pictures(
    track: &Surveyed,
    sound: Option<std::ops::Range<f64>>,
    rate: Option<FrameRate>,
) -> Result<(f64, SlotClock, u32)> {
    let (time_base, first_pts) = (track.info.format.time_base, track.first_pts());
    let rate = rate.unwrap_or_else(|| rate::choose(&track.shown, time_base, track.info.declared_fps, track.partial));
    let start = track.seconds(first_pts);
    let end = track.seconds(track.end()).max(track.seconds(track.last_shown()) + rate.seconds(1));
    let sound = sound.unwrap_or(start..end);
    let lead = start - sound.start;
    let first_slot = if lead > TRIMMED_LEAD_SECONDS { slot_count(lead, rate)? } else { 0 };
    let origin = start - rate.seconds(first_slot);
    let end = if sound.end - end > BARE_TAIL_SECONDS { sound.end } else { end };
    Ok((origin, SlotClock { time_base, rate, first_pts, first_slot }, slot_count(end - origin, rate)?))
}

fn describe_video(
    file: &SourceFile,
    mut track: Surveyed,
    first: &Picture,
    clock: SlotClock,
    grid: &Grid,
    table: &mut Vec<u8>,
) -> Result<(VideoTrack, VideoIndex)> {
    let look = Look {
        stored: first.size(),
        pixel_aspect: track
            .info
            .pixel_aspect
            .or(first.pixel_aspect())
            .filter(|aspect| (0.1..=10.0).contains(aspect))
            .unwrap_or(1.0),
        coded_pixel_aspect: first.pixel_aspect(),
        orientation: track.info.matrix.map(Orientation::from_matrix).unwrap_or_default(),
        colour: first.colour().or(track.info.colour),
    };
    if look.stored.pixels() > MAX_SOURCE_PIXELS {
        return Err(opening::too_large(look.stored));
    }

    let (mut qualities, mut copy_delay) = (Vec::new(), None);
    for (name, mut encoding) in file.source.ladder.fit(look.shown(), grid.rate) {
        let Bits::Capped(cap) = encoding.bits else { unreachable!("a ladder's qualities are capped") };
        let (init, peak) = match copy::fits(file, &track, first, &look, &clock, grid, &encoding)? {
            Some(copy) => {
                (encoding.bits, copy_delay) = (Bits::Copied, Some(copy.delay));
                (copy_job::init_segment(&track.info.format, grid.rate, copy.delay)?, copy.peak_bits_per_second)
            }
            None => (
                video_job::init_segment(&encoding, &look, grid.rate, recipe::h264_delay(&file.source))?,
                cap.bits_per_second(),
            ),
        };
        let codecs = h264::codecs(&init).expect("an H.264 init segment has an avcC box");
        qualities.push(Quality {
            encoding,
            rendition: Rendition { name, codecs, peak_bits_per_second: peak + BOX_BITS_PER_SECOND, init },
        });
    }

    // Of all the key frames, only the last before each segment is ever entered at.
    let entry_of = |segment| {
        track
            .entries
            .partition_point(|entry| clock.slot(entry.pts) <= grid.slots(segment).start.into())
            .saturating_sub(1)
    };
    let mut used: Vec<_> = grid.segments().map(|segment| (entry_of(segment), segment)).collect();
    used.dedup_by_key(|(entry, _)| *entry);
    let entries = [0].into_iter().chain(used.iter().map(|(entry, _)| *entry).filter(|entry| *entry > 0));
    track.entries = entries.map(|entry| track.entries[entry].clone()).collect();

    let (codec, fresh_starts) =
        (track.info.format.codec.clone(), used.into_iter().map(|(_, segment)| segment).collect());
    let described = VideoTrack { codec, size: look.shown(), hdr: look.colour.hdr().is_some(), fresh_starts, qualities };
    Ok((described, VideoIndex { track: track.into_index(table), slots: clock, look, copy_delay }))
}

fn describe_audio(
    number: usize,
    track: Surveyed,
    first: FirstSound,
    sample_rate: u32,
    origin: f64,
    grid: &Grid,
    table: &mut Vec<u8>,
) -> Result<(AudioTrack, AudioIndex)> {
    let channels = first.channels.min(2);
    let samples = |seconds: f64| (seconds * f64::from(sample_rate)).round();
    let rendition = Rendition {
        name: if number == 0 { "audio".into() } else { format!("audio-{}", number + 1) },
        codecs: "mp4a.40.2".into(),
        peak_bits_per_second: recipe::sound_rate(channels).bits_per_second() * 3 / 2 + BOX_BITS_PER_SECOND,
        init: audio_job::init_segment(sample_rate, channels)?,
    };
    let described = AudioTrack {
        label: track.info.label.clone(),
        codec: track.info.format.codec.clone(),
        source_channels: first.channels,
        source_sample_rate: first.rate,
        channels,
        sample_rate,
        grid: grid.for_sound(sample_rate, samples(track.seconds(track.end()) - origin) as u64),
        rendition,
    };
    let (end_pts, origin) = (track.end(), samples(origin) as i64);
    Ok((described, AudioIndex { track: track.into_index(table), origin, end_pts, cadence: first.cadence }))
}

fn describe_text(demuxer: &Demuxer, info: StreamInfo, table: &mut Vec<u8>) -> (TextTrack, TextIndex) {
    let rows = || demuxer.index(info.name).map(|entry| Row::of(entry, 0)).collect::<Vec<_>>();
    let table = (demuxer.container() == Container::Mp4).then(|| TablePages::write(&rows(), table));
    let (codec, time_base) = (info.format.codec, info.format.time_base);
    let index = TextIndex { name: info.name, codec: codec.clone(), time_base, end_pts: info.declared_end, table };
    (TextTrack { label: info.label, codec }, index)
}
