//! Makes one timeline of a file whose clock restarts on the way, as in joined recordings, DVDs and stream dumps.

use braidcast_media::{Ticks, TimeBase};

use crate::index::Jump;

/// A packet this close to the end of the one before simply follows it.
const REGULAR_SECONDS: f64 = 0.5;
/// If both tracks stop for longer than this, the clock has jumped. A shorter stop is a pause.
const LONGEST_PAUSE_SECONDS: f64 = 60.0;

/// Follows one file's video and audio in file order. They must share a time base.
pub struct JumpFinder {
    /// The video comes first.
    tracks: Vec<Track>,
}

#[derive(Default)]
struct Track {
    /// Its next packet is due at this time on the mended timeline.
    due: Option<Ticks>,
    jumps: Vec<Jump>,
    /// If the last packet was irregular, this holds `due` and the number of jumps from before it. Both are restored if
    /// the packet turns out to be merely damaged.
    before_irregular: Option<(Ticks, usize)>,
}

impl Track {
    fn offset_after(&self, jumps: usize) -> Ticks {
        self.jumps[..jumps].last().map_or(Ticks::ZERO, |jump| jump.offset)
    }

    fn offset(&self) -> Ticks {
        self.offset_after(self.jumps.len())
    }
}

impl JumpFinder {
    pub fn new(audio_tracks: usize) -> Self {
        Self { tracks: std::iter::repeat_with(Track::default).take(1 + audio_tracks.max(1)).collect() }
    }

    /// Returns what to add to a packet's timestamps. Track 0 is the video, which is kept in step with the default
    /// audio. Every audio track is kept in step with the video.
    pub fn offset(
        &mut self,
        track: usize,
        time_base: TimeBase,
        position: Option<u64>,
        dts: Option<Ticks>,
        duration: Ticks,
    ) -> Ticks {
        let regular = time_base.nearest_tick(REGULAR_SECONDS);
        let pause = time_base.nearest_tick(LONGEST_PAUSE_SECONDS);
        let [own, other] =
            self.tracks.get_disjoint_mut([track, usize::from(track == 0)]).expect("there are two tracks");
        let Some((position, dts)) = position.zip(dts) else {
            own.due = own.due.map(|due| due + duration);
            own.before_irregular = own.before_irregular.map(|(due, jumps)| (due + duration, jumps));
            return own.offset();
        };
        if let Some((due, jumps)) = own
            .before_irregular
            .take()
            .filter(|(due, jumps)| (dts + own.offset_after(*jumps)).distance_to(*due) <= regular)
        {
            own.due = Some(due);
            own.jumps.truncate(jumps);
        }

        // One track may pause for any time so long as the other goes on.
        let latest = if other.before_irregular.is_none() { own.due.max(other.due) } else { own.due };
        let runs_on = |offset: &Ticks| {
            own.due.zip(latest).is_none_or(|(due, latest)| (due - regular..=latest + pause).contains(&(dts + *offset)))
        };
        // The second track to reach a jump takes the first one's offset, which keeps them in sync.
        let candidates = if own.due.is_some() { [own.offset(), other.offset()] } else { [other.offset(); 2] };
        // The first track to reach a jump resumes where it stopped, unless it stopped long before the other.
        let resumed = own.due.max(latest.map(|latest| latest - regular * 2)).unwrap_or(dts) - dts;
        let offset = candidates.into_iter().find(runs_on).unwrap_or(resumed);

        own.before_irregular = own
            .due
            .filter(|due| (dts + own.offset()).distance_to(*due) > regular)
            .map(|due| (due + duration, own.jumps.len()));
        if offset != own.offset() {
            own.jumps.push(Jump { position, offset });
        }
        own.due = Some(dts + offset + duration);
        offset
    }

    pub fn has_found_any(&self) -> bool {
        self.tracks.iter().any(|track| !track.jumps.is_empty())
    }

    pub fn take(&mut self, track: usize) -> Vec<Jump> {
        std::mem::take(&mut self.tracks[track].jumps)
    }
}
