//! Passes a demuxer's packets on to each part of the survey.

use std::sync::Arc;

use braidcast_media::Ticks;
use braidcast_media::limits::MAX_TRACKS;

use super::first_frames::{AudioSampler, FirstFrame};
use super::joins::Positions;
use super::jumps::JumpFinder;
use super::largest::Largest;
use super::mp4;
use super::track::TrackSurvey;
use crate::error::Result;
use crate::ffmpeg::{Container, Demuxer, Medium, StreamInfo};
use crate::limits::MAX_SAMPLED_BYTES;
use crate::read::SourceFile;

pub struct Reading {
    pub video: Option<(TrackSurvey, FirstFrame)>,
    pub audio: Vec<(TrackSurvey, AudioSampler)>,
    /// Only MPEG's and FLV's clocks can jump.
    pub jumps: Option<JumpFinder>,
    /// The packets' positions show where MPEG-TS parts were joined. Other containers do not need them.
    pub positions: Option<Positions>,
    /// This is `None` for a live stream, because its later frames have not come yet.
    pub largest: Option<Largest>,
    /// Whether the demuxer has reached the end of the file.
    pub has_ended: bool,
    bytes: usize,
}

/// Lists the streams of one medium. Those that can be decoded come first, and among them the default.
fn ranked(demuxer: &Demuxer, medium: Medium) -> impl Iterator<Item = StreamInfo> + use<> {
    let mut streams = demuxer.streams();
    streams.sort_by_key(|info| (!info.decodable, info.format.is_blank(), !info.default));
    streams.into_iter().filter(move |info| info.name.medium == medium)
}

impl Reading {
    pub fn new(demuxer: &Demuxer, file: &SourceFile) -> Result<Self> {
        let container = demuxer.container();
        let video = ranked(demuxer, Medium::Video)
            .next()
            .map(|info| FirstFrame::new(&info.format).map(|sampler| (TrackSurvey::new(info, container), sampler)));
        // The video is still played if its audio cannot be decoded.
        let audio = ranked(demuxer, Medium::Audio).filter_map(|info| {
            AudioSampler::new(&info.format).ok().map(|sampler| (TrackSurvey::new(info, container), sampler))
        });
        let audio: Vec<_> = audio.take(MAX_TRACKS).collect();
        Ok(Self {
            video: video.transpose()?,
            jumps: matches!(container, Container::Mpeg | Container::Flv).then(|| JumpFinder::new(audio.len())),
            audio,
            positions: (demuxer.name() == "mpegts").then(Positions::default),
            largest: file.source.role().is_none().then(|| Largest::new(file.source.size())),
            has_ended: false,
            bytes: 0,
        })
    }

    pub fn tracks(&mut self) -> impl Iterator<Item = &mut TrackSurvey> {
        self.video.iter_mut().map(|(track, _)| track).chain(self.audio.iter_mut().map(|(track, _)| track))
    }

    /// Reads until every track has been decoded a little, and `frames` video frames have been seen.
    pub fn sample(&mut self, demuxer: &mut Demuxer, frames: usize) {
        let is_enough = |this: &Self| {
            this.video.as_ref().is_none_or(|(track, sampler)| sampler.first.is_some() && track.packets >= frames)
                && this.audio.iter().all(|(_, sampler)| sampler.is_done())
        };
        while !is_enough(self) && self.bytes < MAX_SAMPLED_BYTES && self.step(demuxer) {}
    }

    pub fn read_to_the_end(&mut self, demuxer: &mut Demuxer, file: &SourceFile) {
        file.expect(0..file.source.size());
        while self.step(demuxer) {}
        file.expect(0..0);
    }

    /// Reads one packet. Returns false at the end of the file.
    fn step(&mut self, demuxer: &mut Demuxer) -> bool {
        let Some((name, mut packet)) = demuxer.read() else {
            self.has_ended = true;
            return false;
        };
        self.bytes += packet.data().len();
        if let Some((positions, position)) = self.positions.as_mut().zip(packet.position()) {
            positions.note(name, position);
        }
        let time_base = self.tracks().find(|track| track.info.name == name).map(|track| track.info.format.time_base);
        if let Some((jumps, time_base)) = self.jumps.as_mut().zip(time_base) {
            let number = self.audio.iter().position(|(track, _)| track.info.name == name).map_or(0, |at| at + 1);
            let stamp = packet.stamp();
            let offset = jumps.offset(number, time_base, packet.position(), stamp.dts.or(stamp.pts), stamp.duration);
            packet.set_stamp(stamp.shifted(offset));
            if offset != Ticks::ZERO {
                self.tracks().filter(|track| track.info.name == name).for_each(|track| track.is_retimed = true);
            }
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

    /// Lists every packet from the MP4's index. Returns false if that cannot be trusted.
    pub fn take_mp4_index(&mut self, demuxer: &Demuxer, file: &Arc<SourceFile>) -> bool {
        let rows_of = |track: &mut TrackSurvey| {
            if track.can_have_table { mp4::rows(demuxer, file, track.info.name, track.first?) } else { None }
        };
        let Some(all_rows) = self.tracks().map(rows_of).collect::<Option<Vec<_>>>() else { return false };
        for (track, rows) in self.tracks().zip(all_rows) {
            track.replace_rows(rows);
        }
        true
    }

    /// Seeking makes a Matroska demuxer read the cues or, if there are none, walk through the clusters.
    pub fn skip_to_last_key_frame(&mut self, demuxer: &mut Demuxer) {
        let Some(first) = self.tracks().next() else { return };
        demuxer.seek(first.info.name, Ticks::MAX / 2);
        let last_key = demuxer.index(first.info.name).filter(|entry| entry.key).last();
        let seconds = last_key.map(|entry| first.seconds(entry.timestamp));
        self.skip_to(seconds);
    }

    /// Notes that the packets to come are those from about `seconds` to the end.
    pub fn skip_to(&mut self, seconds: Option<f64>) {
        self.jumps = None;
        self.positions = None;
        for track in self.tracks() {
            track.skip_to(seconds);
        }
    }
}
