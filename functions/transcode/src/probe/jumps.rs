//! Joined recordings, DVDs and stream dumps restart their clock on the way. This makes one timeline of them.

use crate::ffmpeg::TimeBase;
use crate::index::Jump;

/// A packet this close to the end of the one before simply follows it.
const REGULAR_SECONDS: f64 = 0.5;
/// A longer silence of both tracks is a jump of the clock, and a shorter one is a pause.
const LONGEST_PAUSE_SECONDS: f64 = 60.0;

/// Follows the picture and the sound of one file, in file order. They must share a time base.
pub struct JumpFinder {
    /// The picture's, then those of the sound.
    tracks: Vec<Track>,
}

#[derive(Default)]
struct Track {
    /// When its next packet is due on the mended timeline.
    due: Option<i64>,
    jumps: Vec<Jump>,
    /// `due` and the number of jumps before the last packet, if that was irregular: it may only have been damaged.
    before_irregular: Option<(i64, usize)>,
}

impl Track {
    fn offset_after(&self, jumps: usize) -> i64 {
        self.jumps[..jumps].last().map_or(0, |jump| jump.offset)
    }

    fn offset(&self) -> i64 {
        self.offset_after(self.jumps.len())
    }
}

impl JumpFinder {
    pub fn new(sound_tracks: usize) -> Self {
        Self { tracks: std::iter::repeat_with(Track::default).take(1 + sound_tracks.max(1)).collect() }
    }

    /// What to add to the timestamps of a packet of `track`, which is 0 for the picture. That keeps in step with the
    /// default sound, and all sound with it.
    pub fn offset(
        &mut self,
        track: usize,
        time_base: TimeBase,
        position: Option<u64>,
        dts: Option<i64>,
        duration: i64,
    ) -> i64 {
        let [regular, pause] = [REGULAR_SECONDS, LONGEST_PAUSE_SECONDS].map(|seconds| time_base.nearest_tick(seconds));
        let [own, other] =
            self.tracks.get_disjoint_mut([track, usize::from(track == 0)]).expect("there are two tracks");
        let Some((position, dts)) = position.zip(dts) else {
            own.due = own.due.map(|due| due + duration);
            own.before_irregular = own.before_irregular.map(|(due, jumps)| (due + duration, jumps));
            return own.offset();
        };
        if let Some((due, jumps)) =
            own.before_irregular.take().filter(|(due, jumps)| (dts + own.offset_after(*jumps) - due).abs() <= regular)
        {
            own.due = Some(due);
            own.jumps.truncate(jumps);
        }

        // One track may pause for any time so long as the other goes on.
        let latest = own.due.max(other.due.filter(|_| other.before_irregular.is_none()));
        let runs_on = |offset: &i64| {
            own.due.zip(latest).is_none_or(|(due, latest)| (due - regular..=latest + pause).contains(&(dts + offset)))
        };
        // The second track to reach a jump takes the first one's offset, which keeps them in sync.
        let candidates = if own.due.is_some() { [own.offset(), other.offset()] } else { [other.offset(); 2] };
        // The first goes on where it stopped, unless it stopped long before the other.
        let resumed = own.due.max(latest.map(|latest| latest - 2 * regular)).unwrap_or(dts) - dts;
        let offset = candidates.into_iter().find(runs_on).unwrap_or(resumed);

        own.before_irregular = own
            .due
            .filter(|due| (dts + own.offset() - due).abs() > regular)
            .map(|due| (due + duration, own.jumps.len()));
        if offset != own.offset() {
            own.jumps.push(Jump { position, offset });
        }
        own.due = Some(dts + offset + duration);
        offset
    }

    pub fn take(&mut self, track: usize) -> Vec<Jump> {
        std::mem::take(&mut self.tracks[track].jumps)
    }
}
