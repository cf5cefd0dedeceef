//! Which streams of an MPEG-TS only carry on another, under a new number.

use crate::error::{Error, Result};
use crate::ffmpeg::{Medium, StreamInfo, StreamName};
use crate::renumbering::Renumbering;
use crate::source_file::SourceFile;

/// Streams that play together take turns far more often than once in so many packets. And damage can make a few
/// packets look like a stream, but not so many.
const PACKETS_PER_TURN: usize = 20;
/// Enough packets to tell their length by.
const LOOK_BYTES: u64 = 1024;

/// Where each stream's packets lie, in order.
#[derive(Default)]
pub struct Positions(Vec<(StreamName, Vec<u64>)>);

impl Positions {
    pub fn note(&mut self, name: StreamName, position: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, positions)) => positions.push(position),
            None => self.0.push((name, vec![position])),
        }
    }

    /// `streams` are in the order that the file announces them.
    pub fn renumberings(&self, streams: &[StreamInfo], file: &SourceFile) -> Result<Vec<Renumbering>> {
        let (mut tracks, mut renumberings) = (Vec::<(&StreamInfo, Vec<u64>)>::new(), Vec::new());
        for stream in streams.iter().filter(|stream| stream.name.medium != Medium::Text) {
            let Some((_, own)) = self.0.iter().find(|(name, _)| *name == stream.name) else { continue };
            let carries_on = |(first, taken): &(&StreamInfo, Vec<u64>)| {
                first.name.medium == stream.name.medium && turns(own, taken) * PACKETS_PER_TURN <= own.len()
            };
            if let Some((first, taken)) = tracks.iter_mut().find(|track| carries_on(track) && is_alike(track.0, stream))
            {
                let bytes = file.read(own[0]..own[0] + LOOK_BYTES)?;
                renumberings.extend(Renumbering::new(stream.name.id as u16, first.name.id as u16, own[0], &bytes));
                taken.extend(own);
                taken.sort_unstable();
            } else if let Some((first, _)) =
                tracks.iter().find(|track| stream.name.medium == Medium::Video && carries_on(track))
            {
                return Err(Error::unplayable(format_args!(
                    "its picture changes from {} to {} on the way: keep the parts as files of their own",
                    first.format.codec, stream.format.codec
                )));
            } else {
                tracks.push((stream, own.clone()));
            }
        }
        Ok(renumberings)
    }
}

/// How many stretches of `own` packets there are between the `others`.
fn turns(own: &[u64], others: &[u64]) -> usize {
    let others_before = |position: &u64| others.partition_point(|other| other < position);
    own.chunk_by(|a, b| others_before(a) == others_before(b)).count()
}

/// A table of streams does not tell MPEG's first two versions apart, nor its layers of sound.
fn is_alike(a: &StreamInfo, b: &StreamInfo) -> bool {
    let codecs = [a, b].map(|stream| stream.format.codec.as_str());
    let are_among = |kin: &[&str]| codecs.iter().all(|codec| kin.contains(codec));
    codecs[0] == codecs[1] || are_among(&["mp2", "mp3"]) || are_among(&["mpeg1video", "mpeg2video"])
}
