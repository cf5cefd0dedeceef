//! Tests of the order in which an inbox releases segments.

use braidcast_media::live::EncoderTime;
use braidcast_media::{FrameRate, Size};

use super::*;

/// Returns an examined segment that begins at `start` seconds and lasts two.
pub fn arrival(name: &str, digest: &str, start: i64, at: WallTime) -> Arrival {
    let size = Size { width: 64, height: 36 };
    let video = EncoderTime(start * 90_000)..EncoderTime((start + 2) * 90_000);
    Arrival {
        name: name.into(),
        digest: digest.into(),
        upload: Upload { blob: fastrand::u64(..).to_string(), size: 1 },
        at,
        needs_init: false,
        init: None,
        info: Some(UploadInfo { size, rate: FrameRate::new(30, 1), video, audio: None }),
        strikes: None,
    }
}

pub fn listing(numbers: std::ops::Range<u64>, is_last: bool) -> EncoderPlaylist {
    let entries =
        numbers.clone().map(|number| PlaylistEntry { name: number.to_string(), discontinuity: false }).collect();
    EncoderPlaylist { end: numbers.end, entries, is_last }
}

/// Runs a script against an inbox, and returns the segments in the order in which they come out.
///
/// | In the script | Means |
/// |---|---|
/// | `a3` | Segment 3 arrives, with the bytes of take `a` |
/// | `0-3` | A playlist of segments 0 to 3 arrives. With a dot after it, it is the last playlist |
/// | `pause` | A second passes |
/// | `wait` | The wait for a late upload runs out |
///
/// In the result, `|` is a break, `.` is the end, and `!` is a rejected upload.
fn order(script: &str) -> String {
    let mut inbox = Inbox::default();
    let mut now = WallTime(0);
    let mut released = Vec::new();
    for step in script.split(' ') {
        if step == "wait" {
            now = now + LATE_UPLOAD_WAIT;
        } else if step == "pause" {
            now = now + 2 * SAME_MOMENT;
        } else if let Some((first, last)) = step.trim_end_matches('.').split_once('-') {
            let numbers = first.parse().unwrap()..last.parse::<u64>().unwrap() + 1;
            inbox.add_playlist(&listing(numbers, step.ends_with('.')), now);
        } else if inbox.add_segment(&arrival(&step[1..], step, 0, now)).is_err() {
            released.push("!".into());
        }
        while let Some(ReadySegment { arrival, after_break, is_last, .. }) = inbox.pop_ready(now) {
            released.push(format!(
                "{}{}{}",
                if after_break { "|" } else { "" },
                arrival.digest,
                if is_last { "." } else { "" }
            ));
        }
        inbox.remove_repeats(now);
    }
    released.join(" ") + if inbox.has_ended() { "." } else { "" }
}

#[test]
fn the_playlist_gives_the_order() {
    assert_eq!(order("a0 0-0 a1 0-1 a2 0-2."), "a0 a1 a2.");
    assert_eq!(order("a2 0-2. a1 0-0 a0 0-1"), "a0 a1 a2.");
    assert_eq!(order("a0 a1 a2 2-2 0-1"), "a0 a1 a2");
    assert_eq!(order("a700 700-700 a701 700-701"), "a700 a701");
    assert_eq!(order("a0 0-0 0-0."), "a0.");
}

#[test]
fn a_segment_that_comes_twice_counts_once() {
    assert_eq!(order("a0 a0 0-0 a0 0-0 a1 0-1 a0 a1 0-1 a2 0-2. a2 0-2. wait"), "a0 a1 a2..");
}

#[test]
fn a_missing_segment_is_awaited_and_then_passed_over() {
    assert_eq!(order("a0 a2 0-2 a1"), "a0 a1 a2");
    assert_eq!(order("a0 a2 0-2 wait a1 a3 0-3"), "a0 |a2 ! a3");
    assert_eq!(order("a0 0-1 wait wait a1"), "a0 a1");
    assert_eq!(order("a0 0-1. wait"), "a0.");
}

#[test]
fn a_segment_that_no_playlist_names_is_kept() {
    assert_eq!(order("a10 a9 wait"), "a9 a10");
    assert_eq!(order("a0 0-0 a1 wait a2 0-2"), "a0 a1 a2");
}

#[test]
fn an_encoder_may_start_again_at_zero() {
    assert_eq!(order("a0 a1 0-1 b0 0-0 b1 0-1"), "a0 a1 |b0 b1");
    assert_eq!(order("a0 a1 0-1. 0-0 b0 0-1. b1"), "a0 a1. |b0 b1.");
    assert_eq!(order("a0 0-0 b0 b1 b2 0-2"), "a0 |b0 b1 b2");
    assert_eq!(order("a0 a1 0-1 a0 0-0 a1 0-1"), "a0 a1 |a0 a1", "with the same file");
    assert_eq!(order("a0 a1 0-1 a1 pause b0 0-0 wait"), "a0 a1 |b0", "after sending a segment twice");
}

#[test]
fn any_order_of_arrival_gives_the_same_recording() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..500 {
        let mut steps: Vec<_> = "a0 a1 a2 a3 a4 a2 a3 0-0 0-1 0-2 0-3 0-4.".split(' ').collect();
        random.shuffle(&mut steps);
        let released = order(&(steps.join(" ") + " wait"));
        assert_eq!(released.replace('.', ""), "a0 a1 a2 a3 a4", "{steps:?}");
    }
}

#[test]
fn a_fragment_that_overtakes_its_init_segment_is_examined_with_it() {
    let old = Upload { blob: "old".into(), size: 1 };
    let new = Upload { blob: "new".into(), size: 1 };
    let mut inbox = Inbox::default();
    inbox.set_init(&old, WallTime(0));
    for (name, at) in [("last", 2000), ("first", 9000)] {
        inbox.add_segment(&Arrival { needs_init: true, info: None, ..arrival(name, "", 0, WallTime(at)) }).unwrap();
    }
    let overtaking = inbox.unexamined().last().unwrap().clone();
    inbox.set_init(&new, WallTime(9001));
    assert_eq!(inbox.note_finding(&overtaking, &Finding::Unplayable(String::new()), WallTime(9002)), None);
    assert!(inbox.unexamined().map(|arrival| arrival.init.clone()).eq([Some(old), Some(new)]));
}

#[test]
fn of_two_renditions_only_the_first_is_recorded() {
    let mut inbox = Inbox::default();
    let mut released = Vec::new();
    let mut dropped = 0;
    for number in 0..10 {
        let now = WallTime(2000 * number as i64);
        if number < 5 {
            for name in [number.to_string(), format!("other{number}")] {
                inbox.add_segment(&arrival(&name, &name, 0, now)).unwrap();
            }
            assert!(inbox.follow_playlist("first", now) && !inbox.follow_playlist("other", now));
            inbox.add_playlist(&listing(0..number + 1, false), now);
        }
        released.extend(std::iter::from_fn(|| inbox.pop_ready(now)).map(|segment| segment.arrival.name));
        dropped += inbox.remove_strays(now).len();
    }
    assert_eq!((released.concat().as_str(), dropped), ("01234", 5));
    assert!(inbox.follow_playlist("other", WallTime(20_000)), "once the first has stopped");
}
