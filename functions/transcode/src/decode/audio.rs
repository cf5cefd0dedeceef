//! Decodes any stretch of an audio track, on the presentation's timeline.

use std::ops::Range;
use std::sync::Arc;

use braidcast_media::{AudioEncoding, Ticks};
use num_integer::gcd;

use super::audio_runs::{GAP_SECONDS, runs};
use crate::error::Result;
use crate::ffmpeg::{AudioDecoder, AudioFrame, resample};
use crate::index::{AudioIndex, TrackId};
use crate::read::{IndexedSource, Packets};

/// Decoding begins this much early, because a decoder needs some frames to settle and containers interleave loosely.
const RUN_UP_SECONDS: f64 = 0.5;
/// This is more than the packets that share one timestamp in MPEG-TS.
const FAR_PACKETS: u32 = 32;

/// Returns one plane for each channel. `range` counts samples at the output's rate, and gaps are filled with silence.
pub fn samples(source: &Arc<IndexedSource>, encoding: AudioEncoding, range: Range<i64>) -> Result<Vec<Vec<f32>>> {
    let output_rate = source.index.description.audio[usize::from(encoding.track)].sample_rate;
    let mut planes = vec![vec![0.0; (range.end - range.start) as usize]; encoding.channels as usize];
    let Some(index) = source.index.audio.get(usize::from(encoding.track)) else { return Ok(planes) };
    let time_base = index.track.format.time_base;
    let wanted = range.start + index.origin_sample..range.end + index.origin_sample;
    let pts = |sample: i64, margin: f64| time_base.nearest_tick(sample as f64 / f64::from(output_rate) + margin);
    let from = pts(wanted.start, -RUN_UP_SECONDS);
    let until = pts(wanted.end, GAP_SECONDS);
    if from > index.end_pts {
        return Ok(planes);
    }

    // An MPEG audio decoder that starts inside a frame can lock on to bytes that only look like a header, and a
    // steady tone repeats those bytes for ever. An earlier seek point starts at a different place in the frame.
    let mut frames = Vec::new();
    for back_seconds in [0.0, 1.0, 2.0, 3.0, 5.0, 8.0, 11.0, 14.0, 17.0, 20.0] {
        let packets =
            Packets::open(source, TrackId::Audio(encoding.track), from - time_base.nearest_tick(back_seconds), until)?;
        let is_at_the_start = packets.start.is_none();
        let mostly_decoded;
        (frames, mostly_decoded) = decode(packets, index, encoding.channels, from..until)?;
        if mostly_decoded || is_at_the_start {
            break;
        }
    }

    for run in runs(frames.into_iter(), time_base) {
        // The two rates share an instant only every so many samples, and resampling must start at such an instant.
        let start = run.start(index.cadence, time_base);
        let common = i64::from(gcd(run.rate, output_rate));
        let source_step = i64::from(run.rate) / common;
        let output_step = i64::from(output_rate) / common;
        let offset = start.div_euclid(source_step) * output_step - wanted.start;
        let padding = start.rem_euclid(source_step) as usize;
        for (plane, mut decoded) in planes.iter_mut().zip(run.planes) {
            if source_step != output_step {
                decoded = resample(&[vec![0.0; padding], decoded].concat(), run.rate, output_rate)?;
            }
            let places = plane.iter_mut().skip(offset.max(0) as usize);
            for (place, sample) in places.zip(decoded.iter().skip((-offset).max(0) as usize)) {
                // A damaged stream of floats can hold anything, and the encoder refuses what is not a number.
                *place = if sample.is_finite() { sample.clamp(-2.0, 2.0) } else { 0.0 };
            }
        }
    }
    Ok(planes)
}

/// Returns the frames in `span`, and whether most of its packets could be decoded.
fn decode(
    mut packets: Packets,
    index: &AudioIndex,
    channels: u32,
    span: Range<Ticks>,
) -> Result<(Vec<AudioFrame>, bool)> {
    let mut decoder = AudioDecoder::open(&packets.format, channels)?;
    let mut frames = Vec::new();
    let mut fed = 0;
    let mut reached = Ticks::MIN;
    // One timestamp far past the end may only be damaged, so it takes a run of them to stop the loop.
    let end = span.end.min(index.end_pts);
    let far = end + index.track.format.time_base.nearest_tick(1.0);
    let mut far_in_a_row = 0;
    while (reached < end || (reached > far && far_in_a_row < FAR_PACKETS))
        && let Some(packet) = packets.next()?
    {
        let stamp = packet.stamp();
        reached = stamp.pts.or(stamp.dts).unwrap_or(reached) + stamp.duration;
        far_in_a_row = if reached > far { far_in_a_row + 1 } else { 0 };
        if reached >= span.start || stamp.duration == Ticks::ZERO {
            frames.extend(decoder.decode(Some(&packet)));
            fed += 1;
        }
    }
    frames.extend(decoder.decode(None));
    let mostly_decoded = frames.len() * 2 >= fed;
    Ok((frames, mostly_decoded))
}
