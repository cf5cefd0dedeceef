//! How a job finds the packets of one video or audio track.

use std::sync::Arc;

use braidcast_media::Ticks;
use braidcast_media::packet_table::TablePages;
use serde::{Deserialize, Serialize};

use crate::ffmpeg::{StreamFormat, StreamName};

#[derive(Debug, Serialize, Deserialize)]
pub struct TrackIndex {
    pub name: StreamName,
    pub format: StreamFormat,
    /// These are in order of time, and the first is the start of the file.
    pub seek_points: Vec<SeekPoint>,
    pub jumps: Vec<Jump>,
    /// With a table of every packet, a job needs no demuxer.
    pub table: Option<TablePages>,
}

/// A place where decoding can begin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SeekPoint {
    /// Every frame from this time on can be decoded.
    pub pts: Ticks,
    pub method: SeekMethod,
    /// The codec's headers, if they have changed since the start of the file.
    pub extradata: Option<Vec<u8>>,
    /// The palette, if it has changed since the last seek point. A demuxer hands each palette over only once.
    pub palette: Option<Arc<[u8]>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum SeekMethod {
    /// Open the file again.
    Start,
    /// Begin at this row of the packet table.
    PacketRow(u32),
    /// Go to this byte. The demuxer finds its way from there.
    Byte(u64),
    /// Let the demuxer seek. Given the `position`, it does not have to search.
    Seek { stream: StreamName, timestamp: Ticks, position: Option<u64> },
}

impl SeekMethod {
    pub fn position(self) -> Option<u64> {
        match self {
            Self::Byte(position) => Some(position),
            Self::Seek { position, .. } => position,
            Self::Start | Self::PacketRow(_) => None,
        }
    }
}

/// The file's clock jumps at `position`. Adding `offset` to the timestamps from there on makes them continuous.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Jump {
    pub position: u64,
    pub offset: Ticks,
}

impl TrackIndex {
    /// The number of the last seek point at or before `time`, or else of the first.
    pub fn seek_point_before(&self, time: Ticks) -> usize {
        self.seek_points.partition_point(|point| point.pts <= time).saturating_sub(1)
    }

    pub fn palette_at(&self, seek_point: usize) -> Option<Arc<[u8]>> {
        self.seek_points[..=seek_point].iter().rev().find_map(|point| point.palette.clone())
    }

    pub fn format_at(&self, seek_point: usize) -> StreamFormat {
        let mut format = self.format.clone();
        // Only the start of the file is padded, and an edit list can make that padding seconds long.
        format.initial_padding = 0;
        if let Some(extradata) = &self.seek_points[seek_point].extradata {
            format.extradata.clone_from(extradata);
        }
        format
    }
}
