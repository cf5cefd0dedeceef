//! Makes one segment of an original.

use braidcast_media::{Original, SegmentIndex, Timing};
use braidcast_storage::Result;

use crate::demux::ReadSource;
use crate::{audio, video};

/// Returns `None` if damage has left the segment with no packets at all.
pub fn segment(source: &dyn ReadSource, original: &Original, segment: SegmentIndex) -> Result<Option<Vec<u8>>> {
    let fragment = match &original.timing {
        Timing::Video(timing) => video::fragment(source, original, timing, segment)?,
        Timing::Audio(timing) => audio::fragment(source, original, timing, segment)?,
    };
    Ok(fragment.map(|fragment| fragment.write(segment)))
}
