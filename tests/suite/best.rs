//! Tests the best renditions: what they hold, when they are made, and what happens when a segment is missing.

use std::collections::HashSet;
use std::path::Path;

use braidcast_bench::drive::{EVERY_CODEC, ONLY_ENCODED, Rendition, Viewer, ffmpeg};
use braidcast_merge::BestSettings;
use braidcast_retrain::merge::savings;
use braidcast_tests::library::Library;
use braidcast_tests::pattern::Expected;
use braidcast_tests::process::node;
use braidcast_tests::{SECRET, assert_counted, braidcast, bytes_under, eventually, info, json, prepare_best, problem};
use futures::future::join_all;
use reqwest::{Method, Url};
use serde_json::Value;

/// At this price, a handful of viewers pays for a small video.
const DEAR_EGRESS: [&str; 2] = ["--egress-price", "1"];

async fn video_renditions(viewer: &Viewer, key: &str, query: &'static str) -> Vec<Rendition> {
    let mut renditions = viewer.with_query(query).renditions(key).await.unwrap();
    renditions.retain(|rendition| rendition.variant.is_some());
    renditions
}

fn file_name(url: &Url) -> &str {
    url.path().rsplit('/').next().unwrap().trim_start_matches("counted-")
}

async fn report(viewer: &Viewer) -> Value {
    json(viewer.request(Method::GET, "v1/best")).await
}

#[tokio::test]
async fn an_opening_plays_on_into_fast_segments_and_fast_ones_stand_in_for_what_the_cache_drops() {
    let library = Library::with("a.mp4", 12);
    let server = library.serve(&[]);
    let viewer = &server.viewer;
    let playing = video_renditions(viewer, "a.mp4", EVERY_CODEC).await.remove(0);
    assert!(info(viewer, "a.mp4").await["not_offered"]["best"].is_string());

    prepare_best(viewer, "a.mp4", "opening").await;
    let offered = video_renditions(viewer, "a.mp4", EVERY_CODEC).await;
    assert_eq!(offered.iter().take(2).map(|each| &*each.name).collect::<Vec<_>>(), ["360p", "360p-av1"]);
    assert!(video_renditions(viewer, "a.mp4", "").await.iter().all(|each| !each.name.contains("av1")));
    for rendition in &offered {
        let segments = viewer.playlist(rendition).await.unwrap().segments;
        let names: Vec<&str> = segments.iter().map(|(url, _)| file_name(url)).collect();
        assert_eq!(names, ["best-0.m4s", "3.m4s", "4.m4s", "5.m4s"]);
    }
    assert_eq!(info(viewer, "a.mp4").await["qualities"][0]["best_seconds"], 6.0);
    Expected::at_360p(12).check(viewer, "a.mp4").await;
    viewer.watch(&playing).await.unwrap();
    for file in ["best-2.m4s", "best-3.m3u8", "best-0.m3u8"] {
        assert_eq!(problem(viewer.request(Method::GET, playing.url.join(file).unwrap().as_str())).await.0, 404);
    }

    std::fs::remove_dir_all(server.state().join("blobs/best")).unwrap();
    for rendition in &offered[..2] {
        let stand_in = viewer.request(Method::GET, rendition.url.join("best-0.m4s").unwrap().as_str()).send();
        assert_eq!(stand_in.await.unwrap().headers()["cache-control"], "public, max-age=300");
        Expected::at_360p(12).check_one(viewer, rendition).await;
    }
    let is_withdrawn = async || info(viewer, "a.mp4").await["not_offered"]["best"].as_str().map(drop);
    eventually("the lost renditions to be withdrawn", is_withdrawn).await;
}

/// Returns FFmpeg's own SSIM and XPSNR, in dB, so that the worker's measure does not judge itself.
fn closeness(folder: &Path, encoded: &str, source: &str) -> [f64; 2] {
    [("ssim", "All"), ("xpsnr", "xpsnr.y")].map(|(filter, key)| {
        let graph = format!("[0]settb=1/30,setpts=N[a];[1]settb=1/30,setpts=N[b];[b][a]{filter},metadata=print:file=-");
        let printed = ffmpeg(folder, &format!("-xerror -i {encoded} -i {source} -lavfi {graph} -f null /dev/null"));
        let printed = String::from_utf8(printed.unwrap()).unwrap();
        let values =
            printed.lines().filter_map(|line| line.strip_prefix(&format!("lavfi.{filter}.{key}="))?.parse().ok());
        let values: Vec<f64> = values.collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        if filter == "ssim" { -10.0 * (1.0 - mean).log10() } else { mean }
    })
}

#[tokio::test]
async fn best_renditions_are_lighter_and_no_worse_than_fast_ones_and_take_a_wasteful_originals_place() {
    let library = Library::empty();
    let scene = "-f lavfi -i mandelbrot=s=426x240:r=30:end_scale=1:maxiter=100 -t 5 -pix_fmt yuv420p -preset veryfast";
    ffmpeg(library.path(), &format!("{scene} -crf 8 heavy.mp4")).unwrap();
    ffmpeg(library.path(), &format!("{scene} -crf 30 lean.mp4")).unwrap();
    let server = library.serve(&[]);
    let viewer = &server.viewer;
    let judge = async |rendition: &Rendition| {
        let bytes = viewer.watch(rendition).await.unwrap();
        std::fs::write(library.file(".watched.mp4"), &bytes).unwrap();
        (bytes.len() as f64, closeness(library.path(), ".watched.mp4", "heavy.mp4"))
    };
    let (fast_bytes, fast) = judge(&video_renditions(viewer, "heavy.mp4", ONLY_ENCODED).await[0]).await;

    let state = server.state().display();
    braidcast(library.path(), &format!("prepare --all --effort best --state {state}")).unwrap();
    for rendition in video_renditions(viewer, "heavy.mp4", EVERY_CODEC).await {
        let (bytes, best) = judge(&rendition).await;
        assert!(bytes < 0.9 * fast_bytes, "{} takes {bytes} bytes, and the fast way {fast_bytes}", rendition.name);
        assert!(best[0] > fast[0] - 0.1 && best[1] > fast[1] - 0.1, "{}: {best:?} against {fast:?}", rendition.name);
    }
    for (key, query, first) in
        [("heavy.mp4", "", "240p"), ("heavy.mp4", "?original=true", "original"), ("lean.mp4", "", "original")]
    {
        assert_eq!(video_renditions(viewer, key, query).await[0].name, first, "{key}{query}");
    }
    for key in ["heavy.mp4", "lean.mp4"] {
        json(viewer.request(Method::POST, &format!("v1/videos/{key}/purge"))).await;
    }
    assert_eq!(bytes_under(&server.state().join("blobs/best")), 0);
    assert_eq!(video_renditions(viewer, "heavy.mp4", "").await[0].name, "original");
}

/// Plays the first `seconds` as if through a CDN, which passes on no request for what it may keep and has seen.
async fn watch_through_a_cdn(viewer: &Viewer, seconds: f64, kept: &mut HashSet<Url>) {
    let rendition = video_renditions(viewer, "a.mp4", "").await.remove(0);
    let mut position = 0.0;
    for (url, duration) in viewer.playlist(&rendition).await.unwrap().segments {
        if position < seconds && !kept.contains(&url) {
            let answer = viewer.request(Method::GET, url.as_str()).send().await.unwrap();
            if answer.headers()["cache-control"].to_str().unwrap().starts_with("public") {
                kept.insert(url);
            }
        }
        position += duration;
    }
}

fn long_video() -> Library {
    let library = Library::empty();
    ffmpeg(library.path(), "-f lavfi -i testsrc2=s=160x90:r=30:d=2 -c:v mpeg4 -q:v 2 .gop.mp4").unwrap();
    ffmpeg(library.path(), "-stream_loop 599 -i .gop.mp4 -c copy a.mp4").unwrap();
    library
}

#[tokio::test]
async fn an_audience_behind_a_cdn_pays_for_the_opening_and_the_work_outlasts_a_killed_server() {
    let library = long_video();
    let state = Library::empty();
    let flags = ["--state", state.path().to_str().unwrap(), "--egress-price", "0.02"];
    let server = library.serve(&flags);
    let mut kept = HashSet::new();
    for _ in 0..40 {
        watch_through_a_cdn(&server.viewer, 10.0, &mut kept).await;
    }
    eventually("work to start", async || (bytes_under(&state.file("blobs/best")) > 0).then_some(())).await;
    drop(server);

    let server = library.serve(&flags);
    let h264 = async || report(&server.viewer).await["videos"][0]["ladders"][0].take();
    let done =
        eventually("the work to end", async || Some(h264().await).filter(|h264| h264["made"] == h264["ordered"])).await;
    assert!((1..=16).contains(&done["made"].as_u64().unwrap()) && done["segments"] == 200, "{done}");
    let first = video_renditions(&server.viewer, "a.mp4", "").await.remove(0);
    assert!(file_name(&first.url).starts_with("best-"), "{}", first.url);
    let has_saved = async || {
        watch_through_a_cdn(&server.viewer, 10.0, &mut kept).await;
        Some(report(&server.viewer).await).filter(|report| report["saved_bytes"].as_u64() > Some(0))
    };
    let report = eventually("a saving", has_saved).await;
    assert!(report["videos"][0]["ladders"][1].is_null(), "no viewer plays AV1: {report}");
    assert!(report["spent_this_month"].as_f64() > Some(0.0) && report["stays"][2].as_f64() < Some(0.9), "{report}");
}

#[tokio::test]
async fn nothing_is_made_past_the_budget_or_at_prices_at_which_it_cannot_pay() {
    let library = long_video();
    let with = |flags: &[&str]| library.serve(&[&DEAR_EGRESS, flags].concat());
    let servers = [with(&["--best-budget", "0.0000001"]), with(&["--cpu-price", "1000"]), with(&[])];
    for server in &servers {
        let mut kept = HashSet::new();
        for _ in 0..12 {
            watch_through_a_cdn(&server.viewer, 6.0, &mut kept).await;
        }
    }
    // The last server had its audience last. So once it has finished some work, the others have decided too.
    let has_made =
        async || (report(&servers[2].viewer).await["videos"][0]["ladders"][0]["made"].as_u64() > Some(0)).then_some(());
    eventually("the unhindered server to make something", has_made).await;
    for server in &servers[..2] {
        assert_eq!(report(&server.viewer).await["spent_this_month"], 0.0);
    }
    assert_counted(&[&servers[0], &servers[1]], "outputs_total{how=\"best\"}", 0).await;
}

#[tokio::test]
async fn best_jobs_run_at_the_lowest_priority_and_leave_a_lone_worker_to_the_viewers() {
    let library = long_video();
    let server = library.serve(&["--workers", "1"]);
    json(server.viewer.request(Method::POST, "v1/videos/a.mp4/prepare?extent=all&effort=best")).await;
    let priorities = |worker: &u32| -> HashSet<String> {
        let threads = std::fs::read_dir(format!("/proc/{worker}/task")).into_iter().flatten().flatten();
        let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
        stats.filter_map(|stat| Some(stat.rsplit_once(") ")?.1.split(' ').nth(16)?.to_owned())).collect()
    };
    let is_lowered = async || server.workers().iter().any(|worker| priorities(worker).contains("19")).then_some(());
    eventually("a thread of the lowest priority", is_lowered).await;
    let rendition = video_renditions(&server.viewer, "a.mp4", "").await.remove(0);
    server.viewer.get(rendition.url.join("500.m4s").unwrap()).await.unwrap();
    assert_eq!(server.workers().len(), 2);
}

#[tokio::test]
async fn a_prepared_opening_is_charged_once_leaves_the_original_and_outlives_what_harms_no_viewer() {
    let library = Library::empty();
    std::fs::create_dir(library.file("talks")).unwrap();
    ffmpeg(library.path(), "-f lavfi -i testsrc2=s=320x180:r=30:d=12 -g 60 -preset ultrafast -crf 4 talks/a.mp4")
        .unwrap();
    let state = Library::empty();
    let serve = |ladder| library.serve(&["--state", state.path().to_str().unwrap(), "--ladder", ladder]);
    let has_best = async |viewer: &Viewer| info(viewer, "talks/a.mp4").await["not_offered"]["best"].is_null();

    let server = serve("180,90");
    join_all([(); 4].map(|()| prepare_best(&server.viewer, "talks/a.mp4", "opening"))).await;
    let charged = report(&server.viewer).await;
    let overcharge = charged["spent_this_month"].as_f64().unwrap() / charged["spent"].as_f64().unwrap();
    assert!((overcharge - 1.0).abs() < 1e-6, "{charged}");
    assert_eq!(video_renditions(&server.viewer, "talks/a.mp4", "").await[0].name, "original");
    drop(server);

    // A server reviews the video as it starts, and here finds the file missing.
    std::fs::rename(library.file("talks"), library.file("away")).unwrap();
    let server = serve("180");
    assert_eq!(report(&server.viewer).await["videos"][0]["key"], "talks/a.mp4");
    std::fs::rename(library.file("away"), library.file("talks")).unwrap();
    video_renditions(&server.viewer, "talks/a.mp4", "").await;
    eventually("the other ladder to find its segments", async || has_best(&server.viewer).await.then_some(())).await;
    assert_eq!(report(&server.viewer).await["spent_this_month"], charged["spent_this_month"]);
}

#[test]
fn in_a_replay_the_policy_beats_never_and_always_and_comes_near_to_hindsight() {
    let prices = BestSettings::default();
    let [never, always, policy, hindsight] = savings(20, 10_000, prices, 7).map(|(_, bill)| bill.cost(&prices));
    assert!(policy < never.min(always) && policy < 1.15 * hindsight, "{:?}", [never, always, policy, hindsight]);
}

#[tokio::test]
async fn chromium_plays_across_the_seams_in_both_codecs_and_the_console_shows_the_work() {
    let library = Library::with("a.mp4", 12);
    let server = library.serve_with_secret(&[]);
    prepare_best(&server.viewer, "a.mp4", "opening").await;
    node("tests/browser/best.mjs", &[server.viewer.base.as_str(), "a.mp4", "--secret", SECRET]).await;
}
