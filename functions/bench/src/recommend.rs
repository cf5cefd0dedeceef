//! Measures the recommender on a generated log that is as large as the public data set.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use braidcast_recommend::{DAY, HOUR};
use braidcast_retrain::recommend::Site;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::Figures;
use crate::drive::{Server, run_measured};
use crate::latency::Latencies;

const LIVE_CHANNELS: usize = 10_000;
/// The histories in requests draw their channels from a sample of the log's rows.
const SAMPLE_ONE_ROW_IN: u8 = 20;

/// Writes a generated log as CSV, and calls `seen` with each row's channel.
pub fn write_log(site: &Site, path: &Path, mut seen: impl FnMut(String)) -> Result<()> {
    let mut text = "user,channel,start\n".to_owned();
    site.play(|user, channel, start| {
        text += &format!("{user},{channel},{start}\n");
        seen(channel);
    });
    Ok(std::fs::write(path, text)?)
}

pub async fn run(scale: f64) -> Result<Figures> {
    let scaled = |count: usize| (count as f64 * scale).ceil() as usize;
    let Site { viewers, channels, rows, .. } = Site::LARGE;
    let site = Site { viewers: scaled(viewers), channels: scaled(channels), rows: scaled(rows), ..Site::LARGE };
    let program = std::env::current_exe()?;
    let folder = tempfile::tempdir()?;
    let mut random = Rng::with_seed(1);
    let log = folder.path().join("log.csv");
    let state = folder.path().join("state");
    let library = tempfile::tempdir()?;
    let mut sampled_channels = Vec::new();
    write_log(&site, &log, |channel| {
        if random.u8(..SAMPLE_ONE_ROW_IN) == 0 {
            sampled_channels.push(channel);
        }
    })?;

    let mut figures = Figures::new(&["median, ms", "99th percentile, ms", "peak MB"]);
    let mut train = Command::new(&program);
    let (milliseconds, megabytes) =
        run_measured(train.args(["train", "recommend", "--data"]).arg(&log).arg("--state").arg(&state)).await?;
    figures.row(format!("training on {} rows, once", site.rows), [milliseconds, f64::NAN, megabytes]);

    let now = site.start + site.days * DAY;
    let live: Vec<Value> = (0..scaled(LIVE_CHANNELS))
        .map(|nth| json!({ "channel": format!("channel{nth}"), "viewers": 5000 / (nth + 1) }))
        .collect();
    let mut request = |viewings: usize, with_live: bool| {
        let viewing =
            |_| json!({ "channel": random.choice(&sampled_channels), "start": now - random.i64(0..700 * HOUR) });
        json!({ "history": (0..viewings).map(viewing).collect::<Value>(), "live": with_live.then_some(&live), "now": now })
    };
    let first = request(30, true);
    let began = Instant::now();
    let server = Server::start(&program, library.path(), |command| _ = command.arg("--state").arg(&state))?;
    Latencies::default().post(&server.viewer, "v1/recommend", &first).await?;
    figures.row("from starting a server to its first answer, once", [began.elapsed().as_secs_f64() * 1e3]);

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
