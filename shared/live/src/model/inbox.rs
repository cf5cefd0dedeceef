//! Puts an encoder's segments in order, whether they come late, twice or before their playlist. Time is passed in.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use braidcast_jobs::Upload;
use braidcast_media::live::UploadInfo;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::arrival::{Arrival, Finding};
use crate::limits::{LATE_UPLOAD_PATIENCE, MAX_WAITING_UPLOADS, SETTLING_TIME};

/// Far more than a playlist's window, within which an encoder may send a segment again.
const REMEMBERED_SEGMENTS: usize = 32;
/// Uploads that come closer together than this may have overtaken each other.
const SAME_MOMENT: Duration = Duration::from_millis(500);
const WORKER_OUTAGE: Duration = Duration::from_secs(60);

/// An encoder's playlist.
#[derive(Debug, Clone, PartialEq)]
pub struct Listing {
    /// The number after that of its last entry.
    pub end: u64,
    pub entries: Vec<Entry>,
    pub is_last: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub discontinuity: bool,
}

/// The segment that comes next.
pub struct Turn {
    pub arrival: Arrival,
    pub info: UploadInfo,
    /// The encoder said so, or started again, or a segment is missing before it.
    pub after_break: bool,
    pub is_last: bool,
}

#[derive(Debug, PartialEq)]
pub enum TurnedAway {
    TooLate,
    Full,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inbox {
    init: Option<Upload>,
    #[serde(default)]
    init_sent: WallTime,
    arrivals: Vec<Arrival>,
    /// By the encoder's numbers. Those below `next` were listed again since the last turn.
    listed: BTreeMap<u64, Entry>,
    next: u64,
    /// Since the last turn, a playlist has held only a segment from further back, as an encoder's first does.
    started_over: bool,
    broken: bool,
    /// The number after the encoder's last, and when it said so.
    end: Option<(u64, WallTime)>,
    /// Its latest playlist was marked as its last.
    #[serde(default)]
    has_signed_off: bool,
    /// The names that have had their turn. The digest is `None` if the segment never came, and empty once forgotten.
    past: VecDeque<(String, Option<String>)>,
    /// The name of the playlist that is followed, and when it last came.
    followed: Option<(String, WallTime)>,
    /// When another last came beside it.
    rival: Option<WallTime>,
    /// These wait only for the next call of `take_repeats`.
    #[serde(skip)]
    stale_repeats: Vec<Arrival>,
}

impl Inbox {
    /// An encoder sends it just before its first segment, which may overtake it.
    pub fn take_init(&mut self, init: &Upload, at: WallTime) {
        self.init = Some(init.clone());
        self.init_sent = at;
        for arrival in self.arrivals.iter_mut().filter(|arrival| arrival.needs_init && arrival.init != self.init) {
            if arrival.init.is_none() || at <= arrival.at + SAME_MOMENT {
                arrival.init = Some(init.clone());
                arrival.info = None;
            }
        }
    }

    /// The init segment that the next fragment will get.
    pub fn init(&self) -> Option<&Upload> {
        self.init.as_ref()
    }

    /// Lets go of the init segment, unless an encoder may still send fragments that need it.
    pub fn release_init(&mut self, latest_piece: WallTime, now: WallTime) {
        let is_for_next_broadcast = self.init_sent > latest_piece;
        let has_vanished = self.followed.as_ref().map_or(latest_piece, |(_, at)| *at) + SETTLING_TIME <= now;
        if !is_for_next_broadcast && self.is_idle() && (self.has_signed_off || has_vanished) {
            self.init = None;
        }
    }

    pub fn arrivals(&self) -> &[Arrival] {
        &self.arrivals
    }

    pub fn take_segment(&mut self, arrival: &Arrival) -> Result<(), TurnedAway> {
        if self.past.contains(&(arrival.name.clone(), None)) {
            return Err(TurnedAway::TooLate);
        }
        if self.arrivals.len() >= MAX_WAITING_UPLOADS {
            return Err(TurnedAway::Full);
        }
        self.arrivals.push(self.with_init(arrival));
        Ok(())
    }

    pub fn with_init(&self, arrival: &Arrival) -> Arrival {
        Arrival { init: if arrival.needs_init { self.init.clone() } else { None }, ..arrival.clone() }
    }

    /// False for the playlist of a further rendition, whose segments would otherwise be shuffled in.
    pub fn follow(&mut self, playlist: &str, now: WallTime) -> bool {
        let is_rival =
            self.followed.as_ref().is_some_and(|(name, at)| name != playlist && now < *at + LATE_UPLOAD_PATIENCE);
        if is_rival {
            self.rival = Some(now);
        } else {
            self.followed = Some((playlist.into(), now));
        }
        !is_rival
    }

    pub fn take_playlist(&mut self, listing: &Listing, now: WallTime) {
        self.started_over |= listing.entries.len() == 1 && listing.end < self.next;
        self.end.take_if(|(end, _)| *end <= self.next);
        self.has_signed_off = listing.is_last;
        if listing.is_last {
            self.end = Some((listing.end, now));
        }
        self.listed
            .extend((listing.end - listing.entries.len() as u64..listing.end).zip(listing.entries.iter().cloned()));
        while self.listed.len() > MAX_WAITING_UPLOADS {
            self.listed.pop_first();
        }
    }

    pub fn unexamined(&self) -> impl Iterator<Item = &Arrival> {
        self.arrivals.iter().filter(|arrival| arrival.info.is_none() && arrival.uploads().is_some())
    }

    /// Returns the arrival, and why, if the finding takes it out.
    pub fn note_finding(&mut self, examined: &Arrival, finding: &Finding, now: WallTime) -> Option<(Arrival, String)> {
        let is_same = |waiting: &Arrival| waiting.upload == examined.upload && waiting.init == examined.init;
        let at = self.arrivals.iter().position(|waiting| is_same(waiting) && waiting.info.is_none())?;
        let reason = match finding {
            Finding::Playable(info) => {
                self.arrivals[at].info = Some(info.clone());
                self.arrivals.iter_mut().for_each(Arrival::note_that_another_was_examined);
                return None;
            }
            Finding::WorkersFailed if !self.arrivals[at].note_that_workers_failed(now) => return None,
            Finding::WorkersFailed => "workers kept failing on it, and on no other upload".into(),
            Finding::Unplayable(reason) => format!("it cannot be played: {reason}"),
        };
        Some((self.arrivals.remove(at), reason))
    }

    /// Takes out exact copies of segments that are recorded already.
    pub fn take_repeats(&mut self, now: WallTime) -> Vec<Arrival> {
        let mut repeats = self.take(|inbox, arrival| arrival.is_overdue(now) && inbox.is_repeat(arrival));
        repeats.append(&mut self.stale_repeats);
        repeats
    }

    /// Takes out the segments that will never have a turn, each with the reason.
    pub fn take_strays(&mut self, now: WallTime) -> Vec<(Arrival, &'static str)> {
        let rivals = self.take(|inbox, arrival| arrival.is_overdue(now) && inbox.is_rivals(arrival));
        let fragments = self.take(|_, arrival| arrival.is_overdue(now) && arrival.uploads().is_none());
        let rivals = rivals.into_iter().map(|arrival| (arrival, "it belongs to a second rendition"));
        let fragments = fragments.into_iter().map(|arrival| (arrival, "no init segment came for this fragment of MP4"));
        rivals.chain(fragments).collect()
    }

    fn take(&mut self, is_taken: impl Fn(&Self, &Arrival) -> bool) -> Vec<Arrival> {
        let taken: Vec<Arrival> = self.arrivals.iter().filter(|arrival| is_taken(self, arrival)).cloned().collect();
        self.arrivals.retain(|arrival| !taken.contains(arrival));
        taken
    }

    /// The next encoder will use the same names, and its segments are not late.
    pub fn forget_missing(&mut self) {
        self.past.retain(|(_, digest)| digest.is_some());
    }

    /// From `time` on, the same bytes under the same name are a new broadcast, and no longer a copy to be dropped.
    pub fn forget_digests(&mut self, time: WallTime) {
        let mut copies = self.take(|inbox, arrival| arrival.at < time && inbox.is_repeat(arrival));
        self.stale_repeats.append(&mut copies);
        for digest in self.past.iter_mut().filter_map(|(_, digest)| digest.as_mut()) {
            digest.clear();
        }
    }

    /// Whether a segment has waited so long that the workers, and not the sender's pace, must be the cause.
    pub fn is_held_up_by_workers(&self, now: WallTime) -> bool {
        self.unexamined().any(|arrival| arrival.at + WORKER_OUTAGE <= now)
    }

    pub fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
    }

    pub fn has_been_silent_for(&self, time: Duration, now: WallTime) -> bool {
        self.arrivals.iter().all(|arrival| arrival.at + time <= now)
    }

    /// Whether nothing waits that could still join a recording.
    pub fn is_idle(&self) -> bool {
        self.arrivals.iter().all(|arrival| self.is_repeat(arrival))
    }

    /// The encoder has said that it is done, and nothing of it is still awaited.
    pub fn has_ended(&self) -> bool {
        self.is_idle() && self.end.is_some_and(|(end, _)| end <= self.next)
    }

    pub fn next_turn(&mut self, now: WallTime) -> Option<Turn> {
        if let Some(first) = self.first_after_restart() {
            first.info.as_ref()?;
            // The encoder was cut off between a segment and its playlist.
            let left_behind = self.unlisted().find(|arrival| arrival.at + SAME_MOMENT < first.at);
            if let Some(upload) = left_behind.map(|arrival| arrival.upload.clone()) {
                return self.turn_of(upload);
            }
            self.start_over(first.at);
        }
        while let Some((&number, entry)) = self.listed.range(self.next..).next()
            // The playlists that lead up to it may have been overtaken.
            && (number == self.next || self.unlisted().next().is_none())
        {
            let entry = entry.clone();
            if let Some(arrival) = self.fresh(&entry.name) {
                arrival.info.as_ref()?;
                let upload = arrival.upload.clone();
                self.next = number + 1;
                self.started_over = false;
                self.broken |= entry.discontinuity;
                self.listed = self.listed.split_off(&self.next);
                return self.turn_of(upload);
            }
            if self.past.iter().all(|(name, _)| *name != entry.name) {
                let mut later = self.listed.range(number..).filter_map(|(_, entry)| self.fresh(&entry.name));
                let is_over = self.end.is_some_and(|(_, at)| at + LATE_UPLOAD_PATIENCE <= now);
                if !is_over && !later.any(|arrival| arrival.is_overdue(now)) {
                    break;
                }
                self.remember(entry.name, None);
                self.broken = true;
            }
            self.next = number + 1;
        }
        // With no playlist to go by, the names are counted as numbers are: `9.ts` comes before `10.ts`.
        self.unlisted().find(|arrival| arrival.is_overdue(now))?;
        let first = self.unlisted().min_by_key(|arrival| (arrival.name.len(), &arrival.name))?;
        self.turn_of(first.upload.clone())
    }

    fn start_over(&mut self, restarted: WallTime) {
        // Copies from before the restart could not be recognised after it.
        self.forget_digests(restarted - SAME_MOMENT);
        self.next = 0;
        self.started_over = false;
        self.broken = true;
        self.past.clear();
    }

    /// An encoder that starts again uses numbers that have had their turn. If it sends the very same bytes too, as
    /// it does from a file, only its first playlist tells that from a segment that is sent twice.
    fn first_after_restart(&self) -> Option<&Arrival> {
        self.listed.range(..self.next).enumerate().find_map(|(position, (_, entry))| {
            if self.started_over && position == 0 {
                self.fresh(&entry.name).or(self.arrivals.iter().find(|arrival| arrival.name == entry.name))
            } else {
                self.fresh(&entry.name)
            }
        })
    }

    fn is_repeat(&self, arrival: &Arrival) -> bool {
        self.past.iter().any(|(name, digest)| *name == arrival.name && digest.as_ref() == Some(&arrival.digest))
    }

    fn fresh(&self, name: &str) -> Option<&Arrival> {
        self.arrivals.iter().find(|arrival| arrival.name == name && !self.is_repeat(arrival))
    }

    fn is_listed(&self, arrival: &Arrival) -> bool {
        self.listed.values().any(|entry| entry.name == arrival.name)
    }

    fn is_rivals(&self, arrival: &Arrival) -> bool {
        self.rival.is_some_and(|at| arrival.at <= at + SAME_MOMENT) && !self.is_listed(arrival)
    }

    fn unlisted(&self) -> impl Iterator<Item = &Arrival> {
        self.arrivals.iter().filter(|each| !self.is_repeat(each) && !self.is_listed(each) && !self.is_rivals(each))
    }

    /// `None` until it has been examined.
    fn turn_of(&mut self, upload: Upload) -> Option<Turn> {
        let at = self.arrivals.iter().position(|arrival| arrival.upload == upload)?;
        let info = self.arrivals[at].info.take()?;
        let arrival = self.arrivals.remove(at);
        self.remember(arrival.name.clone(), Some(arrival.digest.clone()));
        let is_last = self.end.take_if(|(end, _)| *end == self.next).is_some();
        Some(Turn { arrival, info, after_break: std::mem::take(&mut self.broken), is_last })
    }

    fn remember(&mut self, name: String, digest: Option<String>) {
        self.past.push_back((name, digest));
        self.past.drain(..self.past.len().saturating_sub(REMEMBERED_SEGMENTS));
    }
}

#[cfg(test)]
pub(super) mod tests;
