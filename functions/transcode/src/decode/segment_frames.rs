//! Supplies a segment's frames to each round of its job, and decodes them only once if they fit in memory.

use std::sync::Arc;

use braidcast_jobs::Progress;
use braidcast_media::SegmentIndex;

use super::video::FrameReader;
use crate::error::Result;
use crate::ffmpeg::Frame;
use crate::limits::MAX_KEPT_BYTES;
use crate::read::IndexedSource;

#[derive(Default)]
pub struct SegmentFrames {
    /// It is kept because the next segment may lie in the same GOP.
    decoder: Option<FrameReader>,
    /// One frame for each slot, kept for tasks that join the job late.
    kept: Option<(SegmentIndex, Vec<Frame>)>,
    decoded: u64,
}

impl SegmentFrames {
    /// Calls `take` with each slot, counted from the segment's start, and the frame that it shows.
    pub fn each(
        &mut self,
        source: &Arc<IndexedSource>,
        segment: SegmentIndex,
        progress: &Progress,
        mut take: impl FnMut(usize, &Frame) -> Result<()>,
    ) -> Result<()> {
        self.kept.take_if(|(kept, _)| *kept != segment);
        if let Some((_, kept)) = &self.kept {
            return kept.iter().enumerate().try_for_each(|(slot, frame)| take(slot, frame));
        }
        let slots = source.index.description.grid.slots(segment);
        let mut decoder = FrameReader::at(source, &slots, self.decoder.take(), progress)?;
        let mut kept = Some(Vec::new());
        for (at, slot) in slots.clone().enumerate() {
            let frame = decoder.frame(slot)?;
            take(at, &frame)?;
            if frame.bytes() * slots.len() > MAX_KEPT_BYTES {
                kept = None;
            }
            if let Some(kept) = &mut kept {
                kept.push(frame);
            }
        }
        self.decoded += decoder.take_decoded_count();
        self.decoder = Some(decoder);
        self.kept = kept.map(|kept| (segment, kept));
        Ok(())
    }

    pub fn take_decoded_count(&mut self) -> u64 {
        std::mem::take(&mut self.decoded)
    }
}
