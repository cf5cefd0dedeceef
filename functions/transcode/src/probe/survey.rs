//! Finds where each track starts and ends, and its seek points. They come from the container's index if it has a good
//! one. Otherwise every packet is read, but not decoded.

use std::sync::Arc;

use braidcast_media::limits::MAX_TRACKS;
use braidcast_media::{Ticks, text};

use super::first_frames::{AudioSampler, AudioStart, FirstFrame};
use super::joins::Positions;
use super::jumps::JumpFinder;
use super::largest::Largest;
use super::mp4;
use super::track::TrackSurvey;
use super::whole::check_whole;
use crate::error::{Error, Result};
use crate::ffmpeg::{self, Container, Demuxer, Frame, Medium, StreamInfo};
use crate::index::Renumbering;
use crate::limits::MAX_SAMPLED_BYTES;
use crate::read::SourceFile;

/// A Matroska file's frame rate is judged by this many frames.
const FRAMES_FOR_RATE: usize = 120;

pub struct Survey {
    /// The frame is the one that the track's appearance is taken from.
    pub video: Option<(TrackSurvey, Frame)>,
    /// The default track comes first.
    pub audio: Vec<(TrackSurvey, AudioStart)>,
    pub text: Vec<StreamInfo>,
    /// The file must be read with these applied, or its tracks end early.
    pub renumberings: Vec<Renumbering>,
}

struct Reading<'a> {
    demuxer: &'a mut Demuxer,
    video: Option<(TrackSurvey, FirstFrame)>,
    audio: Vec<(TrackSurvey, AudioSampler)>,
    jumps: JumpFinder,
    /// Only an MPEG-TS needs these.
    positions: Option<Positions>,
    /// A live stream has none, because its later frames have not come yet.
    largest: Option<Largest>,
    bytes: usize,
}

pub fn survey_file(file: &Arc<SourceFile>) -> Result<(Demuxer, Survey)> {
    let read = |renumberings: &[Renumbering]| {
        let mut demuxer =
            Demuxer::open(file.cursor().renumbered(renumberings), None).map_err(|error| why_unreadable(file, error))?;
        if !matches!(demuxer.container(), Container::Mp4 | Container::Matroska) {
            demuxer.find_streams()?;
        }
        survey(&mut demuxer, file).map(|survey| (demuxer, survey))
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

fn survey(demuxer: &mut Demuxer, file: &Arc<SourceFile>) -> Result<Survey> {
    let container = demuxer.container();
    let video = ranked(demuxer, Medium::Video)
        .next()
        .map(|info| FirstFrame::new(&info.format).map(|sampler| (TrackSurvey::new(info, container), sampler)));
    // The video is still played if its audio cannot be decoded.
    let audio = ranked(demuxer, Medium::Audio).filter_map(|info| {
        AudioSampler::new(&info.format).ok().map(|sampler| (TrackSurvey::new(info, container), sampler))
    });
    let audio: Vec<_> = audio.take(MAX_TRACKS).collect();
    let positions = (demuxer.name() == "mpegts").then(Positions::default);
    let jumps = JumpFinder::new(audio.len());
    let largest = file.source.role().is_none().then(|| Largest::new(file.source.size()));
    let mut reading = Reading { demuxer, video: video.transpose()?, audio, jumps, positions, largest, bytes: 0 };

    let frames = if container == Container::Matroska { FRAMES_FOR_RATE } else { 1 };
    while !reading.has_sampled_enough(frames) && reading.bytes < MAX_SAMPLED_BYTES && reading.step() {}
    // A track that is empty, or starts too late to be sampled, is dropped so that the others can use the container's
    // index.
    if matches!(container, Container::Mp4 | Container::Matroska)
        && reading.audio.iter().any(|(track, _)| track.packets > 0)
    {
        reading.audio.retain(|(track, _)| track.packets > 0);
    }
    let indexed = match container {
        Container::Mp4 => reading.take_mp4_index(file),
        Container::Matroska => {
            reading.skip_to_last_key_frame();
            false
        }
        _ => false,
    };
    if !indexed {
        file.expect(0..file.source.size());
        while reading.step() {}
    }
    file.expect(0..0);
    reading.finish(file)
}

/// Lists the streams of one medium. Those that can be decoded come first, and among them the default.
fn ranked(demuxer: &Demuxer, medium: Medium) -> impl Iterator<Item = StreamInfo> + use<> {
    let mut streams = demuxer.streams();
    streams.sort_by_key(|info| (!info.decodable, info.format.is_blank(), !info.default));
    streams.into_iter().filter(move |info| info.name.medium == medium)
}

impl Reading<'_> {
    fn tracks(&mut self) -> impl Iterator<Item = &mut TrackSurvey> {
        self.video.iter_mut().map(|(track, _)| track).chain(self.audio.iter_mut().map(|(track, _)| track))
    }

    fn has_sampled_enough(&self, frames: usize) -> bool {
        self.video.as_ref().is_none_or(|(track, sampler)| sampler.first.is_some() && track.packets >= frames)
            && self.audio.iter().all(|(_, sampler)| sampler.is_done())
    }

    /// Reads one packet. Returns false at the end of the file.
    fn step(&mut self) -> bool {
        let Some((name, mut packet)) = self.demuxer.read() else { return false };
        self.bytes += packet.data().len();
        if let Some((positions, position)) = self.positions.as_mut().zip(packet.position()) {
            positions.note(name, position);
        }
        let time_base = self.tracks().find(|track| track.info.name == name).map(|track| track.info.format.time_base);
        let may_jump = matches!(self.demuxer.container(), Container::Mpeg | Container::Flv);
        if may_jump && let Some(time_base) = time_base {
            let audio = self.audio.iter().position(|(track, _)| track.info.name == name);
            let stamp = packet.stamp();
            let number = audio.map_or(0, |at| at + 1);
            let offset =
                self.jumps.offset(number, time_base, packet.position(), stamp.dts.or(stamp.pts), stamp.duration);
            packet.set_stamp(stamp.shifted(offset));
        }
        if let Some((track, sampler)) = self.video.as_mut().filter(|(track, _)| track.info.name == name) {
            track.see(&packet);
            if self.bytes < MAX_SAMPLED_BYTES {
                sampler.feed(Some(&packet));
            }
            if let Some(largest) = &mut self.largest {
                largest.see(track, &packet);
            }
        }
        if let Some((track, sampler)) = self.audio.iter_mut().find(|(track, _)| track.info.name == name) {
            track.see(&packet);
            sampler.feed(Some(&packet));
        }
        true
    }

    fn take_mp4_index(&mut self, file: &Arc<SourceFile>) -> bool {
        let first_of =
            |track: &mut TrackSurvey| if track.rows.is_some() { Some((track.info.name, track.first?)) } else { None };
        let firsts: Vec<_> = self.tracks().map(first_of).collect();
        let rows =
            firsts.into_iter().map(|first| first.and_then(|(name, first)| mp4::rows(self.demuxer, file, name, first)));
        let Some(rows) = rows.collect::<Option<Vec<_>>>() else { return false };
        self.tracks().zip(rows).for_each(|(track, rows)| track.replace_rows(rows));
        true
    }

    /// Makes the demuxer read the cues or, if there are none, walk through the clusters. Either way it then has an
    /// index.
    fn skip_to_last_key_frame(&mut self) {
        let Some(name) = self.tracks().next().map(|track| track.info.name) else { return };
        self.demuxer.seek(name, Ticks::MAX / 2);
        let last_key = self.demuxer.index(name).last().map(|entry| entry.timestamp);
        self.tracks().for_each(|track| track.skip_to(last_key));
    }

    fn finish(mut self, file: &SourceFile) -> Result<Survey> {
        let video = self.video.take().map(|(mut track, mut sampler)| {
            sampler.feed(None);
            track.jumps = self.jumps.take(0);
            (track, sampler.first)
        });
        let audio = (1..).zip(self.audio).filter_map(|(number, (mut track, mut sampler))| {
            sampler.feed(None);
            track.jumps = self.jumps.take(number);
            Some((track, sampler.finish()?))
        });
        let audio: Vec<_> = audio.collect();
        let tracks = || video.iter().map(|(track, _)| track).chain(audio.iter().map(|(track, _)| track));
        check_whole(self.demuxer, file, tracks())?;

        let video = match video {
            Some((track, _)) if track.packets == 0 => None,
            Some((mut track, Some(first))) if !track.shown.is_empty() => {
                let larger = self.largest.and_then(|largest| largest.larger_than(&first, &track.info));
                if larger.is_some() {
                    track.info.pixel_aspect = None;
                }
                Some((track.finish(self.demuxer, None), larger.unwrap_or(first)))
            }
            Some((track, _)) => {
                return Err(Error::unplayable(format_args!(
                    "none of its first {} pictures can be decoded: it is damaged or encrypted",
                    track.info.format.codec
                )));
            }
            None => None,
        };
        let audio = audio.into_iter().map(|(mut track, first)| {
            if let Some((rows, samples)) = track.rows.as_mut().zip(first.cadence.fixed_frame(&track.info.format.codec))
            {
                mp4::steady_audio(rows, &track.info.format, samples, first.rate);
            }
            (track.finish(self.demuxer, video.as_ref().map(|(track, _)| track)), first)
        });
        let audio = audio.collect();
        let is_text =
            |info: &StreamInfo| info.name.medium == Medium::Text && text::CODECS.contains(&&*info.format.codec);
        let streams = self.demuxer.streams();
        let renumberings = self.positions.unwrap_or_default().renumberings(&streams, file)?;
        Ok(Survey { video, audio, text: streams.into_iter().filter(is_text).take(MAX_TRACKS).collect(), renumberings })
    }
}
