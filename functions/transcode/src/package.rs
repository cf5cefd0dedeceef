//! Encoded packets as MP4: a fragment on the presentation's timeline, or a clip that plays alone.

use std::io::Cursor;
use std::ops::Range;

use braidcast_media::{FrameRate, Rendition, SegmentIndex};

use crate::boxes;
use crate::error::{Error, Result};
use crate::ffmpeg::{Encoded, Stamp, Track, mux};

/// Beside its packets, a fragment holds its boxes: a table row for each frame, and a few headers.
pub const BOX_BITS_PER_SECOND: u64 = 12_000;

pub struct Fragment {
    pub init: Vec<u8>,
    pub media: Vec<u8>,
}

impl Fragment {
    /// The media segment, unless the init segment that players already hold would misread it.
    pub fn fitting(self, rendition: &Rendition) -> Result<Vec<u8>> {
        if self.init == rendition.init {
            Ok(self.media)
        } else {
            Err(Error::internal(format_args!("a segment does not fit the init segment of {}", rendition.name)))
        }
    }
}

/// Where a segment's frames lie on a grid.
pub struct Placement {
    pub segment: SegmentIndex,
    pub grid_rate: FrameRate,
    pub slots: Range<u32>,
    /// Slots for each frame.
    pub step: u32,
    /// Frames by which decoding runs ahead. The same in every segment, so that decode times run on.
    pub delay: u32,
}

/// `encoded` is stamped in frames from the segment's start; `timescale` holds a whole number of ticks a slot.
pub fn fragment(mut encoded: Encoded, timescale: u32, at: &Placement) -> Result<Fragment> {
    let slot_ticks = i64::from(timescale) * i64::from(at.grid_rate.denominator()) / i64::from(at.grid_rate.numerator());
    let delay = i64::from(at.delay * at.step) * slot_ticks;
    let slot = |frame: i64| i64::from(at.slots.start) + frame * i64::from(at.step);
    for (frame, packet) in (0..).zip(&mut encoded.packets) {
        let stamp = packet.stamp();
        let duration = (slot(frame + 1).min(at.slots.end.into()) - slot(frame)) * slot_ticks;
        let (pts, dts) = (stamp.pts.map(|pts| slot(pts) * slot_ticks + delay), Some(slot(frame) * slot_ticks));
        packet.set_stamp(Stamp { pts, dts, duration, ..stamp });
    }
    let options = [
        ("movflags", "frag_custom+empty_moov+default_base_moof+frag_discont+skip_trailer".into()),
        ("fragment_index", (at.segment.0 + 1).to_string()),
        ("avoid_negative_ts", "disabled".into()),
        ("use_editlist", "0".into()),
        ("write_btrt", "0".into()),
    ];
    let mut init = mux(&[Track { encoded: &encoded, timescale }], &options)?;
    let length = init.len() as u64;
    let moof = boxes::children(&mut Cursor::new(&init), 0..length).find(|found| found.kind == *b"moof");
    let media = init.split_off(moof.map_or(length, |moof| moof.start) as usize);
    if delay > 0 {
        insert_edit_list(&mut init, delay as u32).expect("the muxer writes a track");
    }
    Ok(Fragment { init, media })
}

/// Takes the decoding delay back, so that the first picture is shown at 0 like the first sound; hls.js would otherwise
/// find a hole there. The muxer writes such a list only from packets, and an init segment is made before there are any.
fn insert_edit_list(init: &mut Vec<u8>, delay: u32) -> Option<()> {
    let mut file = Cursor::new(&*init);
    let moov = boxes::descend(&mut file, 0..init.len() as u64, &[b"moov"])?;
    let trak = boxes::descend(&mut file, moov.clone(), &[b"trak"])?;
    let tkhd = boxes::descend(&mut file, trak.clone(), &[b"tkhd"])?;
    let [edts, elst] = [b"edts", b"elst"].map(|kind| u32::from_be_bytes(*kind));
    // One entry: of unknown length, from `delay` on, at normal speed.
    let list = [36, edts, 28, elst, 0, 1, 0, delay, 1 << 16].map(u32::to_be_bytes).concat();
    for body in [moov, trak] {
        let size = init[body.start as usize - 8..].first_chunk_mut()?;
        *size = (u32::from_be_bytes(*size) + list.len() as u32).to_be_bytes();
    }
    init.splice(tkhd.end as usize..tkhd.end as usize, list);
    Some(())
}

/// Fine enough for players that round, and a whole number of ticks a frame.
pub fn video_timescale(rate: FrameRate) -> u32 {
    rate.numerator() * 10_000_u32.div_ceil(rate.numerator())
}

/// `video` is stamped in frames at `rate`, and `sound` in samples at its rate.
pub fn clip(mut video: Encoded, rate: FrameRate, sound: Option<(&Encoded, u32)>) -> Result<Vec<u8>> {
    let timescale = video_timescale(rate);
    let duration = i64::from(timescale / rate.numerator() * rate.denominator());
    for packet in &mut video.packets {
        let stamp = packet.stamp();
        packet.set_stamp(Stamp {
            pts: stamp.pts.map(|pts| pts * duration),
            dts: stamp.dts.map(|dts| dts * duration),
            duration,
            ..stamp
        });
    }
    let sound = sound.map(|(encoded, timescale)| Track { encoded, timescale });
    let tracks: Vec<_> = [Track { encoded: &video, timescale }].into_iter().chain(sound).collect();
    // Room for the index at the front, where a player can start on it.
    let index_bytes = 2048 + 24 * tracks.iter().map(|track| track.encoded.packets.len()).sum::<usize>();
    Ok(mux(&tracks, &[("moov_size", index_bytes.to_string())])?)
}
