//! Finds the streams of a joined MPEG-TS that only continue an earlier stream under a new number.

use crate::error::{Error, Result};
use crate::ffmpeg::{Medium, StreamInfo, StreamName};
use crate::index::Renumbering;
use crate::read::SourceFile;

/// A continuing stream has at least this many packets for each time that it alternates with the earlier one. Streams
/// that play together alternate far more often, and damage never fakes this many packets.
const PACKETS_PER_TURN: usize = 20;
/// This is enough to tell the length of the file's packets.
const SNIFFED_BYTES: u64 = 1024;

/// The positions of each stream's packets, in order.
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
        let mut tracks = Vec::<(&StreamInfo, Vec<u64>)>::new();
        let mut renumberings = Vec::new();
        for stream in streams.iter().filter(|stream| stream.name.medium != Medium::Text) {
            let Some((_, own)) = self.0.iter().find(|(name, _)| *name == stream.name) else { continue };
            let carries_on = |(first, taken): &(&StreamInfo, Vec<u64>)| {
                first.name.medium == stream.name.medium && turns(own, taken) * PACKETS_PER_TURN <= own.len()
            };
            if let Some((first, taken)) = tracks.iter_mut().find(|track| carries_on(track) && is_alike(track.0, stream))
            {
                let bytes = file.read(own[0]..own[0] + SNIFFED_BYTES)?;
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

/// Counts the stretches of `own` packets that lie between the `others`.
fn turns(own: &[u64], others: &[u64]) -> usize {
    let others_before = |position: &u64| others.partition_point(|other| other < position);
    own.chunk_by(|a, b| others_before(a) == others_before(b)).count()
}

/// A program table does not tell MPEG-1 video from MPEG-2, or one layer of MPEG audio from another.
fn is_alike(a: &StreamInfo, b: &StreamInfo) -> bool {
    let codecs = [a, b].map(|stream| stream.format.codec.as_str());
    let are_among = |kin: &[&str]| codecs.iter().all(|codec| kin.contains(codec));
    codecs[0] == codecs[1] || are_among(&["mp2", "mp3"]) || are_among(&["mpeg1video", "mpeg2video"])
}
