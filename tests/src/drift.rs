//! Generates traffic that the shipped models were not trained on, and measures how well a service copes with it.

use std::collections::BTreeMap;
use std::time::Duration;

use braidcast_bench::drive::Viewer;
use braidcast_fec::LinkEvent;
use braidcast_jobs::JobEvent;
use braidcast_retrain::merge;
use braidcast_retrain::recommend::Site;
use braidcast_storage::{Event, EventLog, WallTime};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::post;

/// Appends the events to the log, dated one second apart and ending now.
pub async fn log<E: Event>(log: &EventLog, events: Vec<E>) {
    let first = WallTime::now() - Duration::from_secs(events.len() as u64 + 1);
    for (event, nth) in events.into_iter().zip(0..) {
        log.append(first + Duration::from_secs(nth), event).await.unwrap();
    }
}

pub const SLOWDOWN: f32 = 3.0;

/// Returns jobs as a worker on a much slower machine would log them.
pub fn slow_jobs(seed: u64) -> Vec<JobEvent> {
    let event = |job: merge::Measurement| JobEvent {
        video: job.video,
        footage: job.footage,
        outputs: job.outputs,
        forecast: None,
        cpu_seconds: (job.cpu_seconds * SLOWDOWN).into(),
        seconds: 1.0,
        decoded_frames: job.footage.frames.into(),
    };
    merge::generate(15, seed).into_iter().map(event).collect()
}

/// Returns the loss trace of a radio link that loses 16 packets in every 48.
pub fn bursty_link(packets: usize, phase: usize) -> Vec<bool> {
    (phase..phase + packets).map(|packet| packet % 48 < 16).collect()
}

pub fn bursty_links() -> Vec<LinkEvent> {
    (0..150).map(|nth| LinkEvent::of(&bursty_link(900, nth * 7))).collect()
}

pub fn text_of(history: &[bool]) -> String {
    history.iter().map(|lost| if *lost { '1' } else { '0' }).collect()
}

/// Scores the forecast of a block's losses: 1 minus the mean error, as a share of the block.
pub async fn loss_accuracy(viewer: &Viewer) -> f64 {
    let links: Vec<_> = (0..48).map(|phase| bursty_link(612, phase)).collect();
    let histories: Vec<_> = links.iter().map(|link| text_of(&link[..600])).collect();
    let answer = post(
        viewer,
        "v1/fec/plan",
        json!({ "block": 6, "gap": 1, "deadline": 14, "price": 0.1, "histories": histories }),
    )
    .await;
    let misses = links.iter().zip(answer["plans"].as_array().unwrap()).map(|(link, plan)| {
        (plan["expected_lost"].as_f64().unwrap() - link[606..].iter().filter(|lost| **lost).count() as f64).abs()
    });
    1.0 - misses.sum::<f64>() / (48.0 * 6.0)
}

/// The viewings of a site whose channels no model has seen, oldest first. The last ones are held back for scoring.
pub struct Favourites {
    pub recorded: Vec<Value>,
    held_back: Vec<Value>,
}

impl Favourites {
    pub fn new(seed: u64) -> Self {
        let start = WallTime::now().0 / 1000 - 11 * 86_400;
        let mut recorded = Vec::new();
        let site = Site { viewers: 700, channels: 240, rows: 5300, start, days: 10, seed };
        site.play(|user, channel, start| recorded.push(json!({ "user": user, "channel": channel, "start": start })));
        Self { held_back: recorded.split_off(5000), recorded }
    }

    pub async fn record(&self, viewer: &Viewer) {
        for events in self.recorded.chunks(1000) {
            post(viewer, "v1/watches", json!({ "events": events })).await;
        }
    }

    /// Returns the share of held-back viewings that are among the ten recommendations.
    pub async fn hit_rate(&self, viewer: &Viewer) -> f64 {
        let live: Vec<_> = (0..240).map(|nth| json!({ "channel": format!("channel{nth}") })).collect();
        let mut hits = 0.0;
        for viewing in &self.held_back {
            let answer =
                post(viewer, "v1/recommend", json!({ "user": viewing["user"], "live": live, "now": viewing["start"] }))
                    .await;
            hits +=
                f64::from(answer["items"].as_array().unwrap().iter().any(|item| item["channel"] == viewing["channel"]));
        }
        hits / self.held_back.len() as f64
    }
}

/// Plays an event on a network with no offices. One peer in five names its network, and only those peers are fast.
/// Returns the share of the newcomers' first links that went to fast peers.
pub async fn odd_network(viewer: &Viewer, swarm: &str, peers: usize, rounds: usize) -> f64 {
    let mut random = Rng::with_seed(1);
    let mut reports = BTreeMap::<usize, Value>::new();
    let is_fast = |peer: usize| peer.is_multiple_of(5);
    let mut first_links = Vec::new();
    for round in 0..rounds {
        for own in 0..peers {
            let joining =
                || json!({ "peer": own.to_string(), "network": is_fast(own).then(|| format!("server room {own}")) });
            let report = reports.entry(own).or_insert_with(joining);
            let advice = post(viewer, &format!("v1/swarms/{swarm}/reports"), report.clone()).await;
            let links: Vec<usize> = advice["connect"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| name.as_str().unwrap().parse().unwrap())
                .collect();
            if round == 0 {
                first_links.extend(links.iter().map(|other| f64::from(is_fast(*other))));
            }
            let mbps = |other: usize| if is_fast(other) { 8.0 } else { 0.5 };
            report["links"] = links
                .iter()
                .map(|other| json!({ "peer": other.to_string(), "mbps": mbps(*other) * (0.5 + random.f64()) }))
                .collect();
            report["qualities"] = json!([if links.iter().any(|other| is_fast(*other)) { 0.9 } else { 0.2 }]);
            report["token"] = advice["token"].clone();
        }
    }
    first_links.iter().sum::<f64>() / first_links.len() as f64
}
