//! The record of one stream, and when its recordings begin and end. No I/O.

use std::time::Duration;

use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::inbox::{Arrival, Inbox};
use super::recording::{Piece, Recording};
use crate::limits::MAX_RECORDING;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub key: String,
    pub inbox: Inbox,
    /// When the latest piece came.
    heard: WallTime,
    /// The last is the one that the master playlist shows. Any before it are on their way to records of their own.
    pub recordings: Vec<Recording>,
    /// When the recommender was last told that it is on air, if it is.
    pub announced: Option<WallTime>,
}

/// What advancing did, for the caller to act on once the stream is stored.
#[derive(Default)]
pub struct Advanced {
    /// Of the latest recording.
    pub pieces: Vec<Piece>,
    pub useless: Vec<Arrival>,
}

impl Stream {
    pub fn new(key: String) -> Self {
        Self { key, inbox: Inbox::default(), heard: WallTime(0), recordings: Vec::new(), announced: None }
    }

    pub fn recording(&self) -> Option<&Recording> {
        self.recordings.last()
    }

    pub fn is_on_air(&self) -> bool {
        self.recording().is_some_and(|recording| recording.ended.is_none())
    }

    /// Does all that is due. Nothing runs between requests, so this is how time passes for a stream.
    pub fn advance(&mut self, now: WallTime, reconnect_window: Duration, advanced: &mut Advanced) {
        while let Some(turn) = self.inbox.next_turn(now) {
            let (at, is_last) = (turn.arrival.at, turn.is_last);
            self.end_if_silent(at, reconnect_window);
            self.heard = self.heard.max(at);
            let goes_on = |recording: &&mut Recording| {
                recording.ended.is_none_or(|ended| at < ended + reconnect_window)
                    && recording.seconds() < MAX_RECORDING.as_secs_f64()
            };
            let recording = match self.recordings.last_mut().filter(goes_on) {
                Some(recording) => {
                    recording.append(turn);
                    recording
                }
                None => {
                    self.end(at);
                    advanced.pieces.clear();
                    self.recordings.push_mut(Recording::begin(at, turn))
                }
            };
            advanced.pieces.extend(recording.latest.last().cloned());
            if is_last {
                self.end(now);
            }
        }
        advanced.useless.extend(self.inbox.take_useless(now));
        if self.inbox.has_ended() {
            self.end(now);
        } else if self.inbox.is_idle() {
            self.end_if_silent(now, reconnect_window);
        }
        if !self.is_on_air() {
            self.inbox.forget_missing();
        }
    }

    /// Puts a recording that has ended beyond the reach of an encoder that comes back, so that it can be deleted.
    pub fn close(&mut self, id: WallTime) {
        for recording in self.recordings.iter_mut().filter(|recording| recording.id == id) {
            recording.ended = recording.ended.map(|_| WallTime(0));
        }
    }

    fn end_if_silent(&mut self, now: WallTime, reconnect_window: Duration) {
        let between_uploads = Duration::from_secs(self.recording().map_or(0, |each| each.target_seconds.into()));
        let given_up = self.heard + between_uploads + reconnect_window;
        if given_up <= now {
            self.end(given_up);
        }
    }

    fn end(&mut self, at: WallTime) {
        self.recordings.last_mut().into_iter().for_each(|recording| recording.end(at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::live::inbox::tests::{arrival, listing};

    /// A piece comes at each of these seconds, and someone looks at `then`. Each recording's takes, by their ends.
    fn takes(seconds: &[i64], then: i64) -> Vec<Vec<u32>> {
        let mut stream = Stream::new(String::new());
        for (number, second) in (0..).zip(seconds) {
            let now = WallTime(second * 1000);
            stream.inbox.take_segment(&arrival(&number.to_string(), "", *second, now)).unwrap();
            stream.inbox.take_playlist(&listing(0..number + 1, false), now);
            stream.advance(now, Duration::from_secs(30), &mut Advanced::default());
        }
        stream.advance(WallTime(then * 1000), Duration::from_secs(30), &mut Advanced::default());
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
        stream.inbox.take_segment(&arrival(&number.to_string(), &second.to_string(), second, now)).unwrap();
        stream.advance(now, WINDOW, &mut Advanced::default());
        stream.inbox.take_playlist(&listing(0..number + 1, is_last), now);
        stream.advance(now, WINDOW, &mut Advanced::default());
    }

    #[test]
    fn a_broadcast_whose_segments_were_all_refused_costs_the_next_nothing() {
        for is_looked_at in [true, false] {
            let mut stream = Stream::new(String::new());
            stream.inbox.take_playlist(&listing(0..5, true), WallTime(0));
            if is_looked_at {
                stream.advance(WallTime(50_000), WINDOW, &mut Advanced::default());
            }
            (0..8).for_each(|number| publish(&mut stream, number, 100 + 2 * number as i64, number == 7));
            assert_eq!(stream.recordings.iter().map(Recording::seconds).collect::<Vec<_>>(), [16.0]);
        }
    }

    #[test]
    fn nothing_joins_a_recording_that_is_being_deleted() {
        let mut stream = Stream::new(String::new());
        publish(&mut stream, 0, 100, true);
        stream.close(stream.recordings[0].id);
        publish(&mut stream, 0, 102, false);
        stream.close(stream.recordings[1].id);
        assert!(stream.is_on_air() && stream.recordings.iter().all(|recording| recording.piece_count() == 1));
    }
}
