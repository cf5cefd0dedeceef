//! A quality that is the source's own packets in new boxes.

use std::sync::Arc;

use braidcast_media::{FrameRate, Rendition, SegmentIndex};

use crate::error::Result;
use crate::ffmpeg::{Encoded, Packet, Stamp, StreamFormat, decodes_cleanly};
use crate::h264;
use crate::index::TrackId;
use crate::indexed::Indexed;
use crate::package::{self, Placement};
use crate::packets::Packets;

pub fn init_segment(format: &StreamFormat, grid_rate: FrameRate, delay: u32) -> Result<Vec<u8>> {
    let at = Placement { segment: SegmentIndex(0), grid_rate, slots: 0..0, step: 1, delay };
    Ok(package::fragment(Encoded::copied(format, Vec::new())?, package::video_timescale(grid_rate), &at)?.init)
}

/// `None` if the packets would not play: browsers stop at damage that FFmpeg conceals, so each segment is decoded
/// once before it is handed out.
pub fn segment(source: &Arc<Indexed>, rendition: &Rendition, segment: SegmentIndex) -> Result<Option<Vec<u8>>> {
    let (video, grid) = (source.index.video.as_ref().expect("it has a quality"), &source.index.description.grid);
    let (track, clock, slots) = (&video.track, video.slots, grid.slots(segment));
    let entry = track.entry_before(|pts| clock.slot(pts) <= slots.start.into());
    let mut supply = Packets::enter(source, TrackId::Video, entry, clock.pts(slots.end))?;
    let mut packets: Vec<Packet> = slots.clone().map_while(|_| supply.next().transpose()).collect::<Result<_>>()?;
    let same_headers = packets.iter().all(|packet| h264::keeps_parameter_sets(packet.data(), &track.format.extradata));
    if !same_headers || packets.len() != slots.len() || !decodes_cleanly(&track.format, &packets, crate::threads())? {
        return Ok(None);
    }
    for packet in &mut packets {
        let stamp = packet.stamp();
        packet.set_stamp(Stamp { pts: stamp.pts.map(|pts| clock.slot(pts) - i64::from(slots.start)), ..stamp });
    }
    let at = Placement {
        segment,
        grid_rate: grid.rate,
        slots,
        step: 1,
        delay: video.copy_delay.expect("the probe chose to copy"),
    };
    package::fragment(Encoded::copied(&track.format, packets)?, package::video_timescale(grid.rate), &at)?
        .fitting(rendition)
        .map(Some)
}
