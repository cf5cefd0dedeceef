//! Whether a quality can be the source's own packets.

use braidcast_media::{Bits, Encoding, Grid};

use super::track::Surveyed;
use crate::error::Result;
use crate::ffmpeg::{Depth, Picture};
use crate::index::{Look, SlotClock};
use crate::source_file::SourceFile;
use crate::{h264, recipe};

/// Baseline, Main and High: what every player decodes.
const PROFILES: [u8; 3] = [66, 77, 100];
/// The cuts whose packets are read. The index already shows open GOPs; this is for encoders that mislabel.
const CUTS_READ: usize = 12;
/// The headers and the start of the first slice lie within this.
const PACKET_START_BYTES: u64 = 4096;

pub struct Copy {
    pub peak_bits_per_second: u64,
    pub delay: u32,
}

pub fn fits(
    file: &SourceFile,
    track: &Surveyed,
    first: &Picture,
    look: &Look,
    clock: &SlotClock,
    grid: &Grid,
    quality: &Encoding,
) -> Result<Option<Copy>> {
    // What a live stream's opening allows, the next piece may not.
    let (avcc, Bits::Capped(cap), None) = (&track.info.format.extradata, quality.bits, &file.source.feed) else {
        return Ok(None);
    };
    let plain_h264 = track.info.format.codec == "h264"
        && avcc.len() > 4
        && avcc[0] == 1
        && PROFILES.contains(&avcc[1])
        && avcc[4] & 3 == 3;
    let shown_as_stored = look.stored == quality.size
        && track.info.format.crop.is_none()
        && look.shown() == quality.size
        && look.orientation.filter().is_none()
        && look.colour == look.colour_at(quality.size)
        && first.has_depth(Depth::Eight)
        && !first.is_interlaced();
    let one_a_slot = |rows: &&[_]| Some(rows.len() as u32) == grid.cuts.last().copied() && quality.rate == grid.rate;
    let Some(rows) = track.rows.as_deref().filter(one_a_slot).filter(|_| plain_h264 && shown_as_stored) else {
        return Ok(None);
    };

    // With room for the delay of a segment that has to be encoded after all.
    let mut copy = Copy { peak_bits_per_second: 0, delay: recipe::H264_DELAY };
    for segment in grid.segments() {
        let slots = grid.slots(segment);
        let rows = &rows[slots.start as usize..slots.end as usize];
        let mut shown: Vec<i64> =
            rows.iter().map(|row| if row.hidden || row.size == 0 { -1 } else { clock.slot(row.pts) }).collect();
        let lag = slots.clone().zip(&shown).map(|(decoded, shown)| i64::from(decoded) - shown).max();
        let starts_on_key = rows[0].key && shown[0] == i64::from(slots.start);
        shown.sort_unstable();
        if !starts_on_key || !shown.into_iter().eq(slots.map(i64::from)) {
            return Ok(None);
        }
        let bits = rows.iter().map(|row| f64::from(row.size) * 8.0).sum::<f64>();

        copy.peak_bits_per_second = copy.peak_bits_per_second.max((bits / grid.seconds(segment)).ceil() as u64);
        copy.delay = copy.delay.max(lag.unwrap_or(0) as u32);
    }
    if copy.peak_bits_per_second > cap.bits_per_second() {
        return Ok(None);
    }

    let cuts = &grid.cuts[..grid.cuts.len() - 1];
    for row in cuts.iter().rev().step_by(cuts.len().div_ceil(CUTS_READ)).map(|&cut| rows[cut as usize]) {
        let start = file.read(row.position..row.bytes().end.min(row.position + PACKET_START_BYTES))?;
        if !h264::units(&start).any(|unit| h264::kind(unit) == h264::IDR) || !h264::keeps_parameter_sets(&start, avcc) {
            return Ok(None);
        }
    }
    Ok(Some(copy))
}
