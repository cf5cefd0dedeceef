//! A compressed frame of video or audio, or a subtitle.

use braidcast_media::Ticks;
use braidcast_media::packet_table::PacketRow;
use ffmpeg_next::ffi::*;
use ffmpeg_next::packet::{Mut, Ref};

/// When a packet is decoded and shown, in its stream's ticks, and what kind it is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    pub pts: Option<Ticks>,
    pub dts: Option<Ticks>,
    pub duration: Ticks,
    pub key: bool,
    /// An edit list hides this frame. It is decoded because other frames refer to it, but it is never shown.
    pub hidden: bool,
}

impl Stamp {
    pub fn of_row(row: &PacketRow) -> Self {
        Self { pts: Some(row.pts), dts: Some(row.dts), duration: Ticks::ZERO, key: row.key, hidden: row.hidden }
    }

    pub fn shifted(self, by: Ticks) -> Self {
        Self { pts: self.pts.map(|pts| pts + by), dts: self.dts.map(|dts| dts + by), ..self }
    }
}

pub struct Packet(pub(super) ffmpeg_next::Packet);

impl Packet {
    pub fn new(data: &[u8], stamp: Stamp) -> Self {
        let mut packet = Self(ffmpeg_next::Packet::copy(data));
        packet.set_stamp(stamp);
        packet
    }

    pub fn data(&self) -> &[u8] {
        self.0.data().unwrap_or_default()
    }

    /// Where it starts in the file, if the container says.
    pub fn position(&self) -> Option<u64> {
        self.0.position().try_into().ok()
    }

    pub fn stamp(&self) -> Stamp {
        // SAFETY: the packet lives as long as `self`.
        let hidden = unsafe { (*self.0.as_ptr()).flags } & AV_PKT_FLAG_DISCARD != 0;
        Stamp {
            pts: self.0.pts().map(Ticks),
            dts: self.0.dts().map(Ticks),
            duration: Ticks(self.0.duration()),
            key: self.0.is_key(),
            hidden,
        }
    }

    pub fn set_stamp(&mut self, stamp: Stamp) {
        self.0.set_pts(stamp.pts.map(|pts| pts.0));
        self.0.set_dts(stamp.dts.map(|dts| dts.0));
        self.0.set_duration(stamp.duration.0);
        let flags = i32::from(stamp.key) * AV_PKT_FLAG_KEY + i32::from(stamp.hidden) * AV_PKT_FLAG_DISCARD;
        // SAFETY: `self` is the packet's only owner.
        unsafe { (*self.0.as_mut_ptr()).flags = flags };
    }

    /// The codec's headers, if they change at this packet.
    pub fn new_extradata(&self) -> Option<&[u8]> {
        self.side_data(AVPacketSideDataType::AV_PKT_DATA_NEW_EXTRADATA)
    }

    /// The palette for this frame and the following ones, if it changes here.
    pub fn palette(&self) -> Option<&[u8]> {
        self.side_data(AVPacketSideDataType::AV_PKT_DATA_PALETTE)
    }

    pub fn set_palette(&mut self, palette: &[u8]) {
        // SAFETY: `self` is the packet's only owner, and the room is checked before it is filled.
        unsafe {
            let kind = AVPacketSideDataType::AV_PKT_DATA_PALETTE;
            let room = av_packet_new_side_data(self.0.as_mut_ptr(), kind, palette.len());
            assert!(!room.is_null(), "out of memory");
            room.copy_from_nonoverlapping(palette.as_ptr(), palette.len());
        }
    }

    /// This does not use the bindings' iterator, which panics at a kind that it does not know.
    fn side_data(&self, kind: AVPacketSideDataType) -> Option<&[u8]> {
        let mut size = 0;
        // SAFETY: the packet owns `size` bytes there, and lives as long as `self`.
        unsafe {
            let data = av_packet_get_side_data(self.0.as_ptr(), kind, &mut size);
            (!data.is_null()).then(|| std::slice::from_raw_parts(data, size))
        }
    }
}
