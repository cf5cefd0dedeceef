//! Supplies a segment's frames to each round of its job, and decodes them only once if they fit in memory.

use std::ops::Range;
use std::sync::Arc;

use braidcast_jobs::Progress;

use super::video::FrameReader;
use crate::error::Result;
use crate::ffmpeg::Frame;
use crate::limits::MAX_KEPT_BYTES;
use crate::read::IndexedSource;

#[derive(Default)]
pub struct SegmentFrames {
    /// It is kept because the next segment may lie in the same GOP.
    decoder: Option<FrameReader>,
    /// Some slots and the frame of each, kept for second attempts and for tasks that join the job late.
    kept: Option<(Range<u32>, Vec<Frame>)>,
    decoded: u64,
}

impl SegmentFrames {
    /// Calls `take` with each of the `slots`, counted from the first, and the frame that it shows.
    pub fn each(
        &mut self,
        source: &Arc<IndexedSource>,
        slots: Range<u32>,
        progress: &Progress,
        mut take: impl FnMut(usize, &Frame) -> Result<()>,
    ) -> Result<()> {
        self.kept.take_if(|(kept, _)| *kept != slots);
        if let Some((_, kept)) = &self.kept {
            return kept.iter().enumerate().try_for_each(|(slot, frame)| take(slot, frame));
        }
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
        self.kept = kept.map(|kept| (slots, kept));
        Ok(())
    }

    pub fn take_decoded_count(&mut self) -> u64 {
        std::mem::take(&mut self.decoded)
    }
}
