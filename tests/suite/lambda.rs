//! Tests the Lambda binaries under the emulator, on S3 and DynamoDB stand-ins.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::post;
use braidcast_bench::drive::{EVERY_CODEC, Encoder, Server, Viewer, ffmpeg};
use braidcast_http::play_path::encode_name;
use braidcast_tests::aws::{self, LocalAws};
use braidcast_tests::emulator::{Emulator, FRONT, WORKER};
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, Pattern};
use braidcast_tests::process::serve;
use braidcast_tests::tap::{Tap, forward_to};
use braidcast_tests::template::Template;
use braidcast_tests::{SECRET, eventually, gateway, json, prepare_best, problem, program};
use reqwest::Method;
use serde_json::{Value, json};

use crate::live::{H264, reaches, run_ffmpeg};

const KEY: &str = "talks/100% #1 + 東京?.mp4";

#[tokio::test(flavor = "multi_thread")]
async fn gateway_events_play_a_video_and_a_live_stream_with_just_the_permissions_of_the_template() {
    let aws = LocalAws::start().await;
    let emulator = Emulator::start().await;
    let library = Library::with("a.mp4", 7);
    aws.upload(KEY, &library.file("a.mp4")).await;
    ffmpeg(library.path(), "-f lavfi -i color=s=640x360:r=30:d=2,noise=alls=100:allf=t -preset ultrafast noise.mp4")
        .unwrap();
    aws.upload("noise.mp4", &library.file("noise.mp4")).await;
    let heavy = "-pix_fmt yuv420p -preset ultrafast -b:v 80M -maxrate 80M -bufsize 8M -x264-params filler=1";
    ffmpeg(library.path(), &format!("-f lavfi -i testsrc2=s=320x180:r=30:d=2 {heavy} heavy.mp4")).unwrap();
    aws.upload("heavy.mp4", &library.file("heavy.mp4")).await;
    let (cdn_url, invalidated) = cdn().await;
    let taps = [Tap::default(), Tap::default()];
    let mut instances = Vec::new();
    for (function, tap) in [FRONT, WORKER].into_iter().zip(&taps) {
        let mut variables = aws::variables(&tap.before(&aws.s3_url).await, &tap.before(&aws.dynamodb_url).await);
        variables.extend([
            ("AWS_ENDPOINT_URL_LAMBDA", tap.before(&emulator.asynchronous_url).await),
            ("AWS_ENDPOINT_URL_SSM", tap.before(&cdn_url).await),
            ("AWS_ENDPOINT_URL_CLOUDFRONT", tap.before(&cdn_url).await),
            ("BRAIDCAST_DISTRIBUTION_PARAMETER", "/braidcast/a/distribution".into()),
            ("SVT_LOG", "1".into()),
            ("RUST_LOG", "debug,aws=warn,hyper=warn".into()),
        ]);
        instances.extend([(); 2].map(|()| emulator.instance(function, &program(function), &variables)));
    }
    let viewer = gateway::viewer(&emulator).await;

    assert_eq!(
        json(viewer.request(Method::GET, "v1/videos?prefix=talks%2F100%25")).await["videos"],
        json!([{ "key": KEY }])
    );
    let first = &viewer.playlist(&viewer.renditions(KEY).await.unwrap()[0]).await.unwrap().segments[0].0;
    let first = viewer.request(Method::GET, first.as_str()).send().await.unwrap();
    // After a 503 there is no such header, and the job was scheduled all the same.
    assert!(first.headers().get("x-braidcast-model").is_none_or(|model| model == "simple-rule"), "{first:?}");
    Expected::at_360p(7).check(&viewer, KEY).await;
    let signed = json(viewer.request(Method::POST, "v1/tokens").json(&json!({ "video": KEY }))).await;
    let stranger = Viewer::new(viewer.base.as_str()).unwrap();
    stranger.get(signed["url"].as_str().unwrap()).await.unwrap();
    assert_eq!(problem(stranger.request(Method::GET, &Viewer::master_path(KEY))).await.0, 401);

    let body =
        json!({ "video": "noise.mp4", "segment": 0, "outputs": [{ "height": 144 }, { "bitrate_kbps": 30_000 }] });
    let clips = json(viewer.request(Method::POST, "v1/transcode").json(&body)).await;
    let [small, large] = [0, 1].map(|at| clips["outputs"][at]["url"].as_str().unwrap().to_owned());
    assert_eq!(clips["model"], braidcast_models::version_of(braidcast_merge::predictor::SCHEMA.shipped));
    assert!(small.starts_with("/v1/play/") && large.contains("X-Amz-Signature="), "{clips}");
    assert_eq!(&stranger.get(&small).await.unwrap()[4..8], b"ftyp");
    assert!(stranger.get(&large).await.unwrap().len() > 4_000_000);
    // An original's segment that no Lambda answer could hold is fetched from the store.
    let original = viewer.playlist(&viewer.renditions("heavy.mp4").await.unwrap()[0]).await.unwrap();
    for _ in 0..2 {
        let answer = stranger.request(Method::GET, original.segments[0].0.as_str()).send().await.unwrap();
        assert!(answer.url().path().contains(braidcast_merge::TRANSIT_PREFIX), "{answer:?}");
        assert!(answer.bytes().await.unwrap().len() > 19_000_000);
    }
    prepare_best(&viewer, KEY, "all").await;
    let best = viewer.with_query(EVERY_CODEC).renditions(KEY).await.unwrap();
    assert!(best[..2].iter().all(|each| each.url.path().ends_with("best-1.m3u8")) && best[1].name == "360p-av1");
    Expected::at_360p(7).check_one(&viewer, &best[1]).await;
    assert_eq!(json(viewer.request(Method::GET, "v1/best")).await["videos"][0]["key"], KEY);
    json(viewer.request(Method::POST, &Viewer::master_path(KEY).replace("master.m3u8", "purge"))).await;
    publish_and_watch(&viewer).await;
    let schedule = &Template::read().properties("Front")["Events"]["Tend"]["Properties"]["Input"];
    let tend =
        viewer.request(Method::POST, &emulator.invocations_url(FRONT)).body(schedule.as_str().unwrap().to_owned());
    assert_eq!(json(tend).await["statusCode"], 200);
    // The schedule sweeps the deleted stream once more.
    let paths = [KEY, ".live/100% live", ".live/100% live"].map(|key| format!("/v1/play/-/{}/*", encode_name(key)));
    assert_eq!(*invalidated.lock().unwrap(), paths);

    for (role, tap) in ["FrontRole", "WorkerRole"].into_iter().zip(&taps) {
        let mut used: BTreeSet<_> =
            tap.take().into_iter().map(|call| (call.resource.to_owned(), call.action)).collect();
        // Both roles need s3:ListBucket, because without it a missing key is 403, not 404.
        used.extend(["Library", "State"].map(|bucket| (bucket.into(), "s3:ListBucket".into())));
        let mut granted = Template::read().permissions(role);
        granted.retain(|(resource, _)| resource != "Logs");
        // A front deletes a batch only when it has recovered the last job in it.
        used.extend(
            granted.iter().filter(|(_, action)| action == "dynamodb:DeleteItem" && role == "FrontRole").cloned(),
        );
        assert_eq!(used, granted, "{role}");
    }

    for (function, metric) in [(FRONT, "segments"), (WORKER, "worker_cpu_seconds")] {
        let log = emulator.log(function);
        let lines: Vec<Value> =
            log.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect();
        assert!(lines.iter().any(|line| line["_aws"]["CloudWatchMetrics"][0]["Metrics"][0]["Name"] == metric));
        assert!(lines.iter().any(|line| line["span"]["request_id"].is_string()), "{log}");
        assert!(!log.contains(SECRET) && !log.contains(signed["token"].as_str().unwrap()));
    }
}

/// A stand-in for SSM and CloudFront. Returns its URL, and the paths that it is asked to invalidate.
async fn cdn() -> (String, Arc<Mutex<Vec<String>>>) {
    let invalidated = Arc::<Mutex<Vec<String>>>::default();
    let noted = invalidated.clone();
    let invalidate = async move |batch: String| {
        let path = batch.split_once("<Path>").and_then(|(_, rest)| rest.split_once("</Path>")).unwrap().0;
        noted.lock().unwrap().push(path.into());
        StatusCode::CREATED
    };
    let routes = Router::new()
        .route("/", post(async || json!({ "Parameter": { "Value": "E123" } }).to_string()))
        .route("/2020-05-31/distribution/E123/invalidation", post(invalidate));
    (serve(routes).await, invalidated)
}

#[tokio::test(flavor = "multi_thread")]
async fn subtitles_that_may_not_be_read_cost_their_film_nothing_and_come_back_with_the_right_to_read_them() {
    let aws = LocalAws::start().await;
    let library = Library::with("a.mp4", 1);
    std::fs::write(library.file("a.srt"), "1\n00:00:00,100 --> 00:00:00,900\nHello\n").unwrap();
    for key in ["a.mp4", "a.srt"] {
        aws.upload(key, &library.file(key)).await;
    }
    let is_denied = Arc::new(AtomicBool::new(true));
    let denies = is_denied.clone();
    let deny = move |request: Request, next: Next| {
        let is_denied = denies.load(SeqCst) && request.uri().path().ends_with(".srt");
        async move { if is_denied { StatusCode::FORBIDDEN.into_response() } else { next.run(request).await } }
    };
    let variables =
        aws::variables(&serve(forward_to(&aws.s3_url, |_, _| ()).layer(from_fn(deny))).await, &aws.dynamodb_url);
    let server = Server::start(&program("braidcast"), aws::LIBRARY, |command| _ = command.envs(variables)).unwrap();
    let master = async || server.viewer.text(Viewer::master_path("a.mp4")).await.unwrap();
    assert!(!master().await.contains("SUBTITLES"));
    let info = json(server.viewer.request(Method::GET, "v1/videos/a.mp4/info")).await;
    assert_eq!(info["subtitles"][0]["problem"], "it may not be read with the service's credentials");
    is_denied.store(false, SeqCst);
    assert!(master().await.contains("SUBTITLES"));
}

async fn publish_and_watch(viewer: &Viewer) {
    let encoder = Encoder::create(viewer, "100% live").await.unwrap();
    let (status, detail) = problem(encoder.upload("index0.ts", vec![0x47; 188 * 21_500])).await;
    assert!(status == 413 && detail.contains("at most 4000000 bytes"), "{detail}");
    let paced = Pattern::default().inputs().replace("-f lavfi", "-re -f lavfi");
    let publish = format!("{paced} {H264} -f hls -method PUT {}", encoder.ingest_url);
    let watch = async {
        let renditions = eventually("the start", async || viewer.renditions(&encoder.key).await.ok()).await;
        viewer.watch(&renditions[0]).await.unwrap()
    };
    let ((), watched) = tokio::join!(run_ffmpeg(publish), watch);
    assert_eq!(&watched[4..8], b"ftyp");
    reaches(viewer, "100%25%20live", "ended").await;
    Expected::lasting(6.5).check(viewer, &encoder.key).await;
    assert_eq!(viewer.request(Method::DELETE, "v1/live/100%25%20live").send().await.unwrap().status(), 204);
}

/// This runs the functions as `make watch` does.
#[tokio::test]
async fn the_sample_events_work_on_the_embedded_stores() {
    let emulator = Emulator::start().await;
    let library = Library::with("demo.mp4", 2);
    let state = Library::empty();
    let [library_at, state_at] = [&library, &state].map(|folder| folder.path().display().to_string());
    let variables = [
        ("BRAIDCAST_LIBRARY", library_at),
        ("BRAIDCAST_STATE", state_at),
        ("BRAIDCAST_SECRET", "local-secret-for-make-watch".into()),
        ("AWS_ENDPOINT_URL_LAMBDA", emulator.url.clone()),
    ];
    let _instances = [FRONT, WORKER].map(|function| emulator.instance(function, &program(function), &variables));
    let http = Viewer::new(&emulator.url).unwrap();
    for (event, expected) in
        [("list-videos", "demo.mp4"), ("master-playlist", "#EXT-X-STREAM-INF"), ("transcode", "/clips/")]
    {
        let invoke = async || {
            json(http.request(Method::POST, &emulator.invocations_url(FRONT)).json(&gateway::sample_event(event))).await
        };
        let answer =
            eventually(event, async || Some(invoke().await).filter(|answer| answer["statusCode"] != 503)).await;
        let text = answer["body"].as_str().unwrap();
        let body = if answer["isBase64Encoded"] == true {
            base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).unwrap()
        } else {
            text.into()
        };
        assert!(answer["statusCode"] == 200 && String::from_utf8_lossy(&body).contains(expected), "{event}: {answer}");
    }
}

#[test]
fn a_front_without_a_secret_does_not_start() {
    let mut front = std::process::Command::new(program(FRONT));
    let output =
        front.env_clear().args(["--library", ".", "--state", ".", "--worker-function", WORKER]).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("BRAIDCAST_SECRET"));
}
