//! Encodes audio as AAC segments that join without a seam.

use std::ops::Range;
use std::sync::Arc;

use braidcast_media::{AAC_FRAME, AudioEncoding, AudioTrack, FrameRate, SegmentIndex, Ticks};

use crate::decode;
use crate::encode::recipe;
use crate::error::Result;
use crate::ffmpeg::{Encoded, Stamp};
use crate::package::{self, Placement};
use crate::read::IndexedSource;

/// This many frames are encoded on each side of a segment and thrown away. An AAC frame overlaps its neighbours, and
/// the encoder's choices depend on what came before. Without the margin, two jobs' frames would not fit together.
const MARGIN_FRAMES: i64 = 16;
const FRAME_SAMPLES: i64 = AAC_FRAME as i64;

pub fn init_segment(track: &AudioTrack, encoding: AudioEncoding) -> Result<Vec<u8>> {
    let nothing = recipe::audio_encoder(encoding, track.sample_rate)?.finish()?;
    Ok(package::fragment(nothing, track.sample_rate, &Placement::of_init_segment(track.grid.rate, 0))?.init)
}

pub fn segment(source: &Arc<IndexedSource>, encoding: AudioEncoding, segment: SegmentIndex) -> Result<Vec<u8>> {
    let track = &source.index.description.audio[usize::from(encoding.track)];
    let slots = track.grid.slots(segment);
    let first = i64::from(slots.start);
    let end = i64::from(slots.end);
    let samples = (first - MARGIN_FRAMES) * FRAME_SAMPLES..(end + MARGIN_FRAMES) * FRAME_SAMPLES;
    let mut encoded = encode(source, encoding, samples)?;
    encoded.packets.retain_mut(|packet| {
        let frame = packet.stamp().pts.map(|pts| pts.0 / FRAME_SAMPLES - MARGIN_FRAMES);
        packet.set_stamp(Stamp { pts: frame.map(Ticks), ..packet.stamp() });
        frame.is_some_and(|frame| (0..end - first).contains(&frame))
    });
    let at = Placement { segment: source.index.number(segment), grid_rate: track.grid.rate, slots, step: 1, delay: 0 };
    Ok(package::fragment(encoded, track.sample_rate, &at)?.media)
}

/// The default track over exactly the time of a video segment, with its sample rate. `None` if there is no audio.
pub fn for_clip(source: &Arc<IndexedSource>, segment: SegmentIndex) -> Result<Option<(Encoded, u32)>> {
    let description = &source.index.description;
    let Some(track) = description.audio.first() else { return Ok(None) };
    let grid = &description.grid;
    let sample = |slot| grid.rate.recount(slot, FrameRate::new(track.sample_rate, 1)).round().to_integer() as i64;
    let samples = sample(grid.slots(segment).start)..sample(grid.slots(segment).end);
    let encoded = encode(source, AudioEncoding { track: 0, channels: track.channels.min(2) }, samples)?;
    Ok(Some((encoded, track.sample_rate)))
}

fn encode(source: &Arc<IndexedSource>, encoding: AudioEncoding, samples: Range<i64>) -> Result<Encoded> {
    let track = &source.index.description.audio[usize::from(encoding.track)];
    let mut encoder = recipe::audio_encoder(encoding, track.sample_rate)?;
    encoder.push_samples(&decode::samples(source, encoding, samples)?)?;
    Ok(encoder.finish()?)
}
