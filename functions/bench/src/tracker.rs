//! Measures what a peer's report costs, in swarms of different sizes and in a flash crowd.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use braidcast_storage::{Memory, Records, Sqlite};
use braidcast_tracker::{Link, Report, Sender, Tracker, TrackerSettings};
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::drive::Counted;
use crate::latency::Latencies;
use crate::{Figures, empty_server};

const TIMED_REPORTS: usize = 3000;
const CROWD: usize = 5000;

fn first_report(nth: usize, offices: usize) -> Report {
    Report { peer: format!("peer {nth}"), network: Some(format!("10.{}.0.0/24", nth % offices)), ..Report::default() }
}

/// Turns `report` into the peer's next one, as if it had connected to every peer that the tracker suggested.
fn follow_advice(report: &mut Report, connect: impl Iterator<Item = String>, token: String, random: &mut Rng) {
    report.links = connect.map(|peer| Link { peer, mbps: Some(random.f32() * 50.0) }).collect();
    report.token = Some(token);
    report.qualities = vec![random.f32(); 7];
}

pub async fn decisions() -> Result<Figures> {
    let mut figures = Latencies::figures();
    let mut random = Rng::with_seed(1);
    let settings = TrackerSettings { peers_logged: 0.1, ..TrackerSettings::default() };
    for peers in [500, 50_000] {
        let folder = tempfile::tempdir()?;
        let stores: [(_, Arc<dyn Records>); 2] = [
            ("in memory", Arc::new(Memory::default())),
            ("on SQLite", Arc::new(Sqlite::open(&folder.path().join("records"))?)),
        ];
        for (store, records) in stores {
            let tracker = Tracker::new(settings.clone(), Arc::new(Memory::default()), records);
            let mut reports = Vec::from_iter((0..peers).map(|nth| first_report(nth, 40)));
            let mut latencies = Latencies::default();
            for turn in 0..peers + TIMED_REPORTS {
                let report = &mut reports[turn % peers];
                let sender = Sender::default();
                let answer = tracker.report("event", report, &sender);
                let advice = if turn < peers { answer.await } else { latencies.time(answer).await }?;
                follow_advice(report, advice.connect.into_iter(), advice.token, &mut random);
            }
            latencies.add_to(&mut figures, &format!("a report among {peers} peers, {store}"));
        }
    }
    let server = empty_server()?;
    let mut latencies = Latencies::default();
    let mut reports = Vec::from_iter((0..500).map(|nth| first_report(nth, 40)));
    for turn in 0..TIMED_REPORTS {
        let report = &mut reports[turn % 500];
        let advice = latencies.post(&server.viewer, "v1/swarms/event/reports", &json!(report)).await?;
        let (connect, token): (Vec<String>, _) = serde_json::from_value(json!([advice["connect"], advice["token"]]))?;
        follow_advice(report, connect.into_iter(), token, &mut random);
    }
    latencies.add_to(&mut figures, "a report among 500 peers, over HTTP");
    Ok(figures)
}

/// Every peer names the same network, which is the worst case.
pub async fn crowd() -> Result<Figures> {
    let server = empty_server()?;
    let began = Instant::now();
    let join = async |nth| {
        Latencies::default().post(&server.viewer, "v1/swarms/event/reports", &json!(first_report(nth, 1))).await
    };
    let answers: Vec<_> = stream::iter(0..CROWD).map(join).buffer_unordered(200).try_collect().await?;
    let seconds = began.elapsed().as_secs_f64();

    let counted = Arc::new(Counted::default());
    let tracker = Tracker::new(
        TrackerSettings { peers_logged: 0.1, ..TrackerSettings::default() },
        Arc::new(Memory::default()),
        counted.clone(),
    );
    for nth in 0..CROWD {
        tracker.report("event", &first_report(nth, 1), &Sender::default()).await?;
    }
    let counts = counted.take();
    let mut figures = Figures::new(&[
        "answered",
        "seconds",
        "most writes to a key",
        "to a partition",
        "records read a join",
        "written",
    ]);
    let totals = [counts.most_to_a_key(), counts.most_to_a_partition()].map(|count| count as f64);
    let each = [counts.read, counts.written()].map(|count| count as f64 / CROWD as f64);
    figures.row("a crowd joins", [[answers.len() as f64, seconds], totals, each].concat());
    Ok(figures)
}
