//! When each track starts and ends and where it can be entered: from the container's index where it has a good one,
//! and otherwise by reading every packet, without decoding.

use std::sync::Arc;

use braidcast_media::limits::MAX_TRACKS;
use braidcast_media::text;

use super::joins::Positions;
use super::jumps::JumpFinder;
use super::largest::Largest;
use super::mp4;
use super::opening::{FirstSound, PictureOpening, SoundOpening};
use super::track::Surveyed;
use super::whole::check_whole;
use crate::error::{Error, Result};
use crate::ffmpeg::{Container, Demuxer, Medium, Picture, StreamInfo};
use crate::limits::MAX_OPENING_BYTES;
use crate::packets::shifted;
use crate::renumbering::Renumbering;
use crate::source_file::SourceFile;

/// The timestamps that a Matroska file's frame rate is judged by.
const OPENING_PICTURES: usize = 120;

pub struct Survey {
    /// With the picture that its look is taken from.
    pub video: Option<(Surveyed, Picture)>,
    /// The default first.
    pub audio: Vec<(Surveyed, FirstSound)>,
    pub text: Vec<StreamInfo>,
    /// What the file must be read through for its tracks to be whole.
    pub renumberings: Vec<Renumbering>,
}

struct Reading<'a> {
    demuxer: &'a mut Demuxer,
    video: Option<(Surveyed, PictureOpening)>,
    audio: Vec<(Surveyed, SoundOpening)>,
    jumps: JumpFinder,
    /// For an MPEG-TS.
    positions: Option<Positions>,
    /// Not for a live stream, whose later pictures are yet to come.
    largest: Option<Largest>,
    bytes: usize,
}

pub fn survey(demuxer: &mut Demuxer, file: &Arc<SourceFile>) -> Result<Survey> {
    let container = demuxer.container();
    let video = ranked(demuxer, Medium::Video)
        .next()
        .map(|info| PictureOpening::new(&info.format).map(|opening| (Surveyed::new(info, container), opening)));
    // Sound that cannot be decoded is no reason to withhold the picture.
    let audio = ranked(demuxer, Medium::Audio).filter_map(|info| {
        SoundOpening::new(&info.format).ok().map(|opening| (Surveyed::new(info, container), opening))
    });
    let audio: Vec<_> = audio.take(MAX_TRACKS).collect();
    let (positions, jumps) = ((demuxer.name() == "mpegts").then(Positions::default), JumpFinder::new(audio.len()));
    let largest = file.source.feed.is_none().then(|| Largest::new(file.source.size));
    let mut reading = Reading { demuxer, video: video.transpose()?, audio, jumps, positions, largest, bytes: 0 };

    let pictures = if container == Container::Matroska { OPENING_PICTURES } else { 1 };
    while !reading.has_opening(pictures) && reading.bytes < MAX_OPENING_BYTES && reading.step() {}
    // An empty track, or one that starts too late to be examined, must not cost the others their index.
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
        file.expect(0..file.source.size);
        while reading.step() {}
    }
    file.expect(0..0);
    reading.finish(file)
}

/// First those that can be decoded and are marked as the default.
fn ranked(demuxer: &Demuxer, medium: Medium) -> impl Iterator<Item = StreamInfo> + use<> {
    let mut streams = demuxer.streams();
    streams.sort_by_key(|info| (!info.decodable, info.format.is_blank(), !info.default));
    streams.into_iter().filter(move |info| info.name.medium == medium)
}

impl Reading<'_> {
    fn tracks(&mut self) -> impl Iterator<Item = &mut Surveyed> {
        self.video.iter_mut().map(|(track, _)| track).chain(self.audio.iter_mut().map(|(track, _)| track))
    }

    fn has_opening(&self, pictures: usize) -> bool {
        self.video.as_ref().is_none_or(|(track, opening)| opening.first.is_some() && track.packets >= pictures)
            && self.audio.iter().all(|(_, opening)| opening.is_done())
    }

    /// Takes in one packet. False at the end.
    fn step(&mut self) -> bool {
        let Some((name, mut packet)) = self.demuxer.read() else { return false };
        self.bytes += packet.data().len();
        if let Some((positions, position)) = self.positions.as_mut().zip(packet.position()) {
            positions.note(name, position);
        }
        let time_base = self.tracks().find(|track| track.info.name == name).map(|track| track.info.format.time_base);
        if let Some(time_base) =
            time_base.filter(|_| matches!(self.demuxer.container(), Container::Mpeg | Container::Flv))
        {
            let sound = self.audio.iter().position(|(track, _)| track.info.name == name);
            let (stamp, number) = (packet.stamp(), sound.map_or(0, |at| at + 1));
            let offset =
                self.jumps.offset(number, time_base, packet.position(), stamp.dts.or(stamp.pts), stamp.duration);
            packet.set_stamp(shifted(stamp, offset));
        }
        let decode = self.bytes < MAX_OPENING_BYTES;
        if let Some((track, opening)) = self.video.as_mut().filter(|(track, _)| track.info.name == name) {
            track.see(&packet);
            decode.then(|| opening.feed(Some(&packet)));
            self.largest.iter_mut().for_each(|largest| largest.see(track, &packet));
        }
        if let Some((track, opening)) = self.audio.iter_mut().find(|(track, _)| track.info.name == name) {
            track.see(&packet);
            opening.feed(Some(&packet));
        }
        true
    }

    fn take_mp4_index(&mut self, file: &Arc<SourceFile>) -> bool {
        let firsts: Vec<_> = self
            .tracks()
            .map(|track| track.first.filter(|_| track.rows.is_some()).map(|first| (track.info.name, first)))
            .collect();
        let rows =
            firsts.into_iter().map(|first| first.and_then(|(name, first)| mp4::rows(self.demuxer, file, name, first)));
        let Some(rows) = rows.collect::<Option<Vec<_>>>() else { return false };
        self.tracks().zip(rows).for_each(|(track, rows)| track.replace_rows(rows));
        true
    }

    /// Makes the demuxer read the cues or, if there are none, walk the clusters. Either way it then has an index.
    fn skip_to_last_key_frame(&mut self) {
        let Some(name) = self.tracks().next().map(|track| track.info.name) else { return };
        self.demuxer.seek(name, i64::MAX / 2);
        let last_key = self.demuxer.index(name).last().map(|entry| entry.timestamp);
        self.tracks().for_each(|track| track.skip_to(last_key));
    }

    fn finish(mut self, file: &SourceFile) -> Result<Survey> {
        let video = self.video.take().map(|(mut track, mut opening)| {
            opening.feed(None);
            track.jumps = self.jumps.take(0);
            (track, opening.first)
        });
        let audio = (1..).zip(self.audio).filter_map(|(number, (mut track, mut opening))| {
            opening.feed(None);
            track.jumps = self.jumps.take(number);
            Some((track, opening.finish()?))
        });
        let audio: Vec<_> = audio.collect();
        let tracks = || video.iter().map(|(track, _)| track).chain(audio.iter().map(|(track, _)| track));
        check_whole(self.demuxer, file, tracks())?;

        let video = match video {
            Some((track, _)) if track.packets == 0 => None,
            Some((mut track, Some(first))) if !track.shown.is_empty() => {
                let larger = self.largest.and_then(|largest| largest.larger_than(&first, &track.info));
                track.info.pixel_aspect.take_if(|_| larger.is_some());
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
                mp4::steady_sound(rows, &track.info.format, samples, first.rate);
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
