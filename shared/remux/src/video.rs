//! Collects a video segment's packets, and gives them times in the presentation.

use std::ops::Range;

use braidcast_media::{FrameRate, Layout, Original, OriginalVideo, SegmentIndex, Ticks};
use braidcast_storage::Result;

use crate::demux::{Packet, Packets, Reach, ReadSource};
use crate::fragment::{Fragment, Sample, VideoSample};

pub fn fragment(
    source: &dyn ReadSource,
    original: &Original,
    timing: &OriginalVideo,
    segment: SegmentIndex,
) -> Result<Option<Fragment>> {
    let packets = read_gops(source, original, segment)?;
    if packets.is_empty() {
        return Ok(None);
    }
    let rate = original.cuts.rate;
    let slots = original.cuts.slots(segment);
    let span = i64::from(slots.start) * rate.ticks_per_frame()..i64::from(slots.end) * rate.ticks_per_frame();
    let timescale = FrameRate::new(rate.timescale(), 1);
    let on_timeline = |packet: &Packet| {
        packet.pts.map_or(span.start, |pts| original.track.time_base.nearest_frame(pts - timing.origin, timescale))
    };
    let mut shown: Vec<i64> = packets.iter().map(on_timeline).collect();
    // The first frame is held from the very start, in case the audio begins earlier.
    if segment.0 == 0 {
        shown[0] = shown[0].min(0);
    }
    // Frames may stray a little over a cut. At either end of the presentation they may not.
    let second = i64::from(rate.timescale());
    let is_last = segment.0 + 1 == original.cuts.segment_count();
    squeeze(&mut shown, (span.start - second).max(0)..if is_last { span.end } else { span.end + second });

    let delay = i64::from(timing.delay_slots) * rate.ticks_per_frame();
    let decoded = decode_times(&shown, span.clone(), delay);
    let next_decoded = decoded.iter().skip(1).chain([&span.end]);
    let samples = packets.into_iter().zip(shown).zip(decoded.iter().zip(next_decoded));
    let samples = samples.map(|((packet, shown), (decoded, next))| Sample {
        data: packet.data,
        duration: (next - decoded).max(0) as u32,
        video: Some(VideoSample { key: packet.key, composition_offset: (shown + delay - decoded) as i32 }),
    });
    Ok(Some(Fragment { start: span.start as u64, samples: samples.collect() }))
}

/// Reads from the segment's key frame up to the next segment's.
fn read_gops(source: &dyn ReadSource, original: &Original, segment: SegmentIndex) -> Result<Vec<Packet>> {
    let entry = original.entries[segment.0 as usize];
    let later = |count: usize| original.entries.get(segment.0 as usize + count);
    let until = later(1).map_or(Ticks::MAX, |next| next.pts);
    // An entry is exactly a key frame, except in Matroska, where it is the cluster that holds one.
    let last = later(if matches!(original.track.layout, Layout::Matroska { .. }) { 2 } else { 1 });
    let reach = Reach {
        until,
        expected_end: later(1).map_or(u64::MAX, |next| next.place),
        limit: last.map_or(u64::MAX, |last| last.place.max(entry.place + 1)),
    };
    let mut reader = Packets::open(source, &original.track, entry, reach)?;
    let mut packets: Vec<Packet> = Vec::new();
    let mut ahead = None;
    while let Some(mut packet) = if ahead.is_some() { ahead.take() } else { reader.next_packet()? } {
        if packet.key && packet.pts >= Some(until) {
            // If the frames after it still belong to this segment, only its timestamp is damaged.
            ahead = if packet.pts == Some(until) { None } else { reader.next_packet()? };
            if ahead.as_ref().is_none_or(|next| next.pts >= Some(until)) {
                break;
            }
            let latest = packets.iter().filter_map(|each| each.pts).max();
            packet.pts = Some(latest.map_or(entry.pts, |latest| latest + Ticks(1)));
        }
        let is_first = packet.key && packet.pts >= Some(entry.pts);
        // Frames that are shown before the file's first key frame refer to frames that the file does not have.
        let is_undecodable = segment.0 == 0 && packet.pts < Some(entry.pts);
        if !is_undecodable && (!packets.is_empty() || is_first) {
            packets.push(packet);
        }
    }
    while packets.pop_if(|last| last.hidden).is_some() {}
    Ok(packets)
}

/// Moves times as little as it can, so that they lie within `bounds`, all differ, and keep their order.
///
/// A frame that an edit list hides must still be decoded, and a browser would drop it if it lay before the start. So it
/// is shown for a single tick.
fn squeeze(times: &mut [i64], bounds: Range<i64>) {
    let mut order: Vec<usize> = (0..times.len()).collect();
    order.sort_by_key(|at| times[*at]);
    let mut latest = bounds.end;
    for &at in order.iter().rev() {
        times[at] = times[at].min(latest - 1);
        latest = times[at];
    }
    let mut earliest = bounds.start;
    for &at in &order {
        times[at] = times[at].max(earliest);
        earliest = times[at] + 1;
    }
}

/// Invents decode times that fill `span` exactly, so that segments join up. Matroska stores none at all.
///
/// Frames are decoded at the pace at which they are shown, or earlier if one would otherwise be more than `delay` late.
fn decode_times(shown: &[i64], span: Range<i64>, delay: i64) -> Vec<i64> {
    let mut decoded = shown.to_vec();
    decoded.sort_unstable();
    let shift = span.start - decoded[0];
    let mut next = span.end;
    for (decoded, shown) in decoded.iter_mut().zip(shown).rev() {
        *decoded = (*decoded + shift).min(shown + delay).min(next - 1);
        next = *decoded;
    }
    for (earliest, decoded) in (span.start..).zip(&mut decoded) {
        *decoded = (*decoded).max(earliest);
    }
    decoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_frames_keep_their_pace_and_hidden_ones_take_a_tick_each() {
        assert_eq!(decode_times(&[100, 140, 120, 110, 130], 100..150, 20), [100, 110, 120, 130, 140]);
        let mut shown = [-30, -10, -20, 10, 0, 70];
        squeeze(&mut shown, 0..50);
        assert_eq!(shown, [0, 2, 1, 10, 3, 49]);
    }

    #[test]
    fn at_any_pace_decoding_fills_the_segment_and_no_frame_is_late() {
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..2000 {
            let span = 5000..5000 + random.i64(1000..90_000);
            let mut shown: Vec<i64> = (0..random.usize(1..100)).map(|_| random.i64(span.clone())).collect();
            shown.sort_unstable();
            shown[1..].chunks_mut(4).for_each(|group| random.shuffle(group));
            squeeze(&mut shown, span.clone());
            let decoded = decode_times(&shown, span.clone(), 200);
            assert!(
                decoded[0] == span.start && decoded.is_sorted_by(|a, b| a < b) && decoded[decoded.len() - 1] < span.end
            );
            assert!(decoded.iter().zip(&shown).all(|(decoded, shown)| *decoded <= shown + 200), "{shown:?}");
        }
    }
}
