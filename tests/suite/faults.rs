//! Tests a real server under faults. `simulation/` tests only the protocol, but under far more faults.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use braidcast_bench::drive::{KINDS, Server, Viewer, soak};
use braidcast_tests::aws::{self, LocalAws};
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, Pattern};
use braidcast_tests::process::{begin_request, serve, signal};
use braidcast_tests::tap::forward_to;
use braidcast_tests::{eventually, json, problem, program};
use fastrand::Rng;
use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

/// Records a viewing, and returns whether the server acknowledged it.
async fn record(viewer: &Viewer, nth: usize) -> bool {
    let events = json!({ "events": [{ "user": "a", "channel": nth.to_string(), "start": 1_790_000_000 }] });
    viewer.request(Method::POST, "v1/watches").json(&events).send().await.is_ok_and(|answer| answer.status() == 200)
}

/// Asks the recommender for channels that the user has not watched. Only the one that was never recorded may come back.
async fn assert_remembered(viewer: &Viewer, acknowledged: &[usize]) {
    let channels = acknowledged.iter().map(usize::to_string).chain(["never watched".into()]);
    let live: Vec<_> = channels.map(|channel| json!({ "channel": channel })).collect();
    let unwatched = async || {
        let request =
            viewer.request(Method::POST, "v1/recommend").json(&json!({ "user": "a", "live": live, "discover": true }));
        request.send().await.ok()?.error_for_status().ok()?.json::<serde_json::Value>().await.ok()
    };
    assert!(!acknowledged.is_empty());
    let items = eventually("the history", unwatched).await["items"].take();
    let recommended: Vec<_> = items.as_array().unwrap().iter().map(|item| &item["channel"]).collect();
    assert_eq!(recommended, ["never watched"]);
}

#[tokio::test]
async fn killed_at_random_moments_it_loses_nothing_and_serves_nothing_partial() {
    let library = Library::with("a.mp4", 30);
    let state = Library::empty();
    let mut random = Rng::with_seed(1);
    let mut numbers = 0..;
    let mut acknowledged = Vec::new();
    let start = || library.serve(&["--state", state.path().to_str().unwrap()]);
    for _ in 0..8 {
        let server = start();
        server.viewer.renditions("a.mp4").await.unwrap();
        json(server.viewer.request(Method::POST, "v1/videos/a.mp4/prepare?extent=all")).await;
        let record_for_ever = async {
            for nth in numbers.by_ref() {
                if record(&server.viewer, nth).await {
                    acknowledged.push(nth);
                }
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(Duration::from_millis(random.u64(20..400)), record_for_ever).await.unwrap_err();
        for worker in server.workers() {
            signal(worker, Signal::KILL);
        }
    }
    let server = start();
    Expected::at_360p(30).check(&server.viewer, "a.mp4").await;
    assert_remembered(&server.viewer, &acknowledged).await;
}

#[tokio::test]
async fn when_every_write_fails_it_refuses_what_it_cannot_keep_serves_what_it_has_and_then_recovers() {
    let library = Library::with("a.mp4", 20);
    // A file size limit of zero makes every write fail, provided that SIGXFSZ is ignored.
    let server = library.serve_after("trap '' XFSZ", &[]).await;
    let limit = |current| {
        for pid in [server.id()].into_iter().chain(server.workers()) {
            prlimit(Pid::from_raw(pid as i32), Resource::Fsize, Rlimit { current, maximum: None }).ok();
        }
    };
    let viewer = &server.viewer;
    let segments = viewer.playlist(&viewer.renditions("a.mp4").await.unwrap()[0]).await.unwrap().segments;
    let first = viewer.get(&segments[0].0).await.unwrap();
    assert!(record(viewer, 0).await);
    server.until_idle().await.unwrap();

    limit(Some(0));
    assert_eq!(problem(viewer.request(Method::GET, segments[9].0.as_str())).await.0, 503);
    assert!(!record(viewer, 1).await);
    assert_eq!(viewer.get(&segments[0].0).await.unwrap(), first);
    limit(None);
    Expected::at_360p(20).check(viewer, "a.mp4").await;
    assert!(record(viewer, 2).await);
    assert_remembered(viewer, &[0, 2]).await;
}

fn address_space(pid: u32) -> u64 {
    let pages = std::fs::read_to_string(format!("/proc/{pid}/statm")).unwrap();
    pages.split(' ').next().unwrap().parse::<u64>().unwrap() * 4096
}

#[tokio::test]
async fn a_worker_that_is_short_of_memory_passes_no_verdict_and_caches_nothing_wrong() {
    let library = Library::empty();
    let spare_megabytes = [1, 3, 6, 12, 24, 48];
    let key = |spare: u64| format!("{spare}.mp4");
    library.add("a.mp4", &Pattern { size: "1920x1080", seconds: 1.0, ..Pattern::default() }, "");
    for spare in spare_megabytes {
        std::fs::copy(library.file("a.mp4"), library.file(&key(spare))).unwrap();
    }
    let server = library.serve(&["--workers", "1", "--ladder", "240"]);
    let first_segment = async |key: &str| {
        let playlist = server.viewer.playlist(&server.viewer.renditions(key).await?[0]).await?;
        server.viewer.get(&playlist.segments[0].0).await
    };
    let right = first_segment("a.mp4").await.unwrap();
    for spare in spare_megabytes {
        // Start a new worker and have it only probe. It then has its threads, but no buffers that a decoder could
        // reuse.
        for worker in server.workers() {
            signal(worker, Signal::KILL);
        }
        std::fs::write(library.file("empty.mp4"), "").unwrap();
        server.viewer.renditions("empty.mp4").await.err().unwrap();
        let worker = server.workers()[0];
        let limit = |current| prlimit(Pid::from_raw(worker as i32), Resource::As, Rlimit { current, maximum: None });
        let failures = async || server.viewer.metric("recoveries_total").await.unwrap();
        let failures_before = failures().await;
        limit(Some(address_space(worker) + (spare << 20))).unwrap();
        let relieve = async {
            eventually("a failure", async || (failures().await > failures_before).then_some(())).await;
            limit(None).ok();
            std::future::pending().await
        };
        let name = key(spare);
        let segment = tokio::select! { segment = first_segment(&name) => segment, never = relieve => never };
        assert!(segment.unwrap() == right, "with {spare} MB to spare");
    }
    assert!(server.log().contains("ran out of memory"), "{}", server.log());
}

async fn misbehave(State(random): State<Arc<Mutex<Rng>>>, request: Request, next: Next) -> Response {
    let is_table = request.headers().contains_key("x-amz-target");
    let draw = random.lock().unwrap().u8(..100);
    match draw {
        0..5 if is_table => {
            (StatusCode::BAD_REQUEST, r#"{"__type":"a#ProvisionedThroughputExceededException"}"#).into_response()
        }
        0..5 => (StatusCode::SERVICE_UNAVAILABLE, "<Error><Code>SlowDown</Code></Error>").into_response(),
        5..10 => {
            sleep(Duration::from_millis(400)).await;
            next.run(request).await
        }
        // The request takes effect, but the connection breaks half way through the answer.
        10..14 => {
            let (head, body) = next.run(request).await.into_parts();
            let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let half = [Ok(bytes.slice(..bytes.len() / 2)), Err(std::io::Error::other("dropped"))];
            Response::from_parts(head, Body::from_stream(futures::stream::iter(half)))
        }
        _ => next.run(request).await,
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn on_stores_that_are_slow_throttle_and_drop_connections_playback_is_whole() {
    let aws = LocalAws::start().await;
    let library = Library::with("a.mp4", 7);
    aws.upload("a.mp4", &library.file("a.mp4")).await;
    let unreliable = async |url: &str, seed| {
        let faults = from_fn_with_state(Arc::new(Mutex::new(Rng::with_seed(seed))), misbehave);
        serve(forward_to(url, |_, _| ()).layer(faults)).await
    };
    let variables = aws::variables(&unreliable(&aws.s3_url, 1).await, &unreliable(&aws.dynamodb_url, 2).await);
    let start =
        async || Server::start(&program("braidcast"), aws::LIBRARY, |command| _ = command.envs(variables.clone())).ok();
    let server = eventually("a start", start).await;
    let expected = Expected::at_360p(7);
    let mut acknowledged = Vec::new();
    let record_some = async {
        for nth in 0..15 {
            if record(&server.viewer, nth).await {
                acknowledged.push(nth);
            }
        }
    };
    tokio::join!(expected.check(&server.viewer, "a.mp4"), record_some);
    assert_remembered(&server.viewer, &acknowledged).await;
}

#[tokio::test]
async fn clients_that_hang_up_spoil_nothing_for_the_next() {
    let library = Library::with("a.mp4", 12);
    let server = library.serve(&[]);
    let mut random = Rng::with_seed(1);
    let playlist = server.viewer.playlist(&server.viewer.renditions("a.mp4").await.unwrap()[0]).await.unwrap();
    for (url, _) in playlist.segments.iter().cycle().take(30) {
        let _hangs_up = begin_request(&server, &format!("GET {} HTTP/1.1", url.path())).await;
        sleep(Duration::from_micros(random.u64(..5000))).await;
    }
    Expected::at_360p(12).check(&server.viewer, "a.mp4").await;
}

#[tokio::test]
async fn sigterm_takes_no_new_requests_and_answers_the_open_ones() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let head =
        "POST /v1/recommend HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 2\r\nExpect: 100-continue";
    let mut socket = begin_request(&server, head).await;
    let mut answer = String::new();
    socket.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
    signal(server.id(), Signal::TERM);
    eventually("the port to close", async || TcpStream::connect(server.viewer.base.authority()).await.err()).await;
    socket.write_all(b"{}").await.unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("\"items\":[]"), "{answer}");
}

#[tokio::test(flavor = "multi_thread")]
async fn at_three_times_its_capacity_it_refuses_only_cold_segments_and_does_not_grow() {
    let soaked = soak(&program("braidcast"), Duration::from_secs(3)).await.unwrap();
    for (kind, name) in KINDS.iter().enumerate() {
        let statuses: Vec<u16> =
            soaked.answers.iter().filter(|answer| answer.kind == kind).map(|answer| answer.status).collect();
        assert!(
            statuses.contains(&200) && statuses.iter().all(|status| *status == 200 || (kind, *status) == (0, 503)),
            "{name}: {statuses:?}"
        );
    }
    let first = soaked.footprints[0];
    let last = soaked.footprints[2];
    assert!(last.0 < first.0 + 20_000_000 && last.1 <= first.1 + 10, "{:?}", soaked.footprints);
}

#[test]
fn a_busy_port_and_a_missing_folder_get_one_line_each() {
    let folder = Library::empty();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (words, cause) in [
        (format!("serve . --state .s --listen {}", taken.local_addr().unwrap()), "Address already in use"),
        ("serve nowhere --state .s --listen 127.0.0.1:0".into(), "cannot read the library nowhere"),
        ("models list --state nowhere".into(), "there is no state at nowhere"),
    ] {
        let message = braidcast_tests::braidcast(folder.path(), &words).unwrap_err();
        assert!(message.contains(cause) && message.lines().count() == 1, "{message}");
    }
}
