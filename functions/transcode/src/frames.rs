//! A segment's pictures for each round of its job, decoded as seldom as can be.

use std::sync::Arc;

use braidcast_jobs::Progress;
use braidcast_media::SegmentIndex;

use crate::error::Result;
use crate::ffmpeg::Picture;
use crate::indexed::Indexed;
use crate::limits::MAX_KEPT_BYTES;
use crate::pictures::Pictures;

#[derive(Default)]
pub struct Frames {
    /// For the next segment, which may lie in the same GOP.
    decoder: Option<Pictures>,
    /// For latecomers to this one: a picture for each slot.
    kept: Option<(SegmentIndex, Vec<Picture>)>,
    decoded: u64,
}

impl Frames {
    /// Hands `take` the picture of each slot, with the slot counted from the segment's start.
    pub fn each(
        &mut self,
        source: &Arc<Indexed>,
        segment: SegmentIndex,
        progress: &Progress,
        mut take: impl FnMut(usize, &Picture) -> Result<()>,
    ) -> Result<()> {
        self.kept.take_if(|(kept, _)| *kept != segment);
        if let Some((_, kept)) = &self.kept {
            return kept.iter().enumerate().try_for_each(|(slot, picture)| take(slot, picture));
        }
        let slots = source.index.description.grid.slots(segment);
        let mut decoder = Pictures::at(source, &slots, self.decoder.take(), crate::threads(), progress)?;
        let mut kept = Some(Vec::new());
        for (at, slot) in slots.clone().enumerate() {
            let picture = decoder.picture(slot)?;
            take(at, &picture)?;
            kept.take_if(|_| picture.bytes() * slots.len() > MAX_KEPT_BYTES);
            kept.iter_mut().for_each(|kept| kept.push(picture.clone()));
        }
        self.decoded += decoder.take_decoded_count();
        (self.decoder, self.kept) = (Some(decoder), kept.map(|kept| (segment, kept)));
        Ok(())
    }

    pub fn take_decoded_count(&mut self) -> u64 {
        std::mem::take(&mut self.decoded)
    }
}
