//! Times every route, on a server and on the Lambda binaries, and every command. Inputs are both small and large.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use braidcast_retrain::fec::Channel;
use braidcast_retrain::recommend::Site;
use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use crate::drive::{Functions, ONLY_ENCODED, Server, Viewer, ffmpeg, run_measured};
use crate::recommend::write_log;
use crate::{Figures, make_source, median};

const CALLS: usize = 15;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// This pause lets background work, such as read-ahead, finish before the next timing.
const BACKGROUND_WORK_WAIT: Duration = Duration::from_secs(3);
const FILES: usize = 100_000;
/// Each video's key, size and length in seconds.
const VIDEOS: [(&str, &str, u32); 3] =
    [("minute.mp4", "960x540", 60), ("3-hours.mkv", "960x540", 10_800), ("4K.mp4", "3840x2160", 20)];

/// Times requests to one target, which is a server or the Lambda binaries. `times` holds milliseconds by name.
struct Timer<'a> {
    viewer: &'a Viewer,
    times: Vec<(String, f64)>,
}

impl Timer<'_> {
    /// Makes `calls` requests, records their median time, and returns the last answer.
    async fn time(
        &mut self,
        name: &str,
        calls: usize,
        request: impl Fn(usize) -> (Method, String, Option<Vec<u8>>),
    ) -> Result<Value> {
        let mut times = Vec::new();
        let mut answer = Default::default();
        for (method, target, body) in (0..calls).map(request) {
            let request = self
                .viewer
                .request(method, &target)
                .timeout(REQUEST_TIMEOUT)
                .header("content-type", "application/json");
            let began = Instant::now();
            let response = request.body(body.unwrap_or_default()).send().await?;
            let status = response.status();
            answer = response.bytes().await?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            ensure!(status.is_success(), "{name}: {status} {}", String::from_utf8_lossy(&answer));
        }
        self.times.push((name.into(), median(times)));
        Ok(serde_json::from_slice(&answer).unwrap_or_default())
    }

    async fn get(&mut self, name: &str, calls: usize, target: &str) -> Result<Value> {
        self.time(name, calls, |_| (Method::GET, target.into(), None)).await
    }

    async fn post(&mut self, name: &str, calls: usize, target: &str, body: impl Fn(usize) -> Value) -> Result<Value> {
        self.time(name, calls, |nth| (Method::POST, target.into(), Some(body(nth).to_string().into()))).await
    }

    async fn library(&mut self) -> Result<()> {
        self.get("healthz", CALLS, "healthz").await?;
        self.get("openapi.json", CALLS, "openapi.json").await?;
        self.post("a token", CALLS, "v1/tokens", |_| json!({ "video": "minute.mp4" })).await?;
        self.get("a page of 1 video", CALLS, "v1/videos?prefix=4K").await?;
        self.time("a page of 1,000 among 100,000", CALLS, |nth| {
            (Method::GET, format!("v1/videos?after=many/{nth}"), None)
        })
        .await?;
        for (key, ..) in VIDEOS {
            self.get(&format!("{key}: master playlist, cold"), 1, &Viewer::master_path(key)).await?;
            self.get(&format!("{key}: master playlist"), CALLS, &Viewer::master_path(key)).await?;
            self.get(&format!("{key}: info"), CALLS, &format!("v1/videos/{key}/info")).await?;
            let quality = &self.viewer.with_query(ONLY_ENCODED).renditions(key).await?[1];
            self.get(&format!("{key}: media playlist"), CALLS, quality.url.as_str()).await?;
            let segments = self.viewer.playlist(quality).await?.segments;
            let segment = segments.len() / 10 * 5;
            self.get(&format!("{key}: segment, cold"), 1, segments[segment].0.as_str()).await?;
            tokio::time::sleep(BACKGROUND_WORK_WAIT).await;
            self.get(&format!("{key}: segment"), CALLS, segments[segment].0.as_str()).await?;
            let clip = |_| json!({ "video": key, "segment": 0, "outputs": [{ "height": 300 }, { "height": 200 }] });
            self.post(&format!("{key}: two clips, cold"), 1, "v1/transcode", clip).await?;
            self.get(&format!("{key}: poster, cold"), 1, &format!("v1/videos/{key}/poster.jpg")).await?;
            self.post(&format!("{key}: prepare"), 1, &format!("v1/videos/{key}/prepare"), |_| json!({})).await?;
            tokio::time::sleep(BACKGROUND_WORK_WAIT).await;
            self.get(&format!("{key}: progress of prepare"), 3, &format!("v1/videos/{key}/prepare?extent=all")).await?;
            self.post(&format!("{key}: purge"), 1, &format!("v1/videos/{key}/purge"), |_| json!({})).await?;
        }
        let subtitles =
            self.viewer.renditions("minute.mp4").await?.into_iter().find(|each| each.name.starts_with("text-"));
        let playlist = subtitles.context("the subtitles are not offered")?.url;
        let playlist_text = self.viewer.text(&playlist).await?;
        let first_entry = playlist_text.lines().find(|line| !line.starts_with('#'));
        let cues = first_entry.map(|line| playlist.join(line));
        self.get("subtitles", CALLS, cues.context("they have no window")??.as_str()).await?;
        Ok(())
    }

    async fn live(&mut self, library: &Path) -> Result<()> {
        let stream = self.post("make a stream", 1, "v1/live/bench", |_| json!({})).await?;
        let ingest = url::Url::parse(stream["ingest_url"].as_str().unwrap_or_default())?;
        let read = |name: &str| std::fs::read(library.join(".live").join(name)).ok();
        let upload = |name: &str| (Method::PUT, ingest.path().replace("index.m3u8", name), read(name));
        self.time("upload a segment", 3, |nth| upload(&format!("index{nth}.ts"))).await?;
        self.time("upload a playlist", 1, |_| upload("index.m3u8")).await?;
        self.get("a stream's master playlist", CALLS, "v1/live/bench/master.m3u8").await?;
        self.get("the list of streams", CALLS, "v1/live").await?;
        self.time("delete a stream", 1, |_| (Method::DELETE, "v1/live/bench".into(), None)).await.map(drop)
    }

    async fn model_routes(&mut self) -> Result<()> {
        let history = history(4096);
        for (count, length) in [(1, 100), (1, 4096), (1000, 4096)] {
            let body = |_| json!({ "block": 6, "gap": 1, "deadline": 14, "price": 0.1, "histories": vec![&history[..length]; count] });
            self.post(&format!("{count} plans of {length} packets"), 5, "v1/fec/plan", body).await?;
        }
        for (block, deadline) in [(6, 14), (48, 112)] {
            let body =
                |_| json!({ "block": block, "gap": 1, "deadline": deadline, "overhead": 0.2, "history": history });
            self.post(&format!("a table for blocks of {block}"), 5, "v1/fec/policy", body).await?;
        }
        for (user, count, calls) in [("light", 1, 10), ("heavy", 1000, 10)] {
            let each = |call: usize, of: &dyn Fn(usize) -> Value| {
                (call * count..(call + 1) * count).map(of).collect::<Value>()
            };
            let viewing = |nth: usize| json!({ "user": user, "channel": (nth % 700).to_string(), "start": 1_700_000_000 + 900 * nth });
            self.post(
                &format!("record {count} viewings"),
                calls,
                "v1/watches",
                |call| json!({ "events": each(call, &viewing) }),
            )
            .await?;
            let channel = |nth: usize| json!({ "channel": nth.to_string(), "viewers": nth });
            self.post(
                &format!("announce {count} channels"),
                calls,
                "v1/channels",
                |call| json!({ "on_air": each(call, &channel) }),
            )
            .await?;
            let all = count * calls;
            self.get(&format!("list {all} channels"), CALLS, "v1/channels").await?;
            self.post(
                &format!("recommend among {all}, from {all} viewings"),
                CALLS,
                "v1/recommend",
                |_| json!({ "user": user }),
            )
            .await?;
            self.time(&format!("erase {all} viewings"), 1, |_| (Method::DELETE, format!("v1/users/{user}"), None))
                .await?;
        }
        for peers in [100, 10_000] {
            let report = |nth: usize| json!({ "peer": nth.to_string(), "network": format!("10.{}.0.0/24", nth % 50) });
            self.post(&format!("join among {peers} peers"), peers, &format!("v1/swarms/{peers}/reports"), report)
                .await?;
            self.get(&format!("a swarm of {peers} at a glance"), 5, &format!("v1/swarm?name={peers}")).await?;
        }
        Ok(())
    }
}

fn history(packets: usize) -> String {
    Channel::congested()
        .play(packets, &mut Rng::with_seed(3))
        .into_iter()
        .map(|lost| if lost { '1' } else { '0' })
        .collect()
}

fn make_library(folder: &Path) -> Result<()> {
    std::fs::write(folder.join("minute.en.srt"), "1\n00:00:01,000 --> 00:00:02,000\nHello\n")?;
    std::fs::create_dir(folder.join("many"))?;
    std::fs::create_dir(folder.join(".live"))?;
    for nth in 0..FILES {
        std::fs::write(folder.join(format!("many/{nth}.mp4")), [])?;
    }
    for (key, size, seconds) in VIDEOS {
        std::fs::File::open(make_source(folder, key, size, "libx264", seconds)?)?.sync_all()?;
    }
    ffmpeg(
        folder,
        "-i minute.mp4 -t 6 -preset ultrafast -g 60 -b:v 2M -hls_time 2 -hls_flags omit_endlist .live/index.m3u8",
    )
    .map(drop)
}

pub async fn run() -> Result<Figures> {
    let program = std::env::current_exe()?;
    let library = tempfile::tempdir()?;
    eprintln!("making the library");
    make_library(library.path())?;
    let time = async |name: &str, viewer: &Viewer| {
        eprintln!("timing {name}");
        let mut timer = Timer { viewer, times: Vec::new() };
        timer.library().await?;
        timer.live(library.path()).await?;
        timer.model_routes().await?;
        anyhow::Ok(timer.times)
    };
    let server = Server::start(&program, library.path(), |_| ())?;
    let mut served = Timer { viewer: &server.viewer, times: time("the server", &server.viewer).await? };
    for route in ["", "metrics", "v1/models", "v1/activity?video=3-hours.mkv", "v1/swarms/minute.mp4/announce"] {
        served.get(&format!("/{route}"), CALLS, &format!("/{route}")).await?;
    }
    let served = served.times;
    drop(server);
    // An installed copy has no Lambda binaries beside it.
    let on_lambda = match Functions::start(program.parent().expect("it is a file"), library.path()).await {
        Ok(functions) => time("the Lambda binaries", &functions.viewer).await?,
        Err(missing) => {
            eprintln!("{missing:#}");
            Vec::new()
        }
    };
    let mut figures = Figures::new(&["server or command, ms", "Lambda binary, ms", "peak MB"]);
    for (nth, (name, served)) in served.into_iter().enumerate() {
        figures.row(name, [served].into_iter().chain(on_lambda.get(nth).map(|(_, time)| *time)));
    }
    commands(&program, library.path(), &mut figures).await?;
    Ok(figures)
}

async fn commands(program: &Path, library: &Path, figures: &mut Figures) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, times) in [("usual", 1), ("tenfold", 10)] {
        let site = Site { viewers: 1500 * times, channels: 1700 * times, rows: 80_000 * times, seed: 9, ..Site::SMALL };
        write_log(&site, &folder.path().join(format!("{name}.csv")), |_| ())?;
        std::fs::write(folder.path().join(format!("{name}.txt")), history(36_000 * times))?;
    }
    std::fs::write(folder.path().join("jobs.csv.gz"), include_bytes!("../../../models/merge/measurements.csv.gz"))?;
    for words in [
        "sign minute.mp4 --secret secret",
        "prepare minute.mp4",
        "prepare 3-hours.mkv",
        "purge 3-hours.mkv",
        "train merge --data jobs.csv.gz",
        "eval merge --data jobs.csv.gz",
        "train recommend --data usual.csv",
        "train recommend --data tenfold.csv",
        "eval fec --data usual.txt",
        "eval fec --data tenfold.txt",
        "eval tracker --events 1",
        "retrain",
        "models list",
        "models rollback recommend",
    ] {
        eprintln!("timing {words}");
        let mut command = std::process::Command::new(program);
        command
            .env_clear()
            .current_dir(&folder)
            .args(words.split(' '))
            .env("BRAIDCAST_LIBRARY", library)
            .env("BRAIDCAST_STATE", "state");
        let (milliseconds, megabytes) = run_measured(command.stderr(Stdio::null())).await?;
        figures.row(format!("braidcast {words}"), [milliseconds, f64::NAN, megabytes]);
    }
    Ok(())
}
