//! The record of one stream: the uploads that it accepts, when its recordings begin and end, and what it deletes.

use std::time::Duration;

use braidcast_http::{Problem, Usage};
use braidcast_jobs::Signature;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::arrival::{Arrival, Finding, LeftOut};
use super::inbox::{Inbox, ReadySegment, Rejection};
use super::recording::{Piece, Recording};
use super::trash::{Deletion, Garbage, Trash};
use crate::StreamName;
use crate::limits::{BYTE_QUOTA, INIT_QUOTA, MAX_UNSETTLED_UPLOADS, MAX_WAITING_UPLOADS, SEGMENT_QUOTA, SETTLING_TIME};

/// Everything under this prefix of the blob store is a user's own, and is never evicted.
const RECORDINGS_PREFIX: &str = "recordings/";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    /// The secret that lets an encoder publish.
    #[serde(rename = "key")]
    pub stream_key: String,
    /// This changes each time a stream of this name is created, so that an old delete cannot reach a new upload.
    #[serde(default)]
    folder_suffix: String,
    /// The record outlives the stream until its trash is empty.
    #[serde(default)]
    pub is_deleted: bool,
    #[serde(default)]
    pub reservations: Vec<Reservation>,
    pub inbox: Inbox,
    /// The time at which the latest piece arrived.
    #[serde(rename = "heard")]
    latest_piece_at: WallTime,
    /// The master playlist shows the last recording. Any earlier ones are waiting to be archived.
    pub recordings: Vec<Recording>,
    /// The left-out uploads that are waiting to be archived.
    #[serde(default)]
    pub left_out: Vec<LeftOut>,
    #[serde(default)]
    pub trash: Trash,
    /// When the recommender was last told that the stream is on air. This is `None` while it is off air.
    pub announced: Option<WallTime>,
    #[serde(default)]
    usage: QuotaUsage,
}

/// A blob that a request is about to write. If that request dies, the blob is found here and removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub blob: String,
    pub at: WallTime,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct QuotaUsage {
    bytes: Usage,
    segments: Usage,
    inits: Usage,
}

impl Stream {
    /// Resets this record for a new stream. If it held a deleted stream, whatever is still to be removed stays listed.
    pub fn begin(&mut self, key: &str, folder_suffix: &str) {
        let Self { latest_piece_at, recordings, trash, .. } = std::mem::take(self);
        *self = Self {
            stream_key: key.into(),
            folder_suffix: folder_suffix.into(),
            latest_piece_at,
            recordings,
            trash,
            ..Self::default()
        };
    }

    /// The prefix of its uploads in the blob store.
    pub fn folder(&self, name: &StreamName) -> String {
        format!("{RECORDINGS_PREFIX}{}{}/", Signature::of(&name.as_str()).short(), self.folder_suffix)
    }

    /// Checks a stream key. It compares digests, so that its timing reveals nothing about the key.
    pub fn admits(&self, key: &str) -> bool {
        !self.is_deleted && Signature::of(&self.stream_key) == Signature::of(&key)
    }

    /// The latest recording, unless that has been deleted.
    pub fn recording(&self) -> Option<&Recording> {
        self.recordings.last().filter(|recording| !self.trash.holds(recording.id))
    }

    pub fn is_on_air(&self) -> bool {
        self.recording().is_some_and(|recording| recording.ended.is_none())
    }

    /// Whether work is pending that must be finished even if no further request comes.
    pub fn is_unsettled(&self) -> bool {
        let is_waiting = !self.reservations.is_empty() || !self.inbox.is_empty() || !self.left_out.is_empty();
        is_waiting || !self.trash.is_empty()
    }

    /// Charges an upload to the quotas, and records its blob's key before the blob is written.
    pub fn reserve(&mut self, reservation: &Reservation, bytes: u64, is_init: bool) -> Result<(), Problem> {
        if self.reservations.contains(reservation) {
            return Ok(());
        }
        if self.reservations.len() + self.left_out.len() + self.trash.blobs.len() >= MAX_UNSETTLED_UPLOADS {
            return Err(Problem::unavailable("too many uploads are being stored at once"));
        }
        self.usage = QuotaUsage {
            bytes: BYTE_QUOTA.spend(self.usage.bytes, bytes, reservation.at)?,
            segments: SEGMENT_QUOTA.spend(self.usage.segments, u64::from(!is_init), reservation.at)?,
            inits: INIT_QUOTA.spend(self.usage.inits, u64::from(is_init), reservation.at)?,
        };
        self.reservations.push(reservation.clone());
        Ok(())
    }

    /// Returns false if there was no such reservation.
    pub fn remove_reservation(&mut self, reservation: &Reservation) -> bool {
        self.reservations.extract_if(.., |listed| listed == reservation).count() > 0
    }

    /// If the inbox is full because workers are failing, the segment is kept as left out instead of being refused.
    pub fn add_segment(&mut self, arrival: &Arrival, reconnect_window: Duration) -> Result<(), Rejection> {
        match self.inbox.add_segment(arrival) {
            Err(Rejection::Full) if self.inbox.is_held_up_by_workers(arrival.at) => {
                let reason = format!("workers were failing, and {MAX_WAITING_UPLOADS} segments were waiting for them");
                self.leave_out(self.inbox.with_init(arrival), reason, reconnect_window);
                Ok(())
            }
            taken => taken,
        }
    }

    /// Ignores a finding if its upload has left the inbox, or has been given another init segment since.
    pub fn note_finding(&mut self, examined: &Arrival, finding: &Finding, now: WallTime, reconnect_window: Duration) {
        if let Some((arrival, reason)) = self.inbox.note_finding(examined, finding, now) {
            self.leave_out(arrival, reason, reconnect_window);
        }
    }

    fn leave_out(&mut self, arrival: Arrival, reason: String, reconnect_window: Duration) {
        let Arrival { name: file, at, upload, init, .. } = arrival;
        let recording = self.recording().filter(|each| each.continues_at(at, reconnect_window)).map(|each| each.id);
        self.left_out.push(LeftOut { file, at, upload, init, reason, recording });
    }

    /// Does all that is due by `now`, and returns the pieces that the latest recording has gained.
    pub fn advance(&mut self, now: WallTime, reconnect_window: Duration) -> Vec<Piece> {
        let mut pieces = Vec::new();
        while let Some(segment) = self.inbox.pop_ready(now) {
            let is_last = segment.is_last;
            let recording = self.record(segment, reconnect_window);
            if recording.piece_count() == 1 {
                pieces.clear();
            }
            pieces.extend(recording.recent_pieces.last().cloned());
            if is_last {
                self.end(now);
            }
            // Repeats go after every piece. In a long backlog, the inbox would otherwise forget a segment before it
            // reached the copy.
            self.trash_repeats(now);
        }
        self.trash_repeats(now);
        for (arrival, reason) in self.inbox.remove_strays(now) {
            self.leave_out(arrival, reason.into(), reconnect_window);
        }
        let abandoned = self.reservations.extract_if(.., |reservation| reservation.at + SETTLING_TIME <= now);
        self.trash.blobs.extend(abandoned.map(|reservation| reservation.blob));

        if self.inbox.has_ended() {
            self.end(now);
        } else if self.inbox.is_idle() || self.inbox.has_been_silent_for(SETTLING_TIME, now) {
            self.end_if_silent(now, reconnect_window);
        }
        if !self.is_on_air() {
            self.inbox.forget_missing();
        }
        if let Some(ended) = self.recordings.last().and_then(|recording| recording.ended)
            && ended + reconnect_window <= now
        {
            self.inbox.forget_digests(ended + reconnect_window);
            self.trash_repeats(now);
        }
        pieces
    }

    fn trash_repeats(&mut self, now: WallTime) {
        self.trash.blobs.extend(self.inbox.remove_repeats(now).into_iter().map(|repeat| repeat.upload.blob));
    }

    /// Adds a piece to the latest recording, or begins a new one with it.
    fn record(&mut self, segment: ReadySegment, reconnect_window: Duration) -> &Recording {
        let at = segment.arrival.at;
        self.end_if_silent(at, reconnect_window);
        if self.recording().is_some_and(|recording| recording.continues_at(at, reconnect_window)) {
            self.latest_piece_at = self.latest_piece_at.max(at);
            let recording = self.recordings.last_mut().expect("it goes on");
            recording.append(segment);
            return recording;
        }
        self.end(at);
        // The time is the recording's id, so it must be later than every earlier id, whatever the fronts' clocks say.
        self.latest_piece_at = at.max(WallTime(self.latest_piece_at.0 + 1));
        self.recordings.push_mut(Recording::begin(self.latest_piece_at, segment))
    }

    fn end_if_silent(&mut self, now: WallTime, reconnect_window: Duration) {
        let between_uploads = Duration::from_secs(self.recording().map_or(0, |each| each.target_seconds.into()));
        let silence_deadline = self.latest_piece_at + between_uploads + reconnect_window;
        if silence_deadline <= now {
            self.end(silence_deadline);
        }
    }

    fn end(&mut self, at: WallTime) {
        if let Some(recording) = self.recordings.last_mut() {
            recording.end(at);
        }
    }

    /// Hides these recordings at once, from viewers and from an encoder that comes back.
    pub fn delete_recordings(&mut self, ids: &[WallTime], now: WallTime) {
        let ids: Vec<WallTime> = ids.iter().copied().filter(|id| !self.trash.holds(*id)).collect();
        if self.recording().is_some_and(|latest| ids.contains(&latest.id)) {
            self.inbox.forget_digests(now);
            self.trash_repeats(now);
        }
        if !ids.is_empty() {
            self.trash.deletions.push(Deletion { at: now, garbage: Garbage::Recordings(ids) });
        }
    }

    /// Once the latest recording is deleted, only the inbox may be keeping its init segment from being deleted too.
    pub fn release_init(&mut self, now: WallTime) {
        if self.recording().is_none() {
            self.inbox.release_init(self.latest_piece_at, now);
        }
    }

    /// Locks the encoder out and moves every upload to the trash. The recordings' own records are deleted separately.
    pub fn delete(&mut self, name: &StreamName, now: WallTime) {
        self.end(now);
        self.trash.deletions.push(Deletion { at: now, garbage: Garbage::Folder(self.folder(name)) });
        self.is_deleted = true;
        self.stream_key.clear();
        self.inbox = Inbox::default();
        self.reservations.clear();
        self.left_out.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{arrival, listing};

    /// Publishes a piece at each of `seconds`, advances to `then`, and returns each recording's `takes`.
    fn takes(seconds: &[i64], then: i64) -> Vec<Vec<u32>> {
        let mut stream = Stream::default();
        for (number, second) in (0..).zip(seconds) {
            let now = WallTime(second * 1000);
            stream.inbox.add_segment(&arrival(&number.to_string(), "", *second, now)).unwrap();
            stream.inbox.add_playlist(&listing(0..number + 1, false), now);
            stream.advance(now, Duration::from_secs(30));
        }
        stream.advance(WallTime(then * 1000), Duration::from_secs(30));
        stream.recordings.into_iter().map(|recording| recording.takes).collect()
    }

    #[test]
    fn silence_ends_a_stream_whether_or_not_anyone_was_looking() {
        assert_eq!(takes(&[0, 2, 30], 60), [[0; 0]], "still on air");
        assert_eq!(takes(&[0, 2], 40), [[2]]);
        assert_eq!(takes(&[0, 2, 50], 999), [[2, 3]], "back soon after the end");
        assert_eq!(takes(&[0, 2, 70], 999), [[2], [1]], "another broadcast");
    }

    const WINDOW: Duration = Duration::from_secs(30);

    fn publish(stream: &mut Stream, number: u64, second: i64, is_last: bool) {
        let now = WallTime(second * 1000);
        stream.inbox.add_segment(&arrival(&number.to_string(), &second.to_string(), second, now)).unwrap();
        stream.advance(now, WINDOW);
        stream.inbox.add_playlist(&listing(0..number + 1, is_last), now);
        stream.advance(now, WINDOW);
    }

    #[test]
    fn a_broadcast_whose_segments_were_all_refused_costs_the_next_nothing() {
        for is_looked_at in [true, false] {
            let mut stream = Stream::default();
            stream.inbox.add_playlist(&listing(0..5, true), WallTime(0));
            if is_looked_at {
                stream.advance(WallTime(50_000), WINDOW);
            }
            for number in 0..8 {
                publish(&mut stream, number, 100 + 2 * number as i64, number == 7);
            }
            assert_eq!(stream.recordings.iter().map(Recording::seconds).collect::<Vec<_>>(), [16.0]);
        }
    }

    #[test]
    fn nothing_joins_a_recording_that_is_being_deleted() {
        let mut stream = Stream::default();
        publish(&mut stream, 0, 100, true);
        stream.delete_recordings(&[stream.recordings[0].id], WallTime(101_000));
        publish(&mut stream, 0, 102, false);
        assert!(stream.is_on_air() && stream.recordings.iter().all(|recording| recording.piece_count() == 1));
    }

    #[test]
    fn the_same_bytes_are_a_new_broadcast_once_their_recording_is_deleted_or_long_over() {
        for (is_deleted, second_start) in [(true, 5), (false, 100)] {
            let mut stream = Stream::default();
            let broadcast = |stream: &mut Stream, start: i64| {
                let now = WallTime(start * 1000);
                for number in 0..3 {
                    stream.add_segment(&arrival(&number.to_string(), "same", 2 * number, now), WINDOW).unwrap();
                    stream.advance(now, WINDOW);
                }
                stream.inbox.add_playlist(&listing(0..3, true), now);
                stream.advance(now, WINDOW);
            };
            broadcast(&mut stream, 1);
            if is_deleted {
                stream.delete_recordings(&[stream.recordings[0].id], WallTime(2000));
            }
            broadcast(&mut stream, second_start);
            assert_eq!(stream.recordings.iter().map(Recording::seconds).collect::<Vec<_>>(), [6.0, 6.0]);
        }
    }

    #[test]
    fn a_full_inbox_refuses_a_sender_that_is_too_fast_but_keeps_what_comes_while_workers_fail() {
        let one_too_many = |seconds_apart: i64| {
            let mut stream = Stream::default();
            let mut take = |number: u64| stream.add_segment(&unexamined(number, seconds_apart * number as i64), WINDOW);
            let taken = (0..=MAX_WAITING_UPLOADS as u64).try_for_each(&mut take);
            (taken, stream.left_out.len())
        };
        assert_eq!([0, 2].map(one_too_many), [(Err(Rejection::Full), 0), (Ok(()), 1)]);
    }

    fn unexamined(number: u64, second: i64) -> Arrival {
        Arrival { info: None, ..arrival(&number.to_string(), "", second, WallTime(second * 1000)) }
    }

    #[test]
    fn a_late_examiner_cannot_take_back_a_recorded_piece() {
        let mut stream = Stream::default();
        publish(&mut stream, 0, 100, false);
        let examined = Arrival { upload: stream.recordings[0].recent_pieces[0].upload.clone(), ..unexamined(0, 100) };
        let before = stream.clone();
        stream.note_finding(&examined, &Finding::Unplayable("it is damaged".into()), WallTime(101_000), WINDOW);
        assert_eq!(stream, before);
    }

    /// Workers fail on the first upload for ten minutes. Returns how many uploads are left out.
    fn left_out_if_workers_fail(others_are_examined: bool) -> usize {
        let mut stream = Stream::default();
        let first = unexamined(0, 0);
        stream.inbox.add_segment(&first).unwrap();
        for second in (2..600).step_by(2) {
            let now = WallTime(second * 1000);
            let later = unexamined(second as u64, second);
            stream.inbox.add_segment(&later).unwrap();
            let finding = match arrival("", "", second, now).info {
                Some(info) if others_are_examined => Finding::Playable(info),
                _ => Finding::WorkersFailed,
            };
            stream.note_finding(&later, &finding, now, WINDOW);
            stream.note_finding(&first, &Finding::WorkersFailed, now, WINDOW);
        }
        assert!(stream.trash.is_empty());
        stream.left_out.len()
    }

    #[test]
    fn an_upload_is_passed_over_only_if_workers_fail_on_it_alone() {
        assert_eq!([false, true].map(left_out_if_workers_fail), [0, 1]);
    }
}
