//! Puts an encoder's segments in order, even if they arrive late, twice or before their playlist.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use braidcast_jobs::Upload;
use braidcast_media::live::UploadInfo;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::arrival::{Arrival, Finding};
use crate::limits::{LATE_UPLOAD_WAIT, MAX_WAITING_UPLOADS, SETTLING_TIME};

/// An encoder may resend any segment in its playlist's window. This is far more than such a window holds.
const REMEMBERED_SEGMENTS: usize = 32;
/// Uploads that come closer together than this may have overtaken each other.
const SAME_MOMENT: Duration = Duration::from_millis(500);
/// If a segment waits this long to be examined, workers must be failing.
const WORKER_OUTAGE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq)]
pub struct EncoderPlaylist {
    /// One more than the media sequence number of the last entry.
    pub end: u64,
    pub entries: Vec<PlaylistEntry>,
    /// True if the playlist has `EXT-X-ENDLIST`.
    pub is_last: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlaylistEntry {
    pub name: String,
    pub discontinuity: bool,
}

/// An examined segment that is next in order, and so is ready to join the recording.
pub struct ReadySegment {
    pub arrival: Arrival,
    pub info: UploadInfo,
    /// True if the encoder marked a discontinuity or restarted, or if the segment before this one is missing.
    pub after_break: bool,
    pub is_last: bool,
}

#[derive(Debug, PartialEq)]
pub enum Rejection {
    TooLate,
    Full,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inbox {
    init: Option<Upload>,
    #[serde(default)]
    init_sent: WallTime,
    arrivals: Vec<Arrival>,
    /// The playlist entries, by media sequence number. An entry below `next_number` has been listed again since the
    /// last segment was taken out.
    listed: BTreeMap<u64, PlaylistEntry>,
    #[serde(rename = "next")]
    next_number: u64,
    /// True if a playlist with only one segment, and an old number, came since the last segment was taken out. A
    /// restarted encoder's first playlist looks like that.
    started_over: bool,
    /// True if the next segment follows a break.
    #[serde(rename = "broken")]
    break_is_pending: bool,
    /// One more than the number of the encoder's final segment, and the time at which the encoder announced it.
    end: Option<(u64, WallTime)>,
    /// True if the latest playlist had `EXT-X-ENDLIST`.
    #[serde(default)]
    has_signed_off: bool,
    /// The name and digest of each segment that was recently recorded or skipped. The digest is `None` if the segment
    /// never arrived, and empty after `forget_digests`.
    #[serde(rename = "past")]
    history: VecDeque<(String, Option<String>)>,
    /// The name of the playlist that is followed, and when it last came.
    #[serde(rename = "followed")]
    followed_playlist: Option<(String, WallTime)>,
    /// The last time that a second rendition's playlist came.
    #[serde(rename = "rival")]
    second_playlist_at: Option<WallTime>,
    /// Repeats that `forget_digests` has set aside for the next call of `remove_repeats`.
    #[serde(skip)]
    stale_repeats: Vec<Arrival>,
}

impl Inbox {
    /// An encoder sends its init segment just before its first segment, which may overtake it.
    pub fn set_init(&mut self, init: &Upload, at: WallTime) {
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
        let has_vanished = self.followed_playlist.as_ref().map_or(latest_piece, |(_, at)| *at) + SETTLING_TIME <= now;
        if !is_for_next_broadcast && self.is_idle() && (self.has_signed_off || has_vanished) {
            self.init = None;
        }
    }

    pub fn arrivals(&self) -> &[Arrival] {
        &self.arrivals
    }

    pub fn add_segment(&mut self, arrival: &Arrival) -> Result<(), Rejection> {
        if self.history.contains(&(arrival.name.clone(), None)) {
            return Err(Rejection::TooLate);
        }
        if self.arrivals.len() >= MAX_WAITING_UPLOADS {
            return Err(Rejection::Full);
        }
        self.arrivals.push(self.with_init(arrival));
        Ok(())
    }

    pub fn with_init(&self, arrival: &Arrival) -> Arrival {
        Arrival { init: if arrival.needs_init { self.init.clone() } else { None }, ..arrival.clone() }
    }

    /// Returns false for the playlist of a second rendition, whose segments would otherwise mix with the first's.
    pub fn follow_playlist(&mut self, playlist: &str, now: WallTime) -> bool {
        let is_second_rendition =
            self.followed_playlist.as_ref().is_some_and(|(name, at)| name != playlist && now < *at + LATE_UPLOAD_WAIT);
        if is_second_rendition {
            self.second_playlist_at = Some(now);
        } else {
            self.followed_playlist = Some((playlist.into(), now));
        }
        !is_second_rendition
    }

    pub fn add_playlist(&mut self, listing: &EncoderPlaylist, now: WallTime) {
        self.started_over |= listing.entries.len() == 1 && listing.end < self.next_number;
        if self.end.is_some_and(|(end, _)| end <= self.next_number) {
            self.end = None;
        }
        self.has_signed_off = listing.is_last;
        if listing.is_last {
            self.end = Some((listing.end, now));
        }
        let first_number = listing.end - listing.entries.len() as u64;
        self.listed.extend((first_number..listing.end).zip(listing.entries.iter().cloned()));
        while self.listed.len() > MAX_WAITING_UPLOADS {
            self.listed.pop_first();
        }
    }

    pub fn unexamined(&self) -> impl Iterator<Item = &Arrival> {
        self.arrivals.iter().filter(|arrival| arrival.info.is_none() && arrival.uploads().is_some())
    }

    /// If the finding removes the arrival from the inbox, returns it with the reason.
    pub fn note_finding(&mut self, examined: &Arrival, finding: &Finding, now: WallTime) -> Option<(Arrival, String)> {
        let is_same = |waiting: &Arrival| waiting.upload == examined.upload && waiting.init == examined.init;
        let index = self.arrivals.iter().position(|waiting| is_same(waiting) && waiting.info.is_none())?;
        let reason = match finding {
            Finding::Playable(info) => {
                self.arrivals[index].info = Some(info.clone());
                for arrival in &mut self.arrivals {
                    arrival.note_that_another_was_examined();
                }
                return None;
            }
            Finding::WorkersFailed if !self.arrivals[index].note_that_workers_failed(now) => return None,
            Finding::WorkersFailed => "workers kept failing on it, and on no other upload".into(),
            Finding::Unplayable(reason) => format!("it cannot be played: {reason}"),
        };
        Some((self.arrivals.remove(index), reason))
    }

    /// Removes and returns exact copies of segments that are already recorded.
    pub fn remove_repeats(&mut self, now: WallTime) -> Vec<Arrival> {
        let mut repeats = self.remove_where(|inbox, arrival| arrival.is_overdue(now) && inbox.is_repeat(arrival));
        repeats.append(&mut self.stale_repeats);
        repeats
    }

    /// Removes and returns the segments that can never join a recording, each with the reason.
    pub fn remove_strays(&mut self, now: WallTime) -> Vec<(Arrival, &'static str)> {
        let second_rendition =
            self.remove_where(|inbox, arrival| arrival.is_overdue(now) && inbox.is_of_second_rendition(arrival));
        let fragments = self.remove_where(|_, arrival| arrival.is_overdue(now) && arrival.uploads().is_none());
        let second_rendition =
            second_rendition.into_iter().map(|arrival| (arrival, "it belongs to a second rendition"));
        let fragments = fragments.into_iter().map(|arrival| (arrival, "no init segment came for this fragment of MP4"));
        second_rendition.chain(fragments).collect()
    }

    fn remove_where(&mut self, should_remove: impl Fn(&Self, &Arrival) -> bool) -> Vec<Arrival> {
        let removed: Vec<Arrival> =
            self.arrivals.iter().filter(|arrival| should_remove(self, arrival)).cloned().collect();
        self.arrivals.retain(|arrival| !removed.contains(arrival));
        removed
    }

    /// Forgets the segments that never arrived. The next encoder will reuse their names, and must not seem late.
    pub fn forget_missing(&mut self) {
        self.history.retain(|(_, digest)| digest.is_some());
    }

    /// Makes a segment that arrives from `time` on count as new, even if its name and bytes match an earlier one.
    pub fn forget_digests(&mut self, time: WallTime) {
        let mut copies = self.remove_where(|inbox, arrival| arrival.at < time && inbox.is_repeat(arrival));
        self.stale_repeats.append(&mut copies);
        for digest in self.history.iter_mut().filter_map(|(_, digest)| digest.as_mut()) {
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

    /// Whether the encoder has ended its playlist, and none of its segments is still expected.
    pub fn has_ended(&self) -> bool {
        self.is_idle() && self.end.is_some_and(|(end, _)| end <= self.next_number)
    }

    /// Takes out the next segment in order. Returns `None` if it has not arrived or has not been examined.
    pub fn pop_ready(&mut self, now: WallTime) -> Option<ReadySegment> {
        if let Some(first) = self.first_after_restart() {
            // Nothing else may come out until this segment has been examined.
            first.info.as_ref()?;
            // The encoder was cut off between a segment and its playlist.
            let left_behind = self.unlisted().find(|arrival| arrival.at + SAME_MOMENT < first.at);
            if let Some(upload) = left_behind.map(|arrival| arrival.upload.clone()) {
                return self.pop_upload(upload);
            }
            self.start_over(first.at);
        }
        while let Some((&number, entry)) = self.listed.range(self.next_number..).next()
            // The playlists that list the earlier numbers may still be on their way.
            && (number == self.next_number || self.unlisted().next().is_none())
        {
            let entry = entry.clone();
            if let Some(arrival) = self.find_new(&entry.name) {
                arrival.info.as_ref()?;
                let upload = arrival.upload.clone();
                self.next_number = number + 1;
                self.started_over = false;
                self.break_is_pending |= entry.discontinuity;
                self.listed = self.listed.split_off(&self.next_number);
                return self.pop_upload(upload);
            }
            if self.history.iter().all(|(name, _)| *name != entry.name) {
                let mut later = self.listed.range(number..).filter_map(|(_, entry)| self.find_new(&entry.name));
                let is_over = self.end.is_some_and(|(_, at)| at + LATE_UPLOAD_WAIT <= now);
                if !is_over && !later.any(|arrival| arrival.is_overdue(now)) {
                    break;
                }
                self.remember(entry.name, None);
                self.break_is_pending = true;
            }
            self.next_number = number + 1;
        }
        if !self.unlisted().any(|arrival| arrival.is_overdue(now)) {
            return None;
        }
        // Without a playlist, the names give the order. They sort as numbers do: `9.ts` comes before `10.ts`.
        let first = self.unlisted().min_by_key(|arrival| (arrival.name.len(), &arrival.name))?;
        self.pop_upload(first.upload.clone())
    }

    fn start_over(&mut self, restarted: WallTime) {
        // Copies from before the restart could not be recognised after it.
        self.forget_digests(restarted - SAME_MOMENT);
        self.next_number = 0;
        self.started_over = false;
        self.break_is_pending = true;
        self.history.clear();
    }

    /// Returns the first segment of an encoder that has restarted, and so reuses old numbers. An encoder that reads a
    /// file also sends the same bytes again. Then only its first playlist tells a restart from a resent segment.
    fn first_after_restart(&self) -> Option<&Arrival> {
        self.listed.range(..self.next_number).enumerate().find_map(|(position, (_, entry))| {
            if self.started_over && position == 0 {
                self.find_new(&entry.name).or(self.arrivals.iter().find(|arrival| arrival.name == entry.name))
            } else {
                self.find_new(&entry.name)
            }
        })
    }

    fn is_repeat(&self, arrival: &Arrival) -> bool {
        self.history.iter().any(|(name, digest)| *name == arrival.name && digest.as_ref() == Some(&arrival.digest))
    }

    /// Returns the waiting segment of this name that is not a repeat.
    fn find_new(&self, name: &str) -> Option<&Arrival> {
        self.arrivals.iter().find(|arrival| arrival.name == name && !self.is_repeat(arrival))
    }

    fn is_listed(&self, arrival: &Arrival) -> bool {
        self.listed.values().any(|entry| entry.name == arrival.name)
    }

    fn is_of_second_rendition(&self, arrival: &Arrival) -> bool {
        self.second_playlist_at.is_some_and(|at| arrival.at <= at + SAME_MOMENT) && !self.is_listed(arrival)
    }

    fn unlisted(&self) -> impl Iterator<Item = &Arrival> {
        self.arrivals
            .iter()
            .filter(|each| !self.is_repeat(each) && !self.is_listed(each) && !self.is_of_second_rendition(each))
    }

    /// Takes this upload out of the inbox. Returns `None`, and leaves it there, if it has not been examined.
    fn pop_upload(&mut self, upload: Upload) -> Option<ReadySegment> {
        let index = self.arrivals.iter().position(|arrival| arrival.upload == upload)?;
        let info = self.arrivals[index].info.take()?;
        let arrival = self.arrivals.remove(index);
        self.remember(arrival.name.clone(), Some(arrival.digest.clone()));
        let is_last = self.end.is_some_and(|(end, _)| end == self.next_number);
        if is_last {
            self.end = None;
        }
        Some(ReadySegment { arrival, info, after_break: std::mem::take(&mut self.break_is_pending), is_last })
    }

    fn remember(&mut self, name: String, digest: Option<String>) {
        self.history.push_back((name, digest));
        self.history.drain(..self.history.len().saturating_sub(REMEMBERED_SEGMENTS));
    }
}

#[cfg(test)]
pub(super) mod tests;
