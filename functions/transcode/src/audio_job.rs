//! Sound as AAC that joins up without a seam.

use std::sync::Arc;

use braidcast_media::{AAC_FRAME, FrameRate, SegmentIndex};

use crate::error::Result;
use crate::ffmpeg::{Encoded, Stamp};
use crate::indexed::Indexed;
use crate::package::{self, Fragment, Placement};
use crate::{recipe, sound};

/// Frames encoded on each side of a segment and thrown away. An AAC frame overlaps its neighbours, and the encoder's
/// choices depend on what it has heard, so only with these do two jobs make frames that belong together.
const MARGIN_FRAMES: i64 = 16;
const FRAME: i64 = AAC_FRAME as i64;

pub fn init_segment(sample_rate: u32, channels: u32) -> Result<Vec<u8>> {
    let nothing = recipe::sound_encoder(sample_rate, channels)?.finish()?;
    Ok(fragment(nothing, sample_rate, SegmentIndex(0), 0..0)?.init)
}

pub fn segment(source: &Arc<Indexed>, number: u8, segment: SegmentIndex) -> Result<Vec<u8>> {
    let track = &source.index.description.audio[usize::from(number)];
    let frames = track.grid.slots(segment);
    let (first, end) = (i64::from(frames.start), i64::from(frames.end));
    let mut encoded = encode(source, number, (first - MARGIN_FRAMES) * FRAME..(end + MARGIN_FRAMES) * FRAME)?;
    encoded.packets.retain_mut(|packet| {
        let frame = packet.stamp().pts.map(|pts| pts / FRAME - MARGIN_FRAMES);
        packet.set_stamp(Stamp { pts: frame, ..packet.stamp() });
        frame.is_some_and(|frame| (0..end - first).contains(&frame))
    });
    fragment(encoded, track.sample_rate, source.index.number(segment), frames)?.fitting(&track.rendition)
}

/// The default sound under a segment's pictures, for a clip.
pub fn under_pictures(source: &Arc<Indexed>, segment: SegmentIndex) -> Result<Encoded> {
    let description = &source.index.description;
    let (grid, samples) = (&description.grid, FrameRate::new(description.audio[0].sample_rate, 1));
    let sample = |slot| grid.rate.recount(slot, samples).round().to_integer() as i64;
    encode(source, 0, sample(grid.slots(segment).start)..sample(grid.slots(segment).end))
}

fn encode(source: &Arc<Indexed>, number: u8, samples: std::ops::Range<i64>) -> Result<Encoded> {
    let track = &source.index.description.audio[usize::from(number)];
    let mut encoder = recipe::sound_encoder(track.sample_rate, track.channels)?;
    encoder.sound(&sound::samples(source, number, samples)?)?;
    Ok(encoder.finish()?)
}

fn fragment(
    encoded: Encoded,
    sample_rate: u32,
    segment: SegmentIndex,
    slots: std::ops::Range<u32>,
) -> Result<Fragment> {
    let grid_rate = FrameRate::new(sample_rate, AAC_FRAME);
    package::fragment(encoded, sample_rate, &Placement { segment, grid_rate, slots, step: 1, delay: 0 })
}
