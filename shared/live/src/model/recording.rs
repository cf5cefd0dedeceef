//! Places a broadcast's pieces on one continuous timeline, whatever breaks the encoder's clock has.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use braidcast_jobs::{Role, Source, Upload};
use braidcast_media::live::{Anchor, EncoderTime, PiecePosition, UploadInfo, audio_frame_rate};
use braidcast_media::{FrameRate, Grid, Size};
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::inbox::ReadySegment;
use crate::StreamName;
use crate::limits::{MAX_INITS_PER_RECORDING, MAX_RECORDING};

/// A piece may start this far from the end of the last without a break. Dropped frames and open GOPs cause that.
const SEAM_SECONDS: RangeInclusive<f64> = -0.25..=1.0;
/// A longer piece is split, so that no segment's rounded duration exceeds the smallest target duration.
const LONGEST_SEGMENT_SECONDS: f64 = 2.45;
/// Players stay a few target durations behind, so the target follows how often the encoder uploads.
const TARGET_SECONDS: RangeInclusive<u32> = 2..=10;
/// An AAC frame depends on the audio just after it. So the last few frames of a piece are encoded with the next piece.
const AUDIO_FRAMES_HELD_BACK: u32 = 4;
/// Audio that is further behind the video than this has stopped, and is not waited for.
const MAX_AUDIO_LAG: EncoderTime = EncoderTime::SECOND;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// The time at which the recording began. It also serves as its id.
    pub id: WallTime,
    pub rate: FrameRate,
    pub target_seconds: u32,
    #[serde(rename = "opening")]
    first_uploads: Vec<Upload>,
    /// The blob keys of its pieces' init segments. This is `None` in a recording of format 1.
    pub inits: Option<Vec<String>>,
    /// The piece count at the end of each *take*. An encoder that comes back soon after an end begins another take.
    pub takes: Vec<u32>,
    pub ended: Option<WallTime>,
    /// How many pieces come before `recent_pieces`. They are stored in separate records, called pages.
    #[serde(rename = "filed")]
    pub archived_count: u32,
    /// The pieces that have not been archived. There is always at least one.
    #[serde(rename = "latest")]
    pub recent_pieces: Vec<Piece>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub upload: Upload,
    pub init: Option<Upload>,
    /// The previous piece's upload, unless a break lies between them. This piece's audio begins in that upload.
    before: Option<Upload>,
    size: Size,
    anchor: Anchor,
    /// Its video frames and its AAC frames, counted from the recording's start.
    #[serde(rename = "pictures")]
    frames: Range<u32>,
    #[serde(rename = "sound")]
    audio_frames: Range<u32>,
    pub segments: Range<u32>,
    /// How many breaks there have been, including one just before it.
    pub breaks: u32,
    /// When its first frame was sent.
    pub sent: WallTime,
}

impl Recording {
    pub fn begin(id: WallTime, segment: ReadySegment) -> Self {
        let rate = segment.info.rate;
        let seconds = (segment.info.video.end - segment.info.video.start).seconds().round() as u32;
        Self {
            id,
            rate,
            target_seconds: seconds.clamp(*TARGET_SECONDS.start(), *TARGET_SECONDS.end()),
            first_uploads: segment.arrival.uploads().expect("it has been examined"),
            inits: Some(segment.arrival.init.iter().map(|init| init.blob.clone()).collect()),
            takes: Vec::new(),
            ended: None,
            archived_count: 0,
            recent_pieces: vec![Piece::after(None, segment, rate)],
        }
    }

    /// Whether an upload that comes at this time still belongs to this recording.
    pub fn continues_at(&self, time: WallTime, reconnect_window: Duration) -> bool {
        self.ended.is_none_or(|ended| time < ended + reconnect_window)
            && self.seconds() < MAX_RECORDING.as_secs_f64()
            && self.inits.as_ref().is_none_or(|inits| inits.len() < MAX_INITS_PER_RECORDING)
    }

    pub fn append(&mut self, mut segment: ReadySegment) {
        if let (Some(inits), Some(init)) = (&mut self.inits, &segment.arrival.init)
            && !inits.contains(&init.blob)
        {
            inits.push(init.blob.clone());
        }
        let had_ended = self.ended.take().is_some();
        segment.after_break |= had_ended;
        self.recent_pieces.push(Piece::after(self.recent_pieces.last(), segment, self.rate));
    }

    pub fn end(&mut self, at: WallTime) {
        if self.ended.is_none() {
            self.takes.push(self.piece_count());
            self.ended = Some(at);
        }
    }

    pub fn piece_count(&self) -> u32 {
        self.archived_count + self.recent_pieces.len() as u32
    }

    pub fn seconds(&self) -> f64 {
        self.rate.seconds(self.recent_pieces.last().map_or(0, |piece| piece.frames.end))
    }

    /// Returns the first piece as a source. Its description applies to the whole recording, except for the cuts.
    pub fn first_source(&self, name: &StreamName) -> Source {
        let role = Role::FirstPiece { recording: self.id, rate: self.rate };
        Source::live(name.video_key(), self.first_uploads.clone(), role)
    }
}

/// Converts `time` on the encoder's clock to time since the recording's start. The clock may wrap, so this picks the
/// result that is nearest to `expected`.
fn elapsed(anchor: Anchor, time: EncoderTime, expected: EncoderTime) -> EncoderTime {
    time - anchor.origin - anchor.wrapped(time, expected)
}

/// The fewest segments that a piece can be cut into, if none may be too long.
fn segment_count(frames: u32, audio_frames: u32, rate: FrameRate) -> u32 {
    let seconds = rate.seconds(frames).max(audio_frame_rate().seconds(audio_frames));
    let most = frames.min(audio_frames);
    // Cutting at whole frames can make a segment one frame longer than its share.
    let longest = |count: u32| seconds / f64::from(count) + rate.seconds(u32::from(count > 1));
    (1..most).find(|count| longest(*count) <= LONGEST_SEGMENT_SECONDS).unwrap_or(most)
}

impl Piece {
    fn after(last: Option<&Self>, segment: ReadySegment, rate: FrameRate) -> Self {
        let first_frame = last.map_or(0, |last| last.frames.end);
        let first_audio_frame = last.map_or(0, |last| last.audio_frames.end);
        let first_segment = last.map_or(0, |last| last.segments.end);
        let start = EncoderTime::of_frames(first_frame, rate);
        let before = last.filter(|last| last.leads_into(&segment, start));
        let ReadySegment { arrival, info: UploadInfo { size, video, audio, .. }, is_last, .. } = segment;
        let new_anchor = Anchor { origin: video.start - start, audio_phase: audio.map(|audio| audio.phase) };
        let anchor = before.map_or(new_anchor, |before| before.anchor);

        let frames = first_frame..elapsed(anchor, video.end, start).nearest_frame(rate).max(first_frame + 1);
        let end = EncoderTime::of_frames(frames.end, rate);
        let held_back = EncoderTime::of_frames(AUDIO_FRAMES_HELD_BACK, audio_frame_rate());
        let audio_end = match audio {
            Some(audio) if !is_last => (elapsed(anchor, audio.end, start) - held_back).clamp(end - MAX_AUDIO_LAG, end),
            _ => end,
        };
        let audio_frames = first_audio_frame..audio_end.nearest_frame(audio_frame_rate()).max(first_audio_frame + 1);
        let segment_count = segment_count(frames.len() as u32, audio_frames.len() as u32, rate);

        // Without a break, a piece's date follows from the previous piece's, so that the playlist's dates never jump.
        let by_arrival = arrival.at - Duration::from_secs_f64(rate.seconds(frames.len() as u32));
        let sent = match (before, last) {
            (Some(before), _) => before.sent_until(rate),
            (None, Some(last)) => last.sent_until(rate).max(by_arrival),
            (None, None) => by_arrival,
        };
        Self {
            upload: arrival.upload,
            init: arrival.init,
            before: before.map(|before| before.upload.clone()),
            size,
            anchor,
            frames,
            audio_frames,
            segments: first_segment..first_segment + segment_count,
            breaks: last.map_or(0, |last| last.breaks + u32::from(before.is_none())),
            sent,
        }
    }

    /// Whether the next upload follows this piece, which ends at `end`, without a break.
    fn leads_into(&self, next: &ReadySegment, end: EncoderTime) -> bool {
        let gap = elapsed(self.anchor, next.info.video.start, end) - end;
        let is_alike = self.size == next.info.size && self.init == next.arrival.init;
        is_alike && !next.after_break && SEAM_SECONDS.contains(&gap.seconds())
    }

    fn sent_until(&self, rate: FrameRate) -> WallTime {
        self.sent + Duration::from_millis((rate.seconds(self.frames.len() as u32) * 1000.0).round() as u64)
    }

    pub fn follows_break(&self) -> bool {
        self.before.is_none() && self.breaks > 0
    }

    pub fn position(&self, rate: FrameRate) -> PiecePosition {
        let count = self.segments.len() as u32;
        let cuts = |span: &Range<u32>| (0..=count).map(|cut| span.start + span.len() as u32 * cut / count).collect();
        PiecePosition {
            anchor: self.anchor,
            first_segment: self.segments.start,
            video: Grid { rate, cuts: cuts(&self.frames) },
            audio: Grid { rate: audio_frame_rate(), cuts: cuts(&self.audio_frames) },
        }
    }

    /// `first` is the recording's [first source](Recording::first_source).
    pub fn source(&self, first: &Source, position: PiecePosition) -> Source {
        let uploads = self.init.iter().chain(&self.before).chain([&self.upload]).cloned().collect();
        Source::live(first.video().into(), uploads, Role::Piece { first: first.clone(), position })
    }
}

#[cfg(test)]
mod tests {
    use braidcast_media::live::AudioExtent;

    use super::*;
    use crate::model::arrival;

    const SECOND: i64 = EncoderTime::SECOND.0;

    fn record(spans: impl IntoIterator<Item = (i64, i64)>) -> Recording {
        let mut segments = spans.into_iter().map(|(start, length)| {
            let mut arrival = arrival("", "", 0, WallTime(0));
            let audio = Some(AudioExtent { end: EncoderTime(start + length - SECOND / 10), phase: 0 });
            let info = UploadInfo {
                video: EncoderTime(start)..EncoderTime(start + length),
                audio,
                ..arrival.info.take().unwrap()
            };
            ReadySegment { arrival, info, after_break: false, is_last: false }
        });
        let mut recording = Recording::begin(WallTime(0), segments.next().unwrap());
        for segment in segments {
            recording.append(segment);
        }
        recording
    }

    #[test]
    fn a_jump_is_a_break_and_the_wrap_is_none() {
        let starts = [(1 << 33) - 3 * SECOND, (1 << 33) - SECOND, SECOND, 500 * SECOND, 502 * SECOND, 0];
        let recording = record(starts.map(|start| (start, 2 * SECOND)));
        assert_eq!(recording.recent_pieces.iter().map(|piece| piece.breaks).collect::<Vec<_>>(), [0, 0, 0, 1, 1, 2]);
        assert_eq!(recording.seconds(), 12.0);
    }

    #[test]
    fn any_pieces_give_segments_that_join_up_and_keep_to_the_target_duration() {
        let mut random = fastrand::Rng::with_seed(5);
        let spans = (0..5000).scan(0, |clock: &mut i64, _| {
            let length = if random.u8(..4) == 0 { random.i64(1..SECOND / 10) } else { random.i64(1..12 * SECOND) };
            *clock += length + if random.u8(..4) == 0 { random.i64(-2 * SECOND..2 * SECOND) } else { 0 };
            Some((*clock - length, length))
        });
        let recording = record(spans);
        let mut ends = [0, 0];
        for piece in &recording.recent_pieces {
            let position = piece.position(recording.rate);
            for (grid, end) in [position.audio, position.video].into_iter().zip(&mut ends) {
                assert_eq!(std::mem::replace(end, *grid.cuts.last().unwrap()), grid.cuts[0]);
                assert!(grid.segments().all(|segment| (0.001..2.5).contains(&grid.seconds(segment))), "{grid:?}");
            }
        }
    }

    #[test]
    fn the_wrap_may_fall_anywhere() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let first = (1 << 33) - random.i64(0..20 * SECOND);
            let length = 3000 * random.i64(15..120);
            // FFmpeg gives times just before the wrap as they are, or as negative ones.
            let starts = (0..12).map(|number| (first + number * length) % (1 << 33) - (random.i64(0..2) << 33));
            let recording = record(starts.map(|start| (start, length)));
            let last = recording.recent_pieces.last().unwrap();
            assert_eq!((last.breaks, i64::from(last.frames.end)), (0, 12 * length / 3000));
        }
    }
}
