//! Writes encoded packets as MP4: either a fragment on the presentation's timeline, or a clip that plays alone.

use std::io::Cursor;
use std::ops::Range;

use braidcast_media::{FrameRate, SegmentIndex, Ticks, mp4_boxes};

use crate::error::Result;
use crate::ffmpeg::{Encoded, Stamp, Track, mux};

pub struct Fragment {
    pub init: Vec<u8>,
    pub media: Vec<u8>,
}

/// Where a segment's frames lie on a grid.
pub struct Placement {
    pub segment: SegmentIndex,
    pub grid_rate: FrameRate,
    pub slots: Range<u32>,
    /// Each frame lasts this many slots.
    pub step: u32,
    /// Decoding runs this many frames ahead of showing. It is the same in every segment, so that decode times are
    /// continuous.
    pub delay: u32,
}

impl Placement {
    /// An init segment is made from no frames at all.
    pub fn of_init_segment(grid_rate: FrameRate, delay_slots: u32) -> Self {
        Self { segment: SegmentIndex(0), grid_rate, slots: 0..0, step: 1, delay: delay_slots }
    }
}

/// The stamps in `encoded` count frames from the segment's start. A slot must last a whole number of ticks at
/// `timescale`.
pub fn fragment(mut encoded: Encoded, timescale: u32, at: &Placement) -> Result<Fragment> {
    let slot_ticks = frame_ticks(at.grid_rate, timescale);
    let delay = slot_ticks * i64::from(at.delay * at.step);
    let slot = |frame: i64| i64::from(at.slots.start) + frame * i64::from(at.step);
    for (frame, packet) in (0..).zip(&mut encoded.packets) {
        let stamp = packet.stamp();
        let duration = slot_ticks * (slot(frame + 1).min(at.slots.end.into()) - slot(frame));
        let pts = stamp.pts.map(|pts| slot_ticks * slot(pts.0) + delay);
        let dts = Some(slot_ticks * slot(frame));
        packet.set_stamp(Stamp { pts, dts, duration, ..stamp });
    }
    write_fragment(&encoded, timescale, at.segment, delay, "")
}

/// The init segment of an original. `encoded` holds one packet, because the muxer learns AC-3's layout only from that.
pub fn init_of_original(mut encoded: Encoded, timescale: u32, delay: Ticks) -> Result<Vec<u8>> {
    let start = Some(Ticks::ZERO);
    encoded.packets[0].set_stamp(Stamp { pts: start, dts: start, duration: Ticks(1), key: true, hidden: false });
    Ok(write_fragment(&encoded, timescale, SegmentIndex(0), delay, "+delay_moov")?.init)
}

fn write_fragment(
    encoded: &Encoded,
    timescale: u32,
    segment: SegmentIndex,
    delay: Ticks,
    more_flags: &str,
) -> Result<Fragment> {
    let options = [
        ("movflags", format!("frag_custom+empty_moov+default_base_moof+frag_discont+skip_trailer{more_flags}")),
        ("fragment_index", (segment.0 + 1).to_string()),
        ("avoid_negative_ts", "disabled".into()),
        ("use_editlist", "0".into()),
        ("write_btrt", "0".into()),
    ];
    let mut init = mux(&[Track { encoded, timescale }], &options)?;
    let length = init.len() as u64;
    let moof = mp4_boxes::children(&mut Cursor::new(&init), 0..length).find(|found| found.kind == *b"moof");
    let media = init.split_off(moof.map_or(length, |moof| moof.start) as usize);
    if delay > Ticks::ZERO {
        insert_edit_list(&mut init, delay.0 as u32).expect("the muxer writes a track");
    }
    Ok(Fragment { init, media })
}

/// Adds an edit list that cancels the decoding delay, so that the browser shows the first frame at 0, with the first
/// audio. FFmpeg's muxer writes such a list only once it has packets, and an init segment is made without any.
fn insert_edit_list(init: &mut Vec<u8>, delay: u32) -> Option<()> {
    let mut file = Cursor::new(&*init);
    let moov = mp4_boxes::descend(&mut file, 0..init.len() as u64, &[b"moov"])?;
    let trak = mp4_boxes::descend(&mut file, moov.clone(), &[b"trak"])?;
    let tkhd = mp4_boxes::descend(&mut file, trak.clone(), &[b"tkhd"])?;
    let [edts, elst] = [b"edts", b"elst"].map(|kind| u32::from_be_bytes(*kind));
    // The list has one entry, which plays from `delay` to the end at normal speed.
    let list = [36, edts, 28, elst, 0, 1, 0, delay, 1 << 16].map(u32::to_be_bytes).concat();
    for body in [moov, trak] {
        let size = init[body.start as usize - 8..].first_chunk_mut()?;
        *size = (u32::from_be_bytes(*size) + list.len() as u32).to_be_bytes();
    }
    init.splice(tkhd.end as usize..tkhd.end as usize, list);
    Some(())
}

fn frame_ticks(rate: FrameRate, timescale: u32) -> Ticks {
    Ticks(i64::from(timescale) * i64::from(rate.denominator()) / i64::from(rate.numerator()))
}

/// The stamps in `video` count frames at `rate`. Those in `audio` count samples at the rate that comes with it.
pub fn clip(mut video: Encoded, rate: FrameRate, audio: Option<(&Encoded, u32)>) -> Result<Vec<u8>> {
    let timescale = rate.timescale();
    let duration = frame_ticks(rate, timescale);
    for packet in &mut video.packets {
        let stamp = packet.stamp();
        packet.set_stamp(Stamp {
            pts: stamp.pts.map(|pts| duration * pts.0),
            dts: stamp.dts.map(|dts| duration * dts.0),
            duration,
            ..stamp
        });
    }
    let audio = audio.map(|(encoded, timescale)| Track { encoded, timescale });
    let tracks: Vec<_> = [Track { encoded: &video, timescale }].into_iter().chain(audio).collect();
    // The index goes at the front, so that a player can start before it has the whole file.
    let index_bytes = 2048 + 24 * tracks.iter().map(|track| track.encoded.packets.len()).sum::<usize>();
    Ok(mux(&tracks, &[("moov_size", index_bytes.to_string())])?)
}
