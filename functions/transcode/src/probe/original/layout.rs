//! Checks that the front's own readers can find a track's packets, and that they give the same bytes as FFmpeg.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use braidcast_media::{Entry, Layout, NOT_SCANNED_YET, PlayerCodec, StoredTrack, Ticks};
use braidcast_remux::{Packet, Packets, Reach, ReadSource, matroska_track_number, nal};
use bytes::Bytes;

use crate::ffmpeg::Container;
use crate::index::ContainerIndex;
use crate::limits::MAX_SAMPLED_BYTES;
use crate::probe::track::TrackSurvey;
use crate::read::SourceFile;

/// The reason why a track has no original. It is shown to operators.
pub type Reason = String;

pub fn require(condition: bool, reason: &str) -> Result<(), Reason> {
    if condition { Ok(()) } else { Err(reason.into()) }
}

const UNREADABLE: &str = "its packets are stored in an unusual way";

/// Runs the checks. A store error looks like an unreadable track here, so the probe checks the file for one afterwards.
pub struct Checker<'a> {
    file: &'a SourceFile,
    container: &'a ContainerIndex,
    table: &'a [u8],
    is_skimmed: bool,
    /// Every track is checked against the same bytes at the start of the file.
    reads: RefCell<HashMap<Range<u64>, Bytes>>,
}

impl ReadSource for Checker<'_> {
    fn read_file(&self, range: Range<u64>) -> braidcast_storage::Result<Bytes> {
        if let Some(bytes) = self.reads.borrow().get(&range) {
            return Ok(bytes.clone());
        }
        let bytes = self.file.read(range.clone())?;
        self.reads.borrow_mut().insert(range, bytes.clone());
        Ok(bytes)
    }

    fn read_table(&self, range: Range<u64>) -> braidcast_storage::Result<Bytes> {
        Ok(Bytes::copy_from_slice(&self.table[range.start as usize..range.end as usize]))
    }
}

impl<'a> Checker<'a> {
    pub fn new(file: &'a SourceFile, container: &'a ContainerIndex, table: &'a [u8], is_skimmed: bool) -> Self {
        Self { file, container, table, is_skimmed, reads: RefCell::default() }
    }

    pub fn stored_track(&self, track: &TrackSurvey, codec: PlayerCodec) -> Result<StoredTrack, Reason> {
        require(self.file.source.role().is_none(), "it is a live stream")?;
        let demuxer = self.container.demuxer.as_str();
        require(
            ["mov", "matroska", "mpegts"].contains(&demuxer),
            "the file is not MP4, MOV, Matroska, WebM or MPEG-TS",
        )?;
        require(!self.is_skimmed, NOT_SCANNED_YET)?;
        require(!track.changes_format, "its format changes on the way")?;
        require(
            track.jumps.is_empty() && self.container.renumberings.is_empty(),
            "the file's clock or streams restart",
        )?;
        require(!track.is_retimed, "its timestamps are damaged")?;
        require(track.partial || track.rows.len() == track.packets, "some of its packets have no timestamp")?;
        require(is_only_trimmed(track), "its edit list cuts out parts of it")?;
        let stored = |layout| StoredTrack { codec, layout, time_base: track.info.format.time_base };
        let (first, position) = track.sampled.first().ok_or("it has no key frame that a player could start at")?;
        let first_pts = first.stamp().pts.ok_or(UNREADABLE)?;
        match self.container.kind {
            Container::Mp4 => Ok(stored(Layout::Mp4(track.table.clone().ok_or(UNREADABLE)?))),
            Container::Matroska => {
                let block = position.and_then(|position| self.read_file(position..position + 8).ok());
                let number = block.and_then(|block| matroska_track_number(&block)).ok_or(UNREADABLE)?;
                let unshifted = stored(Layout::Matroska { track: number, offset: Ticks::ZERO });
                let own_pts = self.compare(track, &unshifted, Entry { place: 0, pts: Ticks::MIN })?;
                Ok(stored(Layout::Matroska { track: number, offset: first_pts - own_pts }))
            }
            _ => {
                let stored = stored(Layout::MpegTs { pid: track.info.name.id as u16 });
                let own_pts = self.compare(track, &stored, Entry { place: position.unwrap_or(0), pts: first_pts })?;
                require(own_pts == first_pts, UNREADABLE).map(|()| stored)
            }
        }
    }

    /// Compares the first packets with FFmpeg's, and returns the timestamp that our reader gives the first.
    fn compare(&self, track: &TrackSurvey, stored: &StoredTrack, entry: Entry) -> Result<Ticks, Reason> {
        let own = self.read(stored, entry, track.sampled.len(), |packet| packet.key);
        let is_same = |(own, (theirs, _)): (&Packet, &(crate::ffmpeg::Packet, _))| match stored.layout {
            Layout::MpegTs { .. } if stored.codec.is_video() => {
                own.data == nal::with_lengths(stored.codec, theirs.data())
            }
            // FFmpeg keeps the ADTS header of AAC.
            Layout::MpegTs { .. } => theirs.data().ends_with(&own.data),
            _ => theirs.data() == own.data,
        };
        require(own.len() == track.sampled.len() && own.iter().zip(&track.sampled).all(is_same), UNREADABLE)?;
        Ok(own[0].pts.ok_or(UNREADABLE)?)
    }

    /// The key frame that a video segment would begin with, if the entry really leads to one at its time.
    pub fn key_frame_at(&self, stored: &StoredTrack, entry: Entry) -> Result<Packet, Reason> {
        let mut found = self.read(stored, entry, 1, |packet| packet.key && packet.pts >= Some(entry.pts));
        Ok(found
            .pop()
            .filter(|packet| packet.pts == Some(entry.pts))
            .ok_or("its index does not lead to its key frames")?)
    }

    /// Reads `count` packets, starting at the first one that `is_first` accepts.
    fn read(
        &self,
        stored: &StoredTrack,
        entry: Entry,
        count: usize,
        is_first: impl Fn(&Packet) -> bool,
    ) -> Vec<Packet> {
        let reach =
            Reach { until: Ticks::MIN, expected_end: entry.place, limit: entry.place + 2 * MAX_SAMPLED_BYTES as u64 };
        let Ok(mut packets) = Packets::open(self, stored, entry, reach) else { return Vec::new() };
        std::iter::from_fn(|| packets.next_packet().ok()?).skip_while(|packet| !is_first(packet)).take(count).collect()
    }
}

/// An edit list may trim a track's start and end. One that also cuts out its middle leaves hidden frames there.
fn is_only_trimmed(track: &TrackSurvey) -> bool {
    let shown = track.rows.iter().filter(|row| !row.hidden).map(|row| row.pts);
    let (Some(first), Some(last)) = (shown.clone().min(), shown.max()) else { return false };
    track.rows.iter().all(|row| !row.hidden || row.pts <= first || row.pts >= last)
}
