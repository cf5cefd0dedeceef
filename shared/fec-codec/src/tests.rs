//! Tests of both ends together, over a simulated path and with a simulated clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::limits::{MAX_BLOCK, WINDOW};
use crate::wire::{Packet, Piece};
use crate::*;

const MILLISECOND: Duration = Duration::from_millis(1);

struct Run {
    sender: Sender,
    receiver: Receiver,
    /// The datagrams that were delivered, each with its time of delivery.
    delivered: Vec<(Duration, Vec<u8>)>,
}

/// Sends one datagram every `interval` milliseconds. For each packet, `path` returns the delay of every copy that
/// arrives.
fn run(
    settings: Settings,
    policy: Option<Policy>,
    interval: u32,
    datagrams: &[Vec<u8>],
    mut path: impl FnMut(Duration, &[u8]) -> Vec<Duration>,
) -> Run {
    let began = Instant::now();
    let mut sender = Sender::new(settings, 1, began).unwrap();
    let mut receiver = Receiver::default();
    if let Some(policy) = policy {
        sender.set_policy(policy, began).unwrap();
    }
    let mut in_flight = BTreeMap::<Duration, Vec<Vec<u8>>>::new();
    let mut delivered = Vec::new();
    for tick in 0..interval * datagrams.len() as u32 + 2000 {
        let elapsed = MILLISECOND * tick;
        let now = began + MILLISECOND * tick;
        if tick % interval == 0
            && let Some(datagram) = datagrams.get((tick / interval) as usize)
        {
            sender.send(datagram, now).unwrap();
        }
        while let Some(packet) = sender.poll(now) {
            assert!(packet.len() <= settings.mtu);
            let SenderCounts { source_bytes, parity_bytes, .. } = sender.counts();
            assert!(parity_bytes as f64 <= source_bytes as f64 * f64::from(settings.overhead));
            for delay in path(elapsed, &packet) {
                in_flight.entry(elapsed + delay).or_default().push(packet.clone());
            }
        }
        while let Some(due) = in_flight.first_entry().filter(|due| *due.key() <= elapsed) {
            for packet in due.remove() {
                assert!(receiver.receive(&packet, now));
            }
        }
        while let Some(output) = receiver.poll(now) {
            match output {
                Output::Datagram(datagram) => delivered.push((elapsed, datagram)),
                Output::Feedback(packet) => sender.receive(&packet, now),
            }
        }
        assert!(sender.deadline().into_iter().chain(receiver.deadline()).all(|deadline| deadline > now));
    }
    Run { sender, receiver, delivered }
}

/// Returns random datagrams, each of which begins with its own number.
fn numbered(count: u32, mut length: impl FnMut() -> usize) -> Vec<Vec<u8>> {
    let mut random = Rng::with_seed(0);
    (0..count).map(|nth| nth.to_be_bytes().into_iter().chain((0..length()).map(|_| random.u8(..))).collect()).collect()
}

fn number_of(datagram: &[u8]) -> u32 {
    u32::from_be_bytes(*datagram.first_chunk().unwrap())
}

#[test]
fn what_is_delivered_is_exact_in_order_once_and_on_time_whatever_the_path_does() {
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let max_delay = MILLISECOND * random.u32(60..400);
        let settings = Settings { overhead: 0.3 + random.f32(), max_delay, mtu: random.usize(256..1500) };
        let interval = random.u32(1..30);
        let datagrams = numbered(400, || random.usize(..3000));
        let Run { receiver, delivered, .. } = run(settings, None, interval, &datagrams, |_, _| {
            // One packet in twenty is lost, and one in twenty is duplicated.
            let copies = match random.usize(..20) {
                0 => 0,
                1 => 2,
                _ => 1,
            };
            (0..copies).map(|_| MILLISECOND * random.u32(10..20)).collect()
        });
        assert!(delivered.is_sorted_by(|(_, a), (_, b)| number_of(a) < number_of(b)), "seed {seed}");
        for (at, datagram) in &delivered {
            assert_eq!(*datagram, datagrams[number_of(datagram) as usize], "seed {seed}");
            let waited = *at - MILLISECOND * interval * number_of(datagram);
            assert!(waited <= max_delay + 20 * MILLISECOND, "seed {seed}: {waited:?}");
        }
        let counts = receiver.counts();
        assert!(counts.recovered > 0 && counts.surplus > 0 && counts.malformed == 0, "{seed}: {counts:?}");
    }
}

#[test]
fn a_clean_path_adds_no_delay_and_a_gap_adds_at_most_the_limit() {
    let datagrams = numbered(100, || 1000);
    let settings = Settings { overhead: 0.0, ..Settings::default() };
    let path = |at, _: &[u8]| if at == 500 * MILLISECOND { vec![] } else { vec![Duration::ZERO] };
    let Run { delivered, .. } = run(settings, None, 10, &datagrams, path);
    let waited = |(at, datagram): &(Duration, Vec<u8>)| *at - 10 * MILLISECOND * number_of(datagram);
    assert!(delivered[..50].iter().all(|each| waited(each).is_zero()));
    assert_eq!((delivered.len(), delivered.iter().map(waited).max()), (99, Some(settings.max_delay)));
}

#[test]
fn a_partial_block_is_closed_in_time_to_recover_the_last_packet() {
    let datagrams = numbered(3, || 100);
    let settings = Settings { overhead: 1.0, ..Settings::default() };
    let Run { delivered, .. } = run(settings, Some(Policy::fixed(10, 2)), 10, &datagrams, |at, packet| {
        if at == 20 * MILLISECOND && !is_parity(packet) { vec![] } else { vec![Duration::ZERO] }
    });
    assert!(delivered[2].1 == datagrams[2] && delivered[2].0 <= settings.max_delay);
}

#[test]
fn feedback_gives_the_sender_the_true_history_even_in_the_midst_of_a_burst() {
    let lost = |nth: u128| nth % 7 == 3 || nth >= 290;
    let Run { sender, .. } = run(Settings::default(), None, 10, &numbered(300, || 100), |at, _| {
        if lost(at.as_millis() / 10) { vec![] } else { vec![MILLISECOND] }
    });
    assert_eq!(
        sender.policy_request().history,
        (0..300).map(|nth| if lost(nth) { '1' } else { '0' }).collect::<String>()
    );
}

#[test]
fn behind_a_rate_limited_queue_parity_backs_off() {
    // The source takes 95% of the link, and then 110%. A packet takes 1,024 bytes, and the queue holds 80 ms.
    for microseconds_a_packet in [4750, 5500] {
        let lost_with = |overhead| {
            let mut free_at = Duration::ZERO;
            let service = Duration::from_micros(microseconds_a_packet);
            let settings = Settings { overhead, ..Settings::default() };
            let Run { sender, delivered, .. } = run(settings, None, 5, &numbered(6000, || 1000), |at, _| {
                let queued = free_at.saturating_sub(at);
                if queued >= 80 * MILLISECOND {
                    return vec![];
                }
                free_at = at + queued + service;
                vec![queued + service]
            });
            (6000 - delivered.len(), sender.counts())
        };
        let (without, _) = lost_with(0.0);
        let (with, counts) = lost_with(0.3);
        assert!(with <= without + 15, "{with} lost with parity, and {without} without");
        assert!(counts.congested_blocks > 0 && counts.parity_packets < 6000 / 15, "{counts:?}");
    }
}

#[test]
fn a_restarted_sender_is_followed_and_its_stragglers_are_not() {
    let now = Instant::now();
    let mut receiver = Receiver::default();
    let mut senders =
        [1, 2].map(|stream| Sender::new(Settings { overhead: 0.0, ..Settings::default() }, stream, now).unwrap());
    for (sender, text) in [(0, "a"), (1, "b"), (0, "straggler"), (1, "")] {
        senders[sender].send(text.as_bytes(), now).unwrap();
        receiver.receive(&senders[sender].poll(now).unwrap(), now);
    }
    let outputs: Vec<_> = std::iter::from_fn(|| receiver.poll(now)).take(3).collect();
    assert_eq!(outputs, ["a", "b", ""].map(|text| Output::Datagram(text.into())));
}

#[test]
fn sequence_numbers_wrap() {
    let now = Instant::now();
    let mut receiver = Receiver::default();
    for sequence in [u32::MAX - 1, 0, u32::MAX, 1] {
        let piece = Piece { sent_at: 0, first: true, last: true, bytes: sequence.to_be_bytes().into() };
        receiver.receive(&Packet::Source { sequence, max_delay_ms: 100, piece }.write(1), now);
    }
    let outputs: Vec<_> = std::iter::from_fn(|| receiver.poll(now)).take(4).collect();
    assert_eq!(outputs, [u32::MAX - 1, u32::MAX, 0, 1].map(|sequence| Output::Datagram(sequence.to_be_bytes().into())));
}

#[test]
fn damaged_packets_are_dropped_and_counted() {
    let now = Instant::now();
    let mut random = Rng::with_seed(1);
    let mut sender = Sender::new(Settings::default(), 1, now).unwrap();
    let mut receiver = Receiver::default();
    for datagram in numbered(2000, || 50) {
        sender.send(&datagram, now).unwrap();
        let mut packet = sender.poll(now).unwrap();
        let at = random.usize(..packet.len());
        if random.bool() {
            packet.truncate(at)
        } else {
            packet[at] ^= random.u8(1..)
        }
        assert!(!receiver.receive(&packet, now));
        sender.receive(&packet, now);
    }
    assert_eq!((receiver.counts().malformed, sender.counts().malformed, receiver.poll(now)), (2000, 2000, None));
}

#[test]
fn memory_is_bounded_whatever_well_formed_packets_say() {
    for seed in 0..6 {
        let now = Instant::now();
        let mut random = Rng::with_seed(seed);
        let mut receiver = Receiver::default();
        let mut sender = Sender::new(Settings::default(), 1, now).unwrap();
        let spread = [300, 20_000, u32::MAX][seed as usize % 3];
        let source_share = [1, 7][seed as usize / 3];
        let mut most = 0;
        for _ in 0..40_000 {
            let number = random.u32(..spread);
            let bytes = vec![random.u8(..4); 2 * random.usize(3..8)];
            let packet = if random.u8(..8) < source_share {
                let piece = Piece { sent_at: random.u32(..), first: random.bool(), last: random.bool(), bytes };
                Packet::Source { sequence: number, max_delay_ms: u16::MAX, piece }
            } else {
                let sources = random.u8(..140);
                let parities = random.u8(..140);
                let index = random.u8(..20);
                Packet::Parity { first: number, sources, parities, index, shard: bytes }
            };
            receiver.receive(&packet.write(1), now);
            while let Some(output) = receiver.poll(now) {
                if let Output::Feedback(packet) = output {
                    sender.receive(&packet, now);
                    sender.send(b"x", now).unwrap();
                }
            }
            most = most.max(receiver.held());
        }
        assert!((1..=2 * (WINDOW + MAX_BLOCK)).contains(&most), "seed {seed}: {most}");
    }
}

#[test]
fn wrong_settings_and_tables_are_refused_by_name() {
    let now = Instant::now();
    let refusal = |settings| Sender::new(settings, 1, now).err().unwrap().to_string();
    assert_eq!(refusal(Settings { mtu: 20, ..Settings::default() }), "the MTU must be from 256 to 9000, not 20");
    assert!(refusal(Settings { overhead: f32::NAN, ..Settings::default() }).contains("overhead"));
    let mut sender = Sender::new(Settings::default(), 1, now).unwrap();
    let mut late = Policy::fixed(6, 2);
    late.rows[0].parity[0].0 = 3;
    assert!(sender.set_policy(late, now).is_err() && sender.set_policy(Policy::fixed(0, 1), now).is_err());
}

#[test]
fn without_feedback_the_budget_is_spread_evenly() {
    let began = Instant::now();
    let mut sender = Sender::new(Settings::default(), 1, began).unwrap();
    for second in 0..5 {
        let mut parity = 0;
        for now in (0..500).map(|nth| began + MILLISECOND * (1000 * second + 2 * nth)) {
            sender.send(&[0; 1000], now).unwrap();
            parity += std::iter::from_fn(|| sender.poll(now)).filter(|packet| is_parity(packet)).count();
        }
        assert!((80..=110).contains(&parity), "{parity} in second {second}");
    }
}

#[test]
fn parity_also_backs_off_from_a_queue_that_only_key_frames_fill() {
    let mut frames = (0..).map(|nth| if nth % 30 == 29 { 14_000 + nth % 7 * 600 } else { 3000 });
    let datagrams = numbered(3600, || frames.next().unwrap());
    let lost_with = |overhead| {
        let mut free_at = Duration::ZERO;
        let settings = Settings { overhead, ..Settings::default() };
        let Run { receiver, .. } = run(settings, None, 33, &datagrams, |at, packet| {
            let queued = free_at.saturating_sub(at);
            let service = Duration::from_micros(8 * packet.len() as u64);
            if queued >= 120 * MILLISECOND {
                return vec![];
            }
            free_at = at + queued + service;
            vec![queued + service]
        });
        receiver.counts().lost
    };
    let without = lost_with(0.0);
    let with = lost_with(0.2);
    assert!(without > 0 && with <= without + 10, "{with} lost with parity, and {without} without");
}
