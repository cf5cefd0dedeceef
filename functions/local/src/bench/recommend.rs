//! The recommender at the size of the public data set, on a generated log.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use braidcast_recommend::{DAY, HOUR};
use braidcast_retrain::recommend::Site;
use fastrand::Rng;
use serde_json::{Value, json};

use super::Figures;
use super::latency::Latencies;
use crate::drive::{Server, peak_bytes};

const LIVE: usize = 10_000;

pub async fn run(scale: f64) -> Result<Figures> {
    let scaled = |count: usize| (count as f64 * scale).ceil() as usize;
    let Site { viewers, channels, rows, .. } = Site::LARGE;
    let site = Site { viewers: scaled(viewers), channels: scaled(channels), rows: scaled(rows), ..Site::LARGE };
    let (program, folder, mut random) = (std::env::current_exe()?, tempfile::tempdir()?, Rng::with_seed(1));
    let (log, state, library) = (folder.path().join("log.csv"), folder.path().join("state"), tempfile::tempdir()?);
    let (mut file, mut chosen) = (BufWriter::new(std::fs::File::create(&log)?), Vec::new());
    let mut written = writeln!(file, "user,channel,start");
    site.play(|user, channel, start| {
        written = std::mem::replace(&mut written, Ok(())).and_then(|()| writeln!(file, "{user},{channel},{start}"));
        chosen.extend((random.u8(..20) == 0).then_some(channel));
    });
    written.and_then(|()| file.flush())?;

    let (mut figures, began, mut peak) =
        (Figures::new(&["median, ms", "99th percentile, ms", "peak memory, MB"]), Instant::now(), 0);
    let mut train = Command::new(&program);
    let mut training = train
        .args(["train", "recommend", "--data"])
        .arg(&log)
        .arg("--state")
        .arg(&state)
        .stdout(Stdio::null())
        .spawn()?;
    while training.try_wait()?.is_none() {
        peak = peak.max(peak_bytes(training.id()));
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    ensure!(training.wait()?.success(), "training failed");
    let milliseconds = |since: Instant| since.elapsed().as_secs_f64() * 1e3;
    figures.row(format!("training on {} rows, once", site.rows), [milliseconds(began), f64::NAN, peak as f64 / 1e6]);

    let now = site.start + site.days * DAY;
    let live: Vec<Value> = (0..scaled(LIVE))
        .map(|nth| json!({ "channel": format!("channel{nth}"), "viewers": 5000 / (nth + 1) }))
        .collect();
    let mut request = |viewings: usize, with_live: bool| {
        let viewing = |_| json!({ "channel": random.choice(&chosen), "start": now - random.i64(0..700 * HOUR) });
        json!({ "history": (0..viewings).map(viewing).collect::<Value>(), "live": with_live.then_some(&live), "now": now })
    };
    let (first, began) = (request(30, true), Instant::now());
    let server = Server::start(&program, library.path(), |command| _ = command.arg("--state").arg(&state))?;
    Latencies::default().post(&server.viewer, "v1/recommend", &first).await?;
    figures.row("from starting a server to its first answer, once", [milliseconds(began), f64::NAN, f64::NAN]);

    for batch in live.chunks(1000) {
        Latencies::default().post(&server.viewer, "v1/channels", &json!({ "on_air": batch })).await?;
    }
    for (name, viewings, with_live) in [
        ("30 viewings, live channels in the request", 30, true),
        ("30 viewings, live channels announced", 30, false),
        ("2,000 viewings, live channels announced", 2000, false),
    ] {
        let mut latencies = Latencies::default();
        for _ in 0..1000 {
            latencies.post(&server.viewer, "v1/recommend", &request(viewings, with_live)).await?;
        }
        latencies.add_to(&mut figures, name);
    }
    Ok(figures)
}
