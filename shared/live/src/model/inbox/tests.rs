use braidcast_media::live::EncoderTime;
use braidcast_media::{FrameRate, Size};

use super::*;

/// Examined, and two seconds long from `start` seconds on.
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

pub fn listing(numbers: std::ops::Range<u64>, is_last: bool) -> Listing {
    let entries = numbers.clone().map(|number| Entry { name: number.to_string(), discontinuity: false }).collect();
    Listing { end: numbers.end, entries, is_last }
}

/// `a3` is segment 3 with the bytes of take `a`, `0-3` a playlist of those four, `0-3.` the last playlist, `pause`
/// is a second and `wait` lets patience run out. In the answer `|` is a break, `.` the end, and `!` an upload that was turned away.
fn order(script: &str) -> String {
    let mut inbox = Inbox::default();
    let mut now = WallTime(0);
    let mut told = Vec::new();
    for step in script.split(' ') {
        if step == "wait" {
            now = now + LATE_UPLOAD_PATIENCE;
        } else if step == "pause" {
            now = now + 2 * SAME_MOMENT;
        } else if let Some((first, last)) = step.trim_end_matches('.').split_once('-') {
            let numbers = first.parse().unwrap()..last.parse::<u64>().unwrap() + 1;
            inbox.take_playlist(&listing(numbers, step.ends_with('.')), now);
        } else if inbox.take_segment(&arrival(&step[1..], step, 0, now)).is_err() {
            told.push("!".into());
        }
        while let Some(Turn { arrival, after_break, is_last, .. }) = inbox.next_turn(now) {
            told.push(format!(
                "{}{}{}",
                if after_break { "|" } else { "" },
                arrival.digest,
                if is_last { "." } else { "" }
            ));
        }
        inbox.take_repeats(now);
    }
    told.join(" ") + if inbox.has_ended() { "." } else { "" }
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
        let told = order(&(steps.join(" ") + " wait"));
        assert_eq!(told.replace('.', ""), "a0 a1 a2 a3 a4", "{steps:?}");
    }
}

#[test]
fn a_fragment_that_overtakes_its_init_segment_is_examined_with_it() {
    let [old, new] = ["old", "new"].map(|key| Upload { blob: key.into(), size: 1 });
    let mut inbox = Inbox::default();
    inbox.take_init(&old, WallTime(0));
    for (name, at) in [("last", 2000), ("first", 9000)] {
        inbox.take_segment(&Arrival { needs_init: true, info: None, ..arrival(name, "", 0, WallTime(at)) }).unwrap();
    }
    let overtaking = inbox.unexamined().last().unwrap().clone();
    inbox.take_init(&new, WallTime(9001));
    assert_eq!(inbox.note_finding(&overtaking, &Finding::Unplayable(String::new()), WallTime(9002)), None);
    assert!(inbox.unexamined().map(|arrival| arrival.init.clone()).eq([Some(old), Some(new)]));
}

#[test]
fn of_two_renditions_only_the_first_is_recorded() {
    let mut inbox = Inbox::default();
    let mut told = Vec::new();
    let mut dropped = 0;
    for number in 0..10 {
        let now = WallTime(2000 * number as i64);
        if number < 5 {
            for name in [number.to_string(), format!("other{number}")] {
                inbox.take_segment(&arrival(&name, &name, 0, now)).unwrap();
            }
            assert!(inbox.follow("first", now) && !inbox.follow("other", now));
            inbox.take_playlist(&listing(0..number + 1, false), now);
        }
        told.extend(std::iter::from_fn(|| inbox.next_turn(now)).map(|turn| turn.arrival.name));
        dropped += inbox.take_strays(now).len();
    }
    assert_eq!((told.concat().as_str(), dropped), ("01234", 5));
    assert!(inbox.follow("other", WallTime(20_000)), "once the first has stopped");
}
