//! Decodes video, and decides which frame each slot of the grid shows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use braidcast_jobs::Progress;
use braidcast_media::Ticks;

use crate::error::{Error, Result};
use crate::ffmpeg::{Filter, Frame, VideoDecoder};
use crate::index::{SlotClock, TrackId, VideoIndex};
use crate::limits::threads;
use crate::read::{IndexedSource, Packets};

/// bwdif halves its time base to make room for fields, and `settb` restores the source's timestamps.
const DEINTERLACE: &str = "bwdif=mode=send_frame:deint=interlaced,settb=1/90000";

/// Reads a source's frames in order, and can continue into the next segment.
pub struct FrameReader {
    packets: Packets,
    decoder: VideoDecoder,
    deinterlacer: Option<Filter>,
    clock: SlotClock,
    progress: Progress,
    /// The latest frame at or before the slot that was last asked for, with its own slot.
    shown: Option<(i64, Frame)>,
    upcoming: VecDeque<(i64, Frame)>,
    ended: bool,
    first_wanted: i64,
    /// No frame before this slot will be shown, because a later one that is due by `first_wanted` has been sent to the
    /// decoder.
    superseded_before: i64,
    decoded: u64,
}

impl FrameReader {
    /// Prepares to read `slots`. It reuses the `previous` reader if that is no further back than the last key frame.
    pub fn at(
        source: &Arc<IndexedSource>,
        slots: &Range<u32>,
        previous: Option<Self>,
        progress: &Progress,
    ) -> Result<Self> {
        let VideoIndex { track, clock, .. } = source.index.video();
        let start = i64::from(slots.start);
        let time = clock.last_tick_of(slots.start);
        let until = clock.last_tick_of(slots.end - 1);
        let last_key_frame = match &source.index.skim {
            Some(skim) => time - clock.time_base.nearest_tick(skim.gop_seconds),
            None => track.seek_points[track.seek_point_before(time)].pts,
        };
        let reachable = clock.slot(last_key_frame) - 1..=start;
        if let Some(mut previous) = previous
            && previous.shown.as_ref().is_some_and(|(slot, _)| reachable.contains(slot))
        {
            previous.packets.read_on_until(until);
            previous.first_wanted = start;
            return Ok(previous);
        }
        let open_at = |time| {
            let packets = Packets::open(source, TrackId::Video, time, until)?;
            let frame_ticks = clock.time_base.nearest_tick(clock.rate.seconds(1));
            let mut reader = Self {
                decoder: VideoDecoder::open(&packets.format, frame_ticks, threads())?,
                packets,
                deinterlacer: None,
                clock: *clock,
                progress: progress.clone(),
                shown: None,
                upcoming: VecDeque::new(),
                ended: false,
                first_wanted: start,
                superseded_before: i64::MIN,
                decoded: 0,
            };
            reader.advance_to(start)?;
            Ok::<_, Error>(reader)
        };
        // A key frame may be damaged, or may only begin a gradual refresh. Then decoding starts one key frame earlier.
        let reader = open_at(time)?;
        match reader.packets.start {
            Some(key_frame) if reader.shown.is_none() => open_at(key_frame - Ticks(1)),
            _ => Ok(reader),
        }
    }

    /// Slots must be asked for in order. The first frame fills any slots before it, and the last frame any after it.
    pub fn frame(&mut self, slot: u32) -> Result<Frame> {
        self.advance_to(slot.into())?;
        let nearest = self.shown.as_ref().or(self.upcoming.front());
        nearest
            .map(|(_, frame)| frame.clone())
            .ok_or_else(|| Error::unplayable("none of its pictures here can be decoded"))
    }

    pub fn take_decoded_count(&mut self) -> u64 {
        std::mem::take(&mut self.decoded)
    }

    fn advance_to(&mut self, slot: i64) -> Result<()> {
        loop {
            let due_at = |at: usize| self.upcoming.get(at).map(|(due, _)| *due);
            match (due_at(0), due_at(1)) {
                (Some(due), _) if due <= slot => self.shown = self.upcoming.pop_front(),
                // A frame that is due after its successor has a damaged timestamp. It is dropped so that it does not
                // hold the rest up.
                (Some(due), Some(next)) if due > next => _ = self.upcoming.pop_front(),
                (Some(due), None) if due > slot + 2 && !self.ended => self.decode_packet()?,
                (None, _) if !self.ended => self.decode_packet()?,
                _ => return Ok(()),
            }
        }
    }

    fn decode_packet(&mut self) -> Result<()> {
        let packet = self.packets.next()?;
        let stamp = packet.as_ref().map(|packet| packet.stamp());
        let slot = stamp.filter(|stamp| !stamp.hidden).and_then(|stamp| stamp.pts).map(|pts| self.clock.slot(pts));
        let superseded = slot.is_some_and(|slot| slot < self.superseded_before);
        if let Some(slot) = slot.filter(|slot| *slot <= self.first_wanted) {
            self.superseded_before = self.superseded_before.max(slot);
        }
        self.ended = packet.is_none();
        let mut ready = Vec::new();
        for frame in self.decoder.decode(packet.as_ref(), superseded) {
            self.decoded += 1;
            if frame.is_interlaced() {
                self.deinterlacer.get_or_insert_with(|| Filter::new(DEINTERLACE));
            }
            match &mut self.deinterlacer {
                Some(deinterlacer) => ready.extend(deinterlacer.push(&frame)?),
                None => ready.push(frame),
            }
        }
        if self.ended
            && let Some(deinterlacer) = &mut self.deinterlacer
        {
            ready.extend(deinterlacer.finish());
        }
        self.upcoming.extend(ready.into_iter().filter_map(|frame| Some((self.clock.slot(frame.pts()?), frame))));
        self.progress.advance();
        Ok(())
    }
}
