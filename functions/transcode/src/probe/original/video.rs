//! Plans the original of a video track.

use std::sync::Arc;

use braidcast_media::limits::{MAX_ORIGINAL_SEGMENT_BYTES, MAX_ORIGINAL_SEGMENT_SECONDS};
use braidcast_media::{
    BitRate, Entry, Grid, Layout, Original, OriginalOrReason, OriginalVideo, PlayerCodec, Size, StoredTrack, Ticks,
    Timing, join_gops,
};
use braidcast_remux::nal;

use super::format::{check_frames, check_profile};
use super::layout::{Checker, Reason, require};
use crate::ffmpeg::{Encoded, Frame, Packet};
use crate::index::{Appearance, Orientation, SlotClock};
use crate::limits::MAX_CHECKED_KEY_FRAMES;
use crate::package;
use crate::probe::track::TrackSurvey;
use crate::probe::weights::Weights;

/// Frames that an edit list hides at the start flash past in an instant. A phone's trim hides less than this.
const LONGEST_HIDDEN_SECONDS: f64 = 1.0;
/// No codec's presentation order differs from its decoding order by this many frames.
const DEEPEST_REORDERING: usize = 32;
/// An original holds its first key frame from time 0. The frames before it, which only the qualities show, may last at
/// most this long.
const LONGEST_SKIPPED_SECONDS: f64 = 0.5;

/// The part of the plan that does not depend on the presentation's cuts, and so can shape them.
pub struct VideoPlan {
    track: StoredTrack,
    codecs: String,
    init: Vec<u8>,
    stored_size: Size,
    is_rotated: bool,
    delay_slots: u32,
    gops: Vec<Gop>,
}

struct Gop {
    /// The slot of its earliest frame. In an open GOP, that is shown before the key frame.
    slot: u32,
    entry: Entry,
}

impl VideoPlan {
    pub fn new(
        checker: &Checker,
        track: &TrackSurvey,
        frame: &Frame,
        appearance: &Appearance,
        clock: SlotClock,
    ) -> Result<Self, Reason> {
        let codec = check_frames(track, frame, appearance)?;
        let stored = checker.stored_track(track, codec)?;
        let gops = if track.partial { gops_of_cues(track, clock) } else { gops_of_rows(track, &stored, clock)? };
        let first_key = gops.first().ok_or("it has no key frame that a player could start at")?.entry.pts;
        let lead = track.seconds(clock.first_pts - first_key);
        require(lead <= LONGEST_HIDDEN_SECONDS, "its edit list hides more than a second at its start")?;
        require(-lead <= LONGEST_SKIPPED_SECONDS, "it does not start with a key frame that a player could start at")?;
        let gops = join_at_false_key_frames(checker, track, &stored, gops)?;

        let delay_slots = delay_slots(track, codec)?;
        let (first, _) = &track.sampled[0];
        let packet = Packet::new(first.data(), first.stamp());
        let mut encoded = Encoded::copied(&track.info.format, packet).map_err(|error| error.to_string())?;
        encoded.describe_video(
            frame,
            appearance.colour,
            appearance.orientation.rotation().expect("it is not mirrored"),
        );
        let delay = Ticks(clock.rate.ticks_per_frame()) * delay_slots.into();
        let init =
            package::init_of_original(encoded, clock.rate.timescale(), delay).map_err(|error| error.to_string())?;
        let codecs = check_profile(codec, &init)?;
        let is_rotated = appearance.orientation != Orientation::default();
        Ok(Self { track: stored, codecs, init, stored_size: frame.size(), is_rotated, delay_slots, gops })
    }

    /// The presentation must be cut at some of these, so that players can switch between the original and a quality.
    pub fn key_slots(&self) -> Vec<u32> {
        self.gops.iter().map(|gop| gop.slot).collect()
    }

    pub fn finish(mut self, grid: &Grid, weights: &Weights) -> OriginalOrReason {
        let end = grid.cuts[grid.cuts.len() - 1];
        self.gops.retain(|gop| gop.slot < end);
        let cut_at = |slots: Vec<u32>| Grid { rate: grid.rate, cuts: slots.into_iter().chain([end]).collect() };
        let gop_bytes = weights.segment_bytes(&cut_at(self.key_slots()));
        let starts = join_gops(grid, &self.key_slots().into_iter().zip(gop_bytes).collect::<Vec<_>>());
        let cuts = cut_at(starts.iter().map(|at| self.gops[*at].slot).collect());
        let segment_bytes = weights.segment_bytes(&cuts);
        require(
            cuts.segments().all(|segment| cuts.seconds(segment) <= MAX_ORIGINAL_SEGMENT_SECONDS.into()),
            &format!("its key frames are more than {MAX_ORIGINAL_SEGMENT_SECONDS} s apart"),
        )?;
        require(
            segment_bytes.iter().all(|bytes| *bytes <= MAX_ORIGINAL_SEGMENT_BYTES),
            &format!("its key frames are more than {} MB apart", MAX_ORIGINAL_SEGMENT_BYTES / 1_000_000),
        )?;
        let Self { track, codecs, init, stored_size, is_rotated, delay_slots, gops } = self;
        let bit_rate = BitRate::of_segments(&cuts, &segment_bytes);
        let origin = weights.clock.pts(0);
        let timing = Timing::Video(OriginalVideo { stored_size, is_rotated, origin, delay_slots, segment_bytes });
        let entries = starts.into_iter().map(|at| gops[at].entry).collect();
        Ok(Arc::new(Original { track, codecs, init, cuts, entries, bit_rate, timing }))
    }
}

/// Appends a GOP, unless it starts no later than the one before. The first always starts at slot 0.
fn push_gop(gops: &mut Vec<Gop>, slot: i64, entry: Entry) {
    match (gops.last(), u32::try_from(slot)) {
        (None, _) => gops.push(Gop { slot: 0, entry }),
        (Some(last), Ok(slot)) if slot > last.slot => gops.push(Gop { slot, entry }),
        _ => {}
    }
}

fn gops_of_cues(track: &TrackSurvey, clock: SlotClock) -> Vec<Gop> {
    let mut gops = Vec::new();
    for point in &track.seek_points {
        push_gop(
            &mut gops,
            clock.slot(point.pts),
            Entry { place: point.method.position().unwrap_or(0), pts: point.pts },
        );
    }
    gops
}

fn gops_of_rows(track: &TrackSurvey, stored: &StoredTrack, clock: SlotClock) -> Result<Vec<Gop>, Reason> {
    let keys: Vec<usize> = (0..track.rows.len()).filter(|at| track.rows[*at].key).collect();
    let mut gops = Vec::new();
    for (number, &at) in keys.iter().enumerate() {
        let rows = &track.rows[at..keys.get(number + 1).copied().unwrap_or(track.rows.len())];
        let pts = rows[0].pts;
        let earliest = rows.iter().map(|row| row.pts).fold(pts, Ticks::min);
        // A decoder can skip HEVC's leading frames after a seek, but it fails on those of H.264.
        require(earliest == pts || stored.codec == PlayerCodec::Hevc, OPEN_GOPS)?;
        let place = match stored.layout {
            Layout::Mp4(_) => at as u64,
            Layout::MpegTs { .. } => rows[0].position,
            Layout::Matroska { .. } => match track.seek_points.binary_search_by_key(&pts, |point| point.pts) {
                Ok(found) => track.seek_points[found].method.position().unwrap_or(0),
                Err(_) => continue,
            },
        };
        // An edit list may hide whole GOPs at the start.
        if clock.slot(pts) <= clock.first_slot.into() {
            gops.clear();
        }
        push_gop(&mut gops, clock.slot(earliest), Entry { place, pts });
    }
    Ok(gops)
}

const OPEN_GOPS: &str = "its key frames are not IDR frames, so a segment could not be decoded alone";

/// An index may list key frames that are not IDR frames, so a few from across the file are read. If one of those is
/// false, all are read, and each false one's GOP is joined to the one before.
fn join_at_false_key_frames(
    checker: &Checker,
    track: &TrackSurvey,
    stored: &StoredTrack,
    gops: Vec<Gop>,
) -> Result<Vec<Gop>, Reason> {
    let extradata = &track.info.format.extradata;
    let length_field = match stored.codec {
        // Every key frame of an MPEG-TS has been checked while it was scanned.
        _ if matches!(stored.layout, Layout::MpegTs { .. }) => return Ok(gops),
        PlayerCodec::H264 => extradata.get(4),
        PlayerCodec::Hevc => extradata.get(21),
        _ => None,
    };
    let is_entry_point = |gop: &Gop| -> Result<bool, Reason> {
        let data = checker.key_frame_at(stored, gop.entry)?.data;
        Ok(length_field.is_none_or(|field| nal::is_entry_point(stored.codec, &data, usize::from(field & 3) + 1)))
    };
    let mut sampled = vec![1, gops.len() / 2, gops.len() - 1];
    sampled.dedup();
    let verdicts = sampled.into_iter().filter_map(|at| gops.get(at)).map(is_entry_point);
    if !verdicts.collect::<Result<Vec<_>, _>>()?.contains(&false) {
        return Ok(gops);
    }

    require(gops.len() <= MAX_CHECKED_KEY_FRAMES, OPEN_GOPS)?;
    let mut joined: Vec<Gop> = Vec::new();
    for gop in gops {
        let seconds = joined.last().map_or(0.0, |last| track.seconds(gop.entry.pts - last.entry.pts));
        require(seconds <= MAX_ORIGINAL_SEGMENT_SECONDS.into(), OPEN_GOPS)?;
        if is_entry_point(&gop)? {
            joined.push(gop);
        }
        require(!joined.is_empty(), OPEN_GOPS)?;
    }
    Ok(joined)
}

/// The delay must cover the frames' reordering, and the half slot by which a cut is rounded.
fn delay_slots(track: &TrackSurvey, codec: PlayerCodec) -> Result<u32, Reason> {
    let mut shown_order: Vec<usize> = (0..track.rows.len()).collect();
    shown_order.sort_by_key(|at| track.rows[*at].pts);
    let moves = || shown_order.iter().enumerate().map(|(shown, decoded)| (shown, *decoded));
    require(
        moves().all(|(shown, decoded)| shown.abs_diff(decoded) <= DEEPEST_REORDERING),
        "its timestamps are damaged",
    )?;
    let depth = moves().map(|(shown, decoded)| decoded.saturating_sub(shown)).max().unwrap_or(0) as u32;
    // Cues do not list HEVC's leading frames, which then lie before their segment's cut.
    let leading = if track.partial && codec == PlayerCodec::Hevc { 2 * depth } else { 0 };
    Ok(depth + leading + 1)
}
