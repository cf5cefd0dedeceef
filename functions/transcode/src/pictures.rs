//! Which decoded picture each slot of the grid shows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use braidcast_jobs::Progress;

use crate::error::{Error, Result};
use crate::ffmpeg::{Filter, Picture, PictureDecoder};
use crate::index::{SlotClock, TrackId, VideoIndex};
use crate::indexed::Indexed;
use crate::packets::Packets;

/// bwdif halves its time base for the sake of fields; these put the source's timestamps back.
const DEINTERLACE: &str = "bwdif=mode=send_frame:deint=interlaced,settb=1/90000";

/// A decoder that moves forwards through a source, and can go on into the next segment.
pub struct Pictures {
    packets: Packets,
    decoder: PictureDecoder,
    deinterlacer: Option<Filter>,
    clock: SlotClock,
    progress: Progress,
    /// The latest picture at or before the slot that was last asked for.
    shown: Option<(i64, Picture)>,
    upcoming: VecDeque<(i64, Picture)>,
    ended: bool,
    first_wanted: i64,
    /// The latest slot, up to `first_wanted`, that a packet has been sent for. Earlier pictures will not be shown.
    superseded_before: i64,
    decoded: u64,
}

impl Pictures {
    /// Stands at the start of `slots`. It goes on with `warm` if that is no further from there than a key frame.
    pub fn at(
        source: &Arc<Indexed>,
        slots: &Range<u32>,
        warm: Option<Self>,
        threads: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let VideoIndex { track, slots: clock, .. } =
            source.index.video.as_ref().expect("only sources with pictures get here");
        // A picture from half a slot before the end on belongs to the next segment.
        let (start, until) = (i64::from(slots.start), clock.pts(slots.end - 1).midpoint(clock.pts(slots.end)));
        let entry = track.entry_before(|pts| clock.slot(pts) <= start);
        let reachable = clock.slot(track.entries[entry].pts).saturating_sub(1)..=start;
        if let Some(mut warm) =
            warm.filter(|warm| warm.shown.as_ref().is_some_and(|(slot, _)| reachable.contains(slot)))
        {
            warm.packets.read_on_until(until);
            warm.first_wanted = start;
            return Ok(warm);
        }
        let enter = |entry| {
            let frame_ticks = clock.time_base.nearest_tick(clock.rate.seconds(1));
            let mut pictures = Self {
                packets: Packets::enter(source, TrackId::Video, entry, until)?,
                decoder: PictureDecoder::open(&track.format_at(entry), frame_ticks, threads)?,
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
            pictures.advance_to(start)?;
            Ok::<_, Error>(pictures)
        };
        // A key frame may be damaged, or may only begin a gradual refresh. Then the one before has to serve.
        let pictures = enter(entry)?;
        if pictures.shown.is_some() || entry == 0 { Ok(pictures) } else { enter(entry - 1) }
    }

    /// Slots must be asked for in order. Before the first picture that one is shown, and after the last, the last.
    pub fn picture(&mut self, slot: u32) -> Result<Picture> {
        self.advance_to(slot.into())?;
        let nearest = self.shown.as_ref().or(self.upcoming.front());
        nearest
            .map(|(_, picture)| picture.clone())
            .ok_or_else(|| Error::unplayable("none of its pictures here can be decoded"))
    }

    pub fn take_decoded_count(&mut self) -> u64 {
        std::mem::take(&mut self.decoded)
    }

    fn advance_to(&mut self, slot: i64) -> Result<()> {
        loop {
            let [first, second] = [0, 1].map(|at| self.upcoming.get(at).map(|(due, _)| *due));
            match (first, second) {
                (Some(due), _) if due <= slot => self.shown = self.upcoming.pop_front(),
                // A picture that is due after its successor has a damaged timestamp, and must not hold that up.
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
        for picture in self.decoder.decode(packet.as_ref(), superseded) {
            self.decoded += 1;
            if picture.is_interlaced() {
                self.deinterlacer.get_or_insert_with(|| Filter::new(DEINTERLACE));
            }
            match &mut self.deinterlacer {
                Some(deinterlacer) => ready.extend(deinterlacer.push(&picture)?),
                None => ready.push(picture),
            }
        }
        if let Some(deinterlacer) = self.deinterlacer.as_mut().filter(|_| self.ended) {
            ready.extend(deinterlacer.finish());
        }
        self.upcoming.extend(ready.into_iter().filter_map(|picture| Some((self.clock.slot(picture.pts()?), picture))));
        self.progress.advance();
        Ok(())
    }
}
