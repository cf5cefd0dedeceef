//! A broadcast's pieces on one timeline of ours, which runs on through every break in the encoder's. No I/O.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use braidcast_jobs::{Role, Source, Upload};
use braidcast_media::live::{Anchor, Contents, Place, TICKS_PER_SECOND, Ticks, sound_frame_rate};
use braidcast_media::{FrameRate, Grid, Ladder, Size};
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::inbox::Turn;
use crate::StreamName;
use crate::limits::{MAX_INITS_PER_RECORDING, MAX_RECORDING};

const SECOND: Ticks = TICKS_PER_SECOND as Ticks;
/// How far from the end of one piece the next may start without a break: dropped frames, or an open GOP.
const SEAM: RangeInclusive<Ticks> = -SECOND / 4..=SECOND;
/// A longer piece is cut, so that every segment rounds to at most the least target duration.
const LONGEST_SEGMENT_SECONDS: f64 = 2.45;
/// Players stay a few of these behind, so it follows how often the encoder uploads.
const TARGET_SECONDS: RangeInclusive<u32> = 2..=10;
/// An AAC frame depends on the sound just after it, which the next piece brings. So this many are left for that one.
const SOUND_HELD_BACK: u32 = 4;
/// Sound that is further behind the picture than this has stopped, and is not waited for.
const MOST_SOUND_LAG: Ticks = SECOND;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// When it began, which also names it.
    pub id: WallTime,
    pub rate: FrameRate,
    pub target_seconds: u32,
    opening: Vec<Upload>,
    /// The keys of its pieces' init segments. Format 1 has no such list.
    pub inits: Option<Vec<String>>,
    /// How many pieces it had each time that it ended. An encoder that comes back soon adds a *take*.
    pub takes: Vec<u32>,
    pub ended: Option<WallTime>,
    /// How many pieces come before `latest`. They are in records of their own.
    pub filed: u32,
    /// Never empty.
    pub latest: Vec<Piece>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub upload: Upload,
    pub init: Option<Upload>,
    /// The piece that it follows without a break, where its sound begins.
    before: Option<Upload>,
    size: Size,
    anchor: Anchor,
    /// In frames, and in AAC frames, from the recording's start.
    pictures: Range<u32>,
    sound: Range<u32>,
    pub segments: Range<u32>,
    /// How many breaks there have been, with any just before it.
    pub breaks: u32,
    /// When its first picture was sent.
    pub sent: WallTime,
}

impl Recording {
    pub fn begin(id: WallTime, turn: Turn) -> Self {
        let Contents { rate, ref pictures, .. } = turn.contents;
        let seconds = ((pictures.end - pictures.start + SECOND / 2) / SECOND) as u32;
        Self {
            id,
            rate,
            target_seconds: seconds.clamp(*TARGET_SECONDS.start(), *TARGET_SECONDS.end()),
            opening: turn.arrival.uploads().expect("it has been examined"),
            inits: Some(turn.arrival.init.iter().map(|init| init.key.clone()).collect()),
            takes: Vec::new(),
            ended: None,
            filed: 0,
            latest: vec![Piece::after(None, turn, rate)],
        }
    }

    /// Whether an upload that comes at this time still belongs to it.
    pub fn goes_on_at(&self, time: WallTime, reconnect_window: Duration) -> bool {
        self.ended.is_none_or(|ended| time < ended + reconnect_window)
            && self.seconds() < MAX_RECORDING.as_secs_f64()
            && self.inits.as_ref().is_none_or(|inits| inits.len() < MAX_INITS_PER_RECORDING)
    }

    pub fn append(&mut self, mut turn: Turn) {
        if let (Some(inits), Some(init)) = (&mut self.inits, &turn.arrival.init)
            && !inits.contains(&init.key)
        {
            inits.push(init.key.clone());
        }
        turn.after_break |= self.ended.take().is_some();
        self.latest.push(Piece::after(self.latest.last(), turn, self.rate));
    }

    pub fn end(&mut self, at: WallTime) {
        if self.ended.is_none() {
            self.takes.push(self.piece_count());
            self.ended = Some(at);
        }
    }

    pub fn piece_count(&self) -> u32 {
        self.filed + self.latest.len() as u32
    }

    pub fn seconds(&self) -> f64 {
        self.rate.seconds(self.latest.last().map_or(0, |piece| piece.pictures.end))
    }

    /// Its description is that of the whole recording, but for the cuts.
    pub fn opening(&self, name: &StreamName, ladder: &Ladder) -> Source {
        Source::live(
            name.key(),
            self.opening.clone(),
            Role::Opening { recording: self.id, rate: self.rate },
            ladder.clone(),
        )
    }
}

impl Piece {
    fn after(last: Option<&Self>, Turn { arrival, contents, after_break, is_last }: Turn, rate: FrameRate) -> Self {
        let (first_frame, first_sound, first_segment) =
            last.map_or((0, 0, 0), |last| (last.pictures.end, last.sound.end, last.segments.end));
        let start = rate.nearest_tick(first_frame);
        let elapsed = |anchor: Anchor, time: Ticks| time - anchor.origin - anchor.wrapped(time, start);
        let before = last.filter(|last| {
            let is_alike = last.size == contents.size && last.init == arrival.init;
            is_alike && !after_break && SEAM.contains(&(elapsed(last.anchor, contents.pictures.start) - start))
        });
        let anew =
            Anchor { origin: contents.pictures.start - start, sound_phase: contents.sound.map(|sound| sound.phase) };
        let anchor = before.map_or(anew, |before| before.anchor);

        let pictures = first_frame..rate.nearest_frame(elapsed(anchor, contents.pictures.end)).max(first_frame + 1);
        let (end, sound_rate) = (rate.nearest_tick(pictures.end), sound_frame_rate());
        let heard = contents.sound.filter(|_| !is_last).map(|sound| elapsed(anchor, sound.end));
        let heard = heard
            .map_or(end, |heard| (heard - sound_rate.nearest_tick(SOUND_HELD_BACK)).clamp(end - MOST_SOUND_LAG, end));
        let sound = first_sound..sound_rate.nearest_frame(heard).max(first_sound + 1);

        let [frames, sound_frames] = [&pictures, &sound].map(|range| range.end - range.start);
        let seconds = rate.seconds(frames).max(sound_rate.seconds(sound_frames));
        let count = (1..frames.min(sound_frames))
            .find(|count| seconds / f64::from(*count) + rate.seconds(u32::from(*count > 1)) <= LONGEST_SEGMENT_SECONDS);
        let sent = WallTime(arrival.at.0 - (rate.seconds(frames) * 1000.0) as i64);
        let due = |last: &Self| last.sent + Duration::from_secs_f64(rate.seconds(last.pictures.len() as u32) + 0.0005);
        Self {
            upload: arrival.upload,
            init: arrival.init,
            before: before.map(|before| before.upload.clone()),
            size: contents.size,
            anchor,
            pictures,
            sound,
            segments: first_segment..first_segment + count.unwrap_or(frames.min(sound_frames)),
            breaks: last.map_or(0, |last| last.breaks + u32::from(before.is_none())),
            sent: before.map_or_else(|| last.map_or(sent, |last| due(last).max(sent)), due),
        }
    }

    pub fn follows_break(&self) -> bool {
        self.before.is_none() && self.breaks > 0
    }

    pub fn place(&self, rate: FrameRate) -> Place {
        let count = self.segments.len() as u32;
        let cuts = |span: &Range<u32>| (0..=count).map(|cut| span.start + span.len() as u32 * cut / count).collect();
        let pictures = Grid { rate, cuts: cuts(&self.pictures) };
        Place { anchor: self.anchor, first_segment: self.segments.start, pictures, sound_cuts: cuts(&self.sound) }
    }

    pub fn source(&self, opening: &Source, place: Place) -> Source {
        let uploads = self.init.iter().chain(&self.before).chain([&self.upload]).cloned().collect();
        let role = Role::Piece { opening: opening.clone(), place };
        Source::live(opening.key.clone(), uploads, role, opening.ladder.clone())
    }
}

#[cfg(test)]
mod tests {
    use braidcast_media::live::Sound;

    use super::*;
    use crate::model::arrival;

    fn record(spans: impl IntoIterator<Item = (Ticks, Ticks)>) -> Recording {
        let mut turns = spans.into_iter().map(|(start, length)| {
            let mut arrival = arrival("", "", 0, WallTime(0));
            let sound = Some(Sound { end: start + length - SECOND / 10, phase: 0 });
            let contents = Contents { pictures: start..start + length, sound, ..arrival.contents.take().unwrap() };
            Turn { arrival, contents, after_break: false, is_last: false }
        });
        let mut recording = Recording::begin(WallTime(0), turns.next().unwrap());
        turns.for_each(|turn| recording.append(turn));
        recording
    }

    #[test]
    fn a_jump_is_a_break_and_the_wrap_is_none() {
        let starts = [(1 << 33) - 3 * SECOND, (1 << 33) - SECOND, SECOND, 500 * SECOND, 502 * SECOND, 0];
        let recording = record(starts.map(|start| (start, 2 * SECOND)));
        assert_eq!(recording.latest.iter().map(|piece| piece.breaks).collect::<Vec<_>>(), [0, 0, 0, 1, 1, 2]);
        assert_eq!(recording.seconds(), 12.0);
    }

    #[test]
    fn any_pieces_give_segments_that_join_up_and_keep_to_the_target_duration() {
        let mut random = fastrand::Rng::with_seed(5);
        let spans = (0..5000).scan(0, |clock: &mut Ticks, _| {
            let length = if random.u8(..4) == 0 { random.i64(1..SECOND / 10) } else { random.i64(1..12 * SECOND) };
            *clock += length + if random.u8(..4) == 0 { random.i64(-2 * SECOND..2 * SECOND) } else { 0 };
            Some((*clock - length, length))
        });
        let (recording, mut ends) = (record(spans), [0, 0]);
        for piece in &recording.latest {
            let place = piece.place(recording.rate);
            for (grid, end) in [place.sound(), place.pictures].into_iter().zip(&mut ends) {
                assert_eq!(std::mem::replace(end, *grid.cuts.last().unwrap()), grid.cuts[0]);
                assert!(grid.segments().all(|segment| (0.001..2.5).contains(&grid.seconds(segment))), "{grid:?}");
            }
        }
    }

    #[test]
    fn the_wrap_may_fall_anywhere() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let (first, length) = ((1 << 33) - random.i64(0..20 * SECOND), 3000 * random.i64(15..120));
            // FFmpeg gives times just before the wrap as they are, or as negative ones.
            let starts = (0..12).map(|number| (first + number * length) % (1 << 33) - (random.i64(0..2) << 33));
            let recording = record(starts.map(|start| (start, length)));
            let last = recording.latest.last().unwrap();
            assert_eq!((last.breaks, i64::from(last.pictures.end)), (0, 12 * length / 3000));
        }
    }
}
