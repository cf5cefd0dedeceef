//! Chooses the reader for a track's container.

use braidcast_media::packet_table::TablePages;
use braidcast_media::{Entry, Layout, StoredTrack, Ticks};
use braidcast_storage::Result;

use super::matroska::MatroskaPackets;
use super::mp4::TablePackets;
use super::mpeg_ts::TsPackets;
use super::packet::{Packet, Reach, ReadSource};
use super::window::Window;

/// One track's packets in the order of the file, from an entry on.
pub struct Packets<'a>(Reader<'a>);

enum Reader<'a> {
    Mp4 { source: &'a dyn ReadSource, table: &'a TablePages, packets: TablePackets, until: Ticks },
    Matroska(MatroskaPackets<'a>),
    MpegTs(TsPackets<'a>),
}

impl<'a> Packets<'a> {
    pub fn open(source: &'a dyn ReadSource, track: &'a StoredTrack, entry: Entry, reach: Reach) -> Result<Self> {
        let window = || Window::new(source, entry.place, reach);
        Ok(Self(match &track.layout {
            Layout::Mp4(table) => {
                let packets = TablePackets::open(source, table, entry.place as usize)?;
                Reader::Mp4 { source, table, packets, until: reach.until }
            }
            Layout::Matroska { track, offset } => Reader::Matroska(MatroskaPackets::new(window(), *track, *offset)),
            Layout::MpegTs { pid } => Reader::MpegTs(TsPackets::new(window(), *pid, track.codec, entry.pts)),
        }))
    }

    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        match &mut self.0 {
            Reader::Mp4 { source, table, packets, until } => {
                let next = packets.next(*source, table, *until)?;
                Ok(next.map(|(row, data)| Packet { pts: Some(row.pts), key: row.key, hidden: row.hidden, data }))
            }
            Reader::Matroska(packets) => packets.next(),
            Reader::MpegTs(packets) => packets.next(),
        }
    }
}
