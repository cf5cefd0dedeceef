//! Measures the cost of planning parity, the cost of coding it, and what a real stream gains from it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use braidcast_fec::{Outlook, SCHEMA};
use braidcast_fec_codec::{Output, Policy, Receiver, Sender, Settings, is_parity};
use braidcast_models::Model;
use braidcast_retrain::fec::{self, Channel, SHAPE};
use fastrand::Rng;
use serde_json::json;

use crate::drive::{Link, STREAM_KBPS, through_tunnels};
use crate::latency::Latencies;
use crate::{Figures, empty_server};

const PACKET_BYTES: usize = 1200;
const PACKETS: usize = 300_000;

pub async fn plans() -> Result<Figures> {
    let model = Model::load(&SCHEMA, SCHEMA.shipped)?;
    let server = empty_server()?;
    let trace = Channel::congested().play(400_000, &mut Rng::with_seed(7));
    let histories = |length: usize| trace.windows(length).step_by(100);
    let text = |history: &[bool]| -> String { history.iter().map(|lost| if *lost { '1' } else { '0' }).collect() };
    let mut figures = Latencies::figures();

    let mut in_process = Latencies::default();
    for history in histories(1200) {
        in_process
            .time(async { Outlook::of(&model, &[history], 6).map(|outlook| braidcast_fec::plan(&outlook, 6, 14)) })
            .await?;
    }
    in_process.add_to(&mut figures, "a plan, in process");
    for (name, block, deadline, plans_per_call, calls) in
        [("a plan", 6, 14, 1, 3000), ("a plan for 48 and 112", 48, 112, 1, 100), ("1,000 plans", 6, 14, 1000, 3)]
    {
        let mut latencies = Latencies::default();
        let mut texts = histories(1200).map(text);
        for _ in 0..calls {
            let histories: Vec<_> = texts.by_ref().take(plans_per_call).collect();
            let body = json!({ "block": block, "gap": 1, "deadline": deadline, "price": 0.05, "histories": histories });
            latencies.post(&server.viewer, "v1/fec/plan", &body).await?;
        }
        latencies.add_to(&mut figures, &format!("{name}, over HTTP"));
    }
    let mut tables = Latencies::default();
    for history in histories(4096).take(100) {
        let body = json!({ "block": SHAPE.block, "gap": 1, "deadline": SHAPE.deadline, "overhead": 0.2, "history": text(history) });
        tables.post(&server.viewer, "v1/fec/policy", &body).await?;
    }
    tables.add_to(&mut figures, "a table, over HTTP");
    Ok(figures)
}

/// Every block loses as many source packets as it has parity packets, which is the worst case for the receiver.
pub fn codec(runs: u8) -> Result<Figures> {
    let mut figures = Figures::new(&["sender, Gbit/s", "receiver, Gbit/s"]);
    for (block, parities) in [(6, 1), (6, 6), (48, 12)] {
        let runs: Vec<_> = (0..runs).map(|_| measure_codec(block, parities)).collect::<Result<_>>()?;
        figures.add(format!("{block} packets and {parities} parity"), &runs);
    }
    Ok(figures)
}

fn measure_codec(block: usize, parities: usize) -> Result<Vec<f64>> {
    let mut now = Instant::now();
    let mut receiver = Receiver::default();
    let mut sender = Sender::new(Settings { overhead: 2.0, ..Settings::default() }, 1, now)?;
    sender.set_policy(Policy::fixed(block, parities), now)?;
    let datagram: Vec<u8> = (0..PACKET_BYTES).map(|_| fastrand::u8(..)).collect();
    let mut sender_time = Duration::ZERO;
    let mut receiver_time = Duration::ZERO;
    let mut sources = 0;
    let mut delivered = 0;
    for _ in 0..PACKETS / block {
        now += Duration::from_millis(1);
        let began = Instant::now();
        for _ in 0..block {
            sender.send(&datagram, now)?;
        }
        let packets: Vec<_> = std::iter::from_fn(|| sender.poll(now)).collect();
        let sent = Instant::now();
        for packet in packets {
            sources += usize::from(!is_parity(&packet));
            if is_parity(&packet) || sources % block >= parities {
                receiver.receive(&packet, now);
            }
        }
        while let Some(output) = receiver.poll(now) {
            match output {
                Output::Datagram(bytes) => delivered += usize::from(bytes == datagram),
                Output::Feedback(packet) => sender.receive(&packet, now),
            }
        }
        sender_time += sent - began;
        receiver_time += sent.elapsed();
    }
    ensure!(delivered >= PACKETS - 2 * block, "only {delivered} of {PACKETS} packets came through");
    Ok([sender_time, receiver_time].map(|time| (8 * PACKET_BYTES * PACKETS) as f64 / time.as_secs_f64() / 1e9).into())
}

pub async fn tunnel(trace: Option<PathBuf>, seconds: u32) -> Result<Figures> {
    let lossy = Link::Lossy(match trace {
        Some(path) => fec::read(&[path])?.remove(0).lost,
        None => Channel::congested().play(100_000, &mut Rng::with_seed(7)),
    });
    let limited = |percent| Link::Limited { kbps: STREAM_KBPS * percent / 100, queue: Duration::from_millis(100) };
    let none: &[&str] = &["--overhead", "0"];
    let fixed: &[&str] = &["--fixed", "5"];
    let (names, tunnels): (Vec<_>, Vec<_>) = [
        ("lossy: no parity", (lossy.clone(), none)),
        ("lossy: fixed parity", (lossy.clone(), fixed)),
        ("lossy: the model", (lossy, &[])),
        ("queue at 108% of the rate: no parity", (limited(108), none)),
        ("queue at 108% of the rate: the model", (limited(108), &[])),
        ("queue at 90% of the rate: no parity", (limited(90), none)),
        ("queue at 90% of the rate: the model", (limited(90), &[])),
    ]
    .into_iter()
    .unzip();
    let mut figures =
        Figures::new(&["overhead", "packets recovered", "datagrams lost", "frames damaged", "pictures wrong"]);
    for (name, outcome) in names.into_iter().zip(through_tunnels(&std::env::current_exe()?, seconds, &tunnels).await?) {
        let counts =
            [outcome.recovered as usize, outcome.datagrams_lost, outcome.frames_damaged, outcome.frames_decoded_wrong];
        figures.row(name, [outcome.overhead].into_iter().chain(counts.map(|count| count as f64)));
    }
    Ok(figures)
}
