//! Finds where each track starts and ends, and its seek points.
//!
//! They come from the container's index if it has a good one. A large file without one is only skimmed at first. In any
//! other file every packet is read, but not decoded.

use std::sync::Arc;

use braidcast_jobs::Source;
use braidcast_media::limits::{MAX_SCANNED_AT_ONCE_BYTES, MAX_TRACKS};
use braidcast_media::packet_table::TablePages;
use braidcast_media::{Ticks, text};

use super::first_frames::AudioStart;
use super::mp4;
use super::reading::Reading;
use super::skim::{has_cues, skim};
use super::track::TrackSurvey;
use super::whole::check_whole;
use crate::error::{Error, Result};
use crate::ffmpeg::{self, Container, Demuxer, Frame, Medium, StreamInfo};
use crate::index::{ContainerIndex, Renumbering, Skim};
use crate::read::{Cursor, SourceFile};

/// The frame rate is judged from this many frames, unless the survey sees the timestamps of them all.
const FRAMES_FOR_RATE: usize = 120;

pub struct Survey {
    pub container: ContainerIndex,
    pub skim: Option<Skim>,
    /// The video track, and the decoded frame from which its appearance is taken.
    pub video: Option<(TrackSurvey, Frame)>,
    /// The default track comes first.
    pub audio: Vec<(TrackSurvey, AudioStart)>,
    /// Subtitles in an MP4 come with their table of packets.
    pub text: Vec<(StreamInfo, Option<TablePages>)>,
    /// The blob that holds every track's table of packets.
    pub table: Vec<u8>,
}

pub fn survey_file(file: &Arc<SourceFile>) -> Result<Survey> {
    let first = survey(file, &[])?;
    // A track whose stream changes its number seems to end there. A second survey follows it to the new number.
    match &first.container.renumberings[..] {
        [] => Ok(first),
        renumberings => survey(file, renumberings),
    }
}

fn survey(file: &Arc<SourceFile>, renumberings: &[Renumbering]) -> Result<Survey> {
    let is_large = file.source.size() > MAX_SCANNED_AT_ONCE_BYTES;
    let fragments_start = if is_large { mp4::fragments_start(file) } else { None };
    let opened = Demuxer::open(Cursor::new(file).renumbered(renumberings), None, fragments_start.is_some());
    let mut demuxer = opened.map_err(|error| why_unreadable(file, error))?;
    let kind = demuxer.container();
    let has_full_header = matches!(kind, Container::Mp4 | Container::Matroska);
    if !has_full_header {
        demuxer.find_streams()?;
    }
    let mut container =
        ContainerIndex { demuxer: demuxer.name(), kind, renumberings: renumberings.into(), fragments_start };

    let mut reading = Reading::new(&demuxer, file)?;
    let is_listed_mp4 = kind == Container::Mp4 && fragments_start.is_none();
    reading.sample(&mut demuxer, if is_listed_mp4 { 1 } else { FRAMES_FOR_RATE });
    // A track that is empty, or starts too late to be sampled, is dropped so that the others can use the container's
    // index.
    if has_full_header && reading.audio.iter().any(|(track, _)| track.packets > 0) {
        reading.audio.retain(|(track, _)| track.packets > 0);
    }
    if is_listed_mp4 && reading.take_mp4_index(&demuxer, file) {
        return finish(reading, &demuxer, file, container, None);
    }

    let may_skim = is_large && matches!(&file.source, Source::File(source) if !source.is_scanned_whole);
    let has_no_index = match kind {
        Container::Mp4 => fragments_start.is_some(),
        Container::Matroska => !has_cues(file)?,
        Container::Mpeg | Container::Flv => true,
        Container::Other => false,
    };
    if may_skim
        && !reading.has_ended
        && has_no_index
        && let Some(skim) = skim(&mut reading, &demuxer, file, &mut container)?
    {
        return finish(reading, &demuxer, file, container, Some(skim));
    }
    container.fragments_start = None;
    if !reading.has_ended && trusts_index(&reading, &demuxer, file) {
        reading.skip_to_last_key_frame(&mut demuxer);
    }
    reading.read_to_the_end(&mut demuxer, file);
    finish(reading, &demuxer, file, container, None)
}

/// Whether the key frames are taken from the demuxer's index, so that only the last GOP has to be read.
fn trusts_index(reading: &Reading, demuxer: &Demuxer, file: &SourceFile) -> bool {
    let size = file.source.size();
    let video = reading.video.as_ref().map(|(track, _)| track);
    match demuxer.name().as_str() {
        // Cues do not list HEVC's leading frames, which an exact cut of the original needs. So a small HEVC file is
        // scanned.
        "matroska" => size > MAX_SCANNED_AT_ONCE_BYTES || video.is_none_or(|video| video.info.format.codec != "hevc"),
        // An AVI's index may cover only its first gigabyte, and it says nothing of changes to the palette.
        "avi" if size > MAX_SCANNED_AT_ONCE_BYTES => video.is_some_and(|video| {
            let reaches_the_end =
                demuxer.index(video.info.name).last().is_some_and(|last| last.position > size / 10 * 9);
            reaches_the_end && video.seek_points.iter().all(|point| point.palette.is_none())
        }),
        _ => false,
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
        "it is not a video or audio file of a known format, or its header is damaged or truncated"
    })
}

fn finish(
    reading: Reading,
    demuxer: &Demuxer,
    file: &Arc<SourceFile>,
    mut container: ContainerIndex,
    skim: Option<Skim>,
) -> Result<Survey> {
    let Reading { video, audio, mut jumps, positions, largest, .. } = reading;
    let mut jumps_of = |number| jumps.as_mut().map(|jumps| jumps.take(number)).unwrap_or_default();
    let video = video.map(|(mut track, mut sampler)| {
        sampler.feed(None);
        track.jumps = jumps_of(0);
        (track, sampler.first)
    });
    let audio = (1..).zip(audio).filter_map(|(number, (mut track, mut sampler))| {
        sampler.feed(None);
        track.jumps = jumps_of(number);
        Some((track, sampler.finish()?))
    });
    let audio: Vec<_> = audio.collect();
    check_whole(demuxer, file, video.iter().map(|(track, _)| track).chain(audio.iter().map(|(track, _)| track)))?;

    let mut table = Vec::new();
    let video = match video {
        Some((track, _)) if track.packets == 0 => None,
        Some((mut track, Some(first))) if !track.shown.is_empty() => {
            let larger = largest.and_then(|largest| largest.larger_than(&first, &track.info));
            if larger.is_some() {
                track.info.pixel_aspect = None;
                track.changes_format = true;
            }
            Some((track.finish(demuxer, None, &mut table), larger.unwrap_or(first)))
        }
        Some((track, _)) => {
            return Err(Error::unplayable(format_args!(
                "none of its first {} frames can be decoded: it is damaged or encrypted",
                track.info.format.codec
            )));
        }
        None => None,
    };
    let audio = audio.into_iter().map(|(mut track, start)| {
        if track.can_have_table
            && let Some(samples) = start.cadence.fixed_frame(&track.info.format.codec)
        {
            // A fragmented file often keeps its tracks in sync by stretching the first packet, so that one is left alone.
            let first = usize::from(mp4::fragments_start(file).is_some()).min(track.rows.len());
            mp4::steady_audio(&mut track.rows[first..], &track.info.format, samples, start.rate);
        }
        (track.finish(demuxer, video.as_ref().map(|(track, _)| track), &mut table), start)
    });
    let audio = audio.collect();

    if container.renumberings.is_empty() {
        container.renumberings = positions.unwrap_or_default().renumberings(&demuxer.streams(), file)?;
    }
    // A skimmed MP4's subtitles are not listed yet.
    let is_unlisted = skim.is_some() && container.kind == Container::Mp4;
    let text = if is_unlisted { Vec::new() } else { subtitles(demuxer, &mut table) };
    Ok(Survey { container, skim, video, audio, text, table })
}

fn subtitles(demuxer: &Demuxer, table: &mut Vec<u8>) -> Vec<(StreamInfo, Option<TablePages>)> {
    let is_text = |info: &StreamInfo| info.name.medium == Medium::Text && text::CODECS.contains(&&*info.format.codec);
    let with_table = |info: StreamInfo| {
        let rows = || demuxer.index(info.name).map(|entry| entry.row(Ticks::ZERO)).collect::<Vec<_>>();
        let pages = (demuxer.container() == Container::Mp4).then(|| TablePages::write(&rows(), table));
        (info, pages)
    };
    demuxer.streams().into_iter().filter(is_text).take(MAX_TRACKS).map(with_table).collect()
}
