//! `make bench-lambda`: the unpacked zips under the emulator, on S3 and DynamoDB stand-ins on loopback.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use braidcast_bench::drive::{ONLY_ENCODED, Playlist, Viewer, ffmpeg};
use braidcast_bench::{Figures, make_source, median};
use braidcast_jobs::{JobId, JobInput, Source, Ticket};
use braidcast_tests::aws::{self, LocalAws};
use braidcast_tests::emulator::{Emulator, FRONT, WORKER};
use braidcast_tests::library::Library;
use braidcast_tests::process::{Running, serve};
use braidcast_tests::tap::{Call, Tap, forward_to};
use braidcast_tests::{SECRET, gateway, json, root};
use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

const RUNS: usize = 5;
const BUFFERED: Duration = Duration::from_secs(6);

fn bootstrap(function: &str) -> PathBuf {
    root().join("target/lambda").join(function).join("bootstrap")
}

#[tokio::main]
async fn main() {
    let aws = LocalAws::start().await;
    let library = Library::empty();
    let mut figures = Figures::new(&["measured"]);
    let mut add = |name: &str, value: f64| figures.add(name, &[vec![value]]);
    for function in [FRONT, WORKER] {
        add(&format!("{function}: start to first answer, ms"), cold_start(&aws, function).await * 1000.0);
    }

    aws.upload("minute.mp4", &make_source(library.path(), "minute.mp4", "1920x1080", "libx264", 60).unwrap()).await;
    add("what a killed worker costs its waiter, s", killed_worker(&aws).await);
    for (name, value) in a_minute_watched(&aws).await {
        add(&format!("a minute of 1080p and sound, cold: {name}"), value);
    }

    let inputs = "-f lavfi -i testsrc2=s=640x360:r=30:d=2,noise=alls=6:allf=t -f lavfi -i sine=r=48000:d=2";
    ffmpeg(library.path(), &format!("{inputs} -preset veryfast -g 60 -b:v 1M gop.mp4")).unwrap();
    let gop_bytes = library.file("gop.mp4").metadata().unwrap().len() as f64;
    for key in ["film.mp4", "film.mkv", "film.ts"] {
        ffmpeg(library.path(), &format!("-stream_loop 3599 -i gop.mp4 -c copy {key}")).unwrap();
        aws.upload(key, &library.file(key)).await;
        let gop_bytes = gop_bytes.max(library.file(key).metadata().unwrap().len() as f64 / 3600.0);
        std::fs::remove_file(library.file(key)).unwrap();
        let (from_library, in_all) = bytes_for_a_segment(&aws, key).await;
        add(&format!("one segment of a 2-hour {key}: library bytes over its GOP's"), from_library / gop_bytes);
        add(&format!("one segment of a 2-hour {key}: with the index too"), in_all / gop_bytes);
    }
    print!("{figures}");
}

/// Times a cold start. The event is already waiting when the process starts, and needs one call to a store.
async fn cold_start(aws: &LocalAws, function: &str) -> f64 {
    let mut event = gateway::sample_event("list-videos");
    event["headers"]["authorization"] = json!(format!("Bearer {SECRET}"));
    if function == WORKER {
        event = json!(Ticket { input: JobInput::whole(&Source::file("a", "1", 1)), job: JobId(1) });
    }
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let emulator = Emulator::start().await;
        let answer = tokio::spawn(json(
            Viewer::new(&emulator.url).unwrap().request(Method::POST, &emulator.invocations_url(function)).json(&event),
        ));
        sleep(Duration::from_millis(300)).await;
        let began = Instant::now();
        let _instance = emulator.instance(function, &bootstrap(function), &aws.variables());
        let answer = answer.await.unwrap();
        runs.push(began.elapsed().as_secs_f64());
        assert!(answer.is_null() || answer["statusCode"] == 200, "{answer}");
    }
    median(runs)
}

struct Deployment {
    emulator: Emulator,
    viewer: Viewer,
    _fronts: [Running; 2],
}

impl Deployment {
    async fn without_workers(variables: &[(&str, String)]) -> Self {
        let emulator = Emulator::start().await;
        let _fronts = [(); 2].map(|()| emulator.instance(FRONT, &bootstrap(FRONT), variables));
        Self { viewer: gateway::viewer(&emulator).await.with_query(ONLY_ENCODED), emulator, _fronts }
    }

    fn worker(&self, variables: &[(&str, String)]) -> Running {
        self.emulator.instance(WORKER, &bootstrap(WORKER), variables)
    }

    /// Returns the playlists of the largest quality and of the audio.
    async fn playlists(&self, key: &str) -> [Playlist; 2] {
        let renditions = self.viewer.renditions(key).await.unwrap();
        let video = self.viewer.playlist(renditions.first().unwrap()).await.unwrap();
        let audio = self.viewer.playlist(renditions.last().unwrap()).await.unwrap();
        [video, audio]
    }

    async fn purge(&self, key: &str) {
        sleep(Duration::from_secs(4)).await;
        json(self.viewer.request(Method::POST, &format!("v1/videos/{key}/purge"))).await;
    }
}

/// Returns how much longer a segment takes if its worker is killed two thirds of the way through.
async fn killed_worker(aws: &LocalAws) -> f64 {
    let deployment = Deployment::without_workers(&aws.variables()).await;
    let worker = deployment.worker(&aws.variables());
    let [picture, _] = deployment.playlists("minute.mp4").await;
    let wait = async |segment: usize| {
        let began = Instant::now();
        deployment.viewer.get(&picture.segments[segment].0).await.unwrap();
        began.elapsed()
    };
    let usual = wait(0).await;
    let mut worker = Some(worker);
    let mut runs = Vec::new();
    for run in 1..=RUNS {
        sleep(Duration::from_secs(4)).await;
        let replace = async {
            sleep(usual * 2 / 3).await;
            worker.take();
            worker = Some(deployment.worker(&aws.variables()));
        };
        runs.push(tokio::join!(wait(5 * run), replace).0.as_secs_f64() - usual.as_secs_f64());
    }
    deployment.purge("minute.mp4").await;
    median(runs)
}

/// What is billed while one viewer plays in real time, with a short buffer.
async fn a_minute_watched(aws: &LocalAws) -> Vec<(&'static str, f64)> {
    let tap = Tap::default();
    let variables = aws::variables(&tap.before(&aws.s3_url).await, &tap.before(&aws.dynamodb_url).await);
    let deployment = Deployment::without_workers(&variables).await;
    let invocations = Arc::new(Mutex::new(Vec::new()));
    let mut workers = Vec::new();
    for _ in 0..2 {
        // An invocation starts when a poll of the runtime API is answered, and ends with the worker's next call.
        let invocations = invocations.clone();
        let began = Arc::new(Mutex::new(None::<Instant>));
        let runtime = serve(forward_to(&deployment.emulator.url, move |request, _| {
            let next = request.uri.path().ends_with("/next").then(Instant::now);
            invocations.lock().unwrap().extend(
                std::mem::replace(&mut *began.lock().unwrap(), next).map(|began| began.elapsed().as_secs_f64()),
            );
        }));
        let runtime = (
            "AWS_LAMBDA_RUNTIME_API",
            deployment.emulator.runtime_api(WORKER).replace(&deployment.emulator.url, &runtime.await),
        );
        workers.push(deployment.worker(&[variables.clone(), vec![runtime]].concat()));
    }

    let playlists = deployment.playlists("minute.mp4").await;
    let began = tokio::time::Instant::now();
    let play = async |playlist: &Playlist| {
        let mut bytes = 0;
        let mut position = Duration::ZERO;
        for (url, seconds) in &playlist.segments {
            tokio::time::sleep_until(began + position.saturating_sub(BUFFERED)).await;
            position += Duration::from_secs_f64(*seconds);
            bytes += deployment.viewer.get(url).await.unwrap().len();
        }
        bytes as f64
    };
    let (picture_bytes, sound_bytes) = tokio::join!(play(&playlists[0]), play(&playlists[1]));
    let calls = tap.take();
    let invocations = invocations.lock().unwrap().clone();
    let count = |actions: &[&str]| calls.iter().filter(|call| actions.contains(&call.action.as_str())).count() as f64;
    let logged = |function, metric: &str| -> Vec<f64> {
        deployment
            .emulator
            .log(function)
            .lines()
            .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok()?[metric].as_f64())
            .collect()
    };
    let log_bytes = deployment.emulator.log(FRONT).len() + deployment.emulator.log(WORKER).len();
    vec![
        ("front invocations", logged(FRONT, "response_seconds").len() as f64),
        ("front seconds", logged(FRONT, "response_seconds").iter().sum()),
        ("worker invocations", invocations.len() as f64),
        ("worker seconds", invocations.iter().sum()),
        ("worker CPU seconds", logged(WORKER, "worker_cpu_seconds").iter().sum()),
        ("S3 reads", count(&["s3:GetObject"])),
        (
            "of those, from the library",
            calls.iter().filter(|call| call.resource == "Library" && call.action == "s3:GetObject").count() as f64,
        ),
        ("S3 lists", count(&["s3:ListBucket"])),
        ("S3 writes", count(&["s3:PutObject"])),
        ("DynamoDB reads", count(&["dynamodb:GetItem"])),
        ("DynamoDB writes", count(&["dynamodb:PutItem", "dynamodb:DeleteItem"])),
        ("kB of logs", log_bytes as f64 / 1e3),
        ("MB served", (picture_bytes + sound_bytes) / 1e6),
    ]
}

/// What a worker that has never seen the file reads for a segment from the middle. The next one is in the cache, so
/// that no read-ahead is counted.
async fn bytes_for_a_segment(aws: &LocalAws, key: &str) -> (f64, f64) {
    let deployment = Deployment::without_workers(&aws.variables()).await;
    let prober = deployment.worker(&aws.variables());
    let smallest = deployment.viewer.renditions(key).await.unwrap().remove(1).url;
    deployment.viewer.get(smallest.join("2001.m4s").unwrap()).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    drop((prober, deployment));

    let tap = Tap::default();
    let deployment = Deployment::without_workers(&aws.variables()).await;
    let _worker = deployment.worker(&aws::variables(&tap.before(&aws.s3_url).await, &aws.dynamodb_url));
    deployment.viewer.get(smallest.join("2000.m4s").unwrap().path()).await.unwrap();
    let calls = tap.take();
    let bytes = |counts: fn(&&Call) -> bool| calls.iter().filter(counts).map(|call| call.answer_bytes as f64).sum();
    (bytes(|call| call.resource == "Library"), bytes(|_| true))
}
