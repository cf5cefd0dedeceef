//! The playlist of a file's video or audio rendition.

use braidcast_media::{Description, Grid, Presentation, Rendition, SegmentIndex};

use super::files::{FileName, RenditionFile};
use super::media::{MediaPlaylist, target_seconds};
use crate::audience::holds_milestone;

/// The first `reach` segments are best ones. With `is_followed`, the milestones are listed under their counted names.
pub fn of_rendition(
    description: &Description,
    presentation: &Presentation,
    rendition: &Rendition,
    reach: u32,
    is_followed: bool,
) -> String {
    // Apple asks for one target duration in all of a presentation's video and audio playlists.
    let long_cuts = description.video.as_ref().map(|_| &description.long_cuts);
    let all_cuts = presentation.renditions.iter().map(|each| &each.cuts).chain(long_cuts);
    let init =
        FileName { file: if reach > 0 { RenditionFile::BestInit } else { RenditionFile::Init }, is_counted: false };
    let mut playlist = MediaPlaylist::complete(all_cuts.map(target_seconds).fold(1, u32::max)).with_init_segment(init);
    let mut list = |cuts: &Grid, number: u32, file: fn(u64) -> RenditionFile| {
        let segment = SegmentIndex(number);
        let is_counted = is_followed && holds_milestone(&description.grid, cuts.slots(segment));
        playlist.segment(cuts, segment, FileName { file: file(number.into()), is_counted });
    };
    for number in 0..reach {
        list(&description.long_cuts, number, RenditionFile::BestSegment);
    }
    for number in rendition.cuts.segments_from(description.long_cuts.cuts[reach as usize]..u32::MAX) {
        list(&rendition.cuts, number, RenditionFile::Segment);
    }
    playlist.ended()
}
