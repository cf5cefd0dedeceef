//! Collects an audio segment's packets, one for each slot.

use std::ops::Range;

use braidcast_media::{Original, OriginalAudio, SegmentIndex};
use braidcast_storage::Result;
use bytes::Bytes;

use crate::demux::{Packets, Reach, ReadSource};
use crate::fragment::{Fragment, Sample};

pub fn fragment(
    source: &dyn ReadSource,
    original: &Original,
    timing: &OriginalAudio,
    segment: SegmentIndex,
) -> Result<Option<Fragment>> {
    let slots = original.cuts.slots(segment);
    let number = segment.0 as usize;
    let mut packets = read_slots(source, original, timing, number..number + 1)?;
    // A muxer may have stored the first packets ahead of the video that the entry leads to.
    if packets[0].is_none() && number > 0 {
        packets = read_slots(source, original, timing, number - 1..number + 1)?;
    }
    let silence = timing.silence.clone().map(Bytes::from);
    let mut fragment =
        Fragment { start: u64::from(slots.start) * u64::from(timing.samples_per_packet), samples: Vec::new() };
    for packet in packets {
        match (packet.or_else(|| silence.clone()), fragment.samples.last_mut()) {
            (Some(data), _) => fragment.samples.push(Sample { data, duration: timing.samples_per_packet, video: None }),
            (None, Some(last)) => last.duration += timing.samples_per_packet,
            (None, None) => fragment.start += u64::from(timing.samples_per_packet),
        }
    }
    Ok((!fragment.samples.is_empty()).then_some(fragment))
}

/// Starts at the entry of the first of `segments`, and returns the packet in each slot of the last.
fn read_slots(
    source: &dyn ReadSource,
    original: &Original,
    timing: &OriginalAudio,
    segments: Range<usize>,
) -> Result<Vec<Option<Bytes>>> {
    let time_base = original.track.time_base;
    let slots = original.cuts.slots(SegmentIndex(segments.end as u32 - 1));
    let mut found = vec![None; slots.len()];
    let slot_of = |pts| timing.exact_slot(time_base, pts).round() as i64;
    let wanted = i64::from(slots.start)..i64::from(slots.end).min(slot_of(timing.end) + 1);
    if wanted.is_empty() {
        return Ok(found);
    }
    let entry = original.entries[segments.start];
    let mut later_places = original.entries[segments.end..].iter().map(|later| later.place);
    let expected_end = later_places.find(|place| *place > entry.place).unwrap_or(u64::MAX);
    let limit = later_places.find(|place| *place > expected_end).unwrap_or(u64::MAX);
    let reach = Reach { until: timing.start_of(time_base, slots.end), expected_end, limit };
    let mut reader = Packets::open(source, &original.track, entry, reach)?;
    let mut slot = i64::MIN;
    // One timestamp past the end may only be damaged, so it takes two in a row to stop.
    let mut past_the_end = 0;
    while slot + 1 != wanted.end
        && past_the_end < 2
        && let Some(packet) = reader.next_packet()?
    {
        slot = next_slot(slot, packet.pts.map(|pts| timing.exact_slot(time_base, pts)));
        if packet.pts.is_some() {
            past_the_end = if slot >= wanted.end { past_the_end + 1 } else { 0 };
        }
        if wanted.contains(&slot) {
            // A slice would keep all the video around it in memory.
            found[(slot - wanted.start) as usize] = Some(Bytes::copy_from_slice(&packet.data));
        }
    }
    Ok(found)
}

/// After a join, packets may lie half a slot off. Rounding each alone would then put two in one slot and none in the
/// next, so a packet follows the one before unless its timestamp is clearly elsewhere.
fn next_slot(previous: i64, exact: Option<f64>) -> i64 {
    const LARGEST_SLIP: f64 = 0.75;
    match exact {
        Some(exact) if (exact - (previous + 1) as f64).abs() > LARGEST_SLIP => exact.round() as i64,
        _ => previous + 1,
    }
}

/// A raw AAC-LC frame of silence (ISO/IEC 14496-3), for one of the standard channel configurations.
pub fn silent_aac(channel_configuration: u8) -> Option<Vec<u8>> {
    const SINGLE: u8 = 0;
    const PAIR: u8 = 1;
    const LOW_FREQUENCY: u8 = 3;
    const END: u8 = 7;
    /// With every field zero, a channel has no scale factor bands, and so is silent.
    const EMPTY_CHANNEL_BITS: usize = 22;
    let elements: &[u8] = match channel_configuration {
        1 => &[SINGLE],
        2 => &[PAIR],
        3 => &[SINGLE, PAIR],
        4 => &[SINGLE, PAIR, SINGLE],
        5 => &[SINGLE, PAIR, PAIR],
        6 => &[SINGLE, PAIR, PAIR, LOW_FREQUENCY],
        7 => &[SINGLE, PAIR, PAIR, PAIR, LOW_FREQUENCY],
        _ => return None,
    };
    let mut bits = String::new();
    for (at, kind) in elements.iter().enumerate() {
        let instance = elements[..at].iter().filter(|earlier| *earlier == kind).count();
        // A pair begins with one more bit, which says that its channels share no window.
        let zeros = if *kind == PAIR { 1 + 2 * EMPTY_CHANNEL_BITS } else { EMPTY_CHANNEL_BITS };
        bits += &format!("{kind:03b}{instance:04b}{}", "0".repeat(zeros));
    }
    bits += &format!("{END:03b}");
    let byte = |bits: &[u8]| (0..8).fold(0, |byte, at| byte << 1 | u8::from(bits.get(at) == Some(&b'1')));
    Some(bits.as_bytes().chunks(8).map(byte).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_that_lie_half_a_slot_off_fill_every_slot_and_a_gap_stays() {
        let mut slot = i64::MIN;
        let slots = [Some(4.48), Some(5.52), Some(6.49), None, Some(8.51), Some(12.1)].map(|exact| {
            slot = next_slot(slot, exact);
            slot
        });
        assert_eq!(slots, [4, 5, 6, 7, 8, 12]);
    }
}
