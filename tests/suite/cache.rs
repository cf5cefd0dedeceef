use std::path::Path;
use std::process::{Command, Output};

use braidcast_tests::library::Library;
use braidcast_tests::pattern::Expected;
use braidcast_tests::process::signal;
use braidcast_tests::{PATIENT_FLAGS, assert_counted, bytes_under, entries_under, eventually, json, program};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

fn command(name: &str, library: &Library, state: &Path, rest: &[&str]) -> Output {
    Command::new(program("braidcast"))
        .arg(name)
        .env("BRAIDCAST_LIBRARY", library.path())
        .arg("--state")
        .arg(state)
        .args(rest)
        .output()
        .unwrap()
}

#[tokio::test]
async fn playback_goes_on_while_the_cache_evicts_under_it() {
    let library = Library::with("a.mp4", 20);
    let server = library.serve(&["--cache-size", "60kB"]);
    let expected = Expected::at_360p(20);
    expected.check(&server.viewer, "a.mp4").await;
    let made = server.viewer.metric("outputs_total").await.unwrap();
    tokio::join!(expected.check(&server.viewer, "a.mp4"), expected.check(&server.viewer, "a.mp4"));
    assert!(server.viewer.metric("outputs_total").await.unwrap() > made, "nothing had to be made again");
    eventually("the cache to fit", async || (bytes_under(&server.state().join("blobs")) <= 60_000).then_some(())).await;
}

#[tokio::test]
async fn playback_goes_on_when_workers_are_killed_in_mid_job() {
    let library = Library::with("a.mp4", 20);
    let server = library.serve(&[]);
    server.viewer.renditions("a.mp4").await.unwrap();
    let kill_a_busy_one = async {
        let is_encoding =
            |pid: &u32| std::fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|threads| threads.count() > 6);
        eventually("a kill to hit a job", async || {
            server.workers().into_iter().filter(is_encoding).for_each(|worker| signal(worker, Signal::KILL));
            (server.log().contains("lost a worker")).then_some(())
        })
        .await
    };
    let expected = Expected::at_360p(20);
    tokio::join!(expected.check(&server.viewer, "a.mp4"), kill_a_busy_one);
}

#[tokio::test]
async fn workers_end_with_the_server() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let workers = server.workers();
    assert!(!workers.is_empty());
    drop(server);
    let alive = |pid: &u32| {
        std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("zombie"))
    };
    eventually("the workers to end", async || (!workers.iter().any(alive)).then_some(())).await;
}

#[tokio::test]
async fn one_request_prepares_a_video_and_one_purges_it() {
    let library = Library::with("a.mp4", 12);
    let server = library.serve(&PATIENT_FLAGS);
    let call = async |method, path: &str| json(server.viewer.request(method, &format!("v1/videos/a.mp4/{path}"))).await;
    for (extent, total) in [("opening", 7), ("all", 14)] {
        let path = format!("prepare?extent={extent}");
        assert_eq!(call(Method::POST, &path).await["complete"], false);
        let done = eventually("the work", async || {
            Some(call(Method::GET, &path).await).filter(|progress| progress["complete"] == true)
        })
        .await;
        assert_eq!(done, json!({ "complete": true, "done": total, "total": total }));
    }
    Expected::at_360p(12).check(&server.viewer, "a.mp4").await;
    assert_eq!(server.viewer.metric("segments_total{how=\"cached\"}").await.unwrap(), 14.0);
    assert_counted(&[&server], "outputs_total{how=\"merged\"}", 12).await;

    assert!(call(Method::POST, "purge").await["removed"].as_u64() > Some(14));
    assert_eq!(bytes_under(&server.state().join("blobs")), 0);
    Expected::at_360p(12).check(&server.viewer, "a.mp4").await;
}

#[tokio::test]
async fn a_viewer_goes_before_any_number_of_videos_that_are_being_prepared() {
    let library = Library::with("0.mp4", 60);
    (1..=24).for_each(|copy| _ = std::fs::copy(library.file("0.mp4"), library.file(&format!("{copy}.mp4"))).unwrap());
    let server = library.serve(&["--workers", "2"]);
    for copy in 1..=24 {
        json(server.viewer.request(Method::POST, &format!("v1/videos/{copy}.mp4/prepare?extent=all"))).await;
    }
    let quality = server.viewer.renditions("0.mp4").await.unwrap().remove(0);
    let made = async || server.viewer.metric("outputs_total{how=\"merged\"}").await.unwrap();
    let before = made().await;
    assert_eq!(
        server.viewer.request(Method::GET, quality.url.join("0.m4s").unwrap().as_str()).send().await.unwrap().status(),
        200
    );
    assert!(made().await - before < 24.0, "it waited its turn behind them");
}

#[tokio::test]
async fn the_commands_warm_and_purge_a_servers_state() {
    let library = Library::with("a.mp4", 8);
    std::fs::write(library.file("bad.mp4"), "").unwrap();
    let server = library.serve(&[]);
    let prepared = command("prepare", &library, server.state(), &["--all"]);
    assert_eq!(
        (prepared.status.code(), &*String::from_utf8_lossy(&prepared.stdout)),
        (Some(1), "a.mp4: 9 segments ready\n")
    );
    assert!(String::from_utf8_lossy(&prepared.stderr).contains("\"bad.mp4\" cannot be played: the file is empty"));
    Expected::at_360p(8).check(&server.viewer, "a.mp4").await;
    assert_eq!(server.viewer.metric("outputs_total").await.unwrap(), 0.0);

    // `prepare` evicts nothing, even if the cache is over the limit that it is given.
    let cached = bytes_under(&server.state().join("blobs"));
    assert!(!command("prepare", &library, server.state(), &["--cache-size", "10", "a.mp4"]).status.success());
    assert_eq!(bytes_under(&server.state().join("blobs")), cached);

    assert!(command("purge", &library, server.state(), &["a.mp4", "bad.mp4"]).status.success());
    assert_eq!(bytes_under(&server.state().join("blobs")), 0);
    let too_small = command("prepare", &library, server.state(), &["--all", "--cache-size", "30kB", "a.mp4"]);
    assert!(String::from_utf8_lossy(&too_small.stderr).contains("does not fit"));
}

#[tokio::test]
async fn only_what_is_watched_is_encoded_and_a_long_gop_is_decoded_once() {
    let library = Library::with("a.mp4", 30);
    let server = library.serve(&PATIENT_FLAGS);
    let viewer = &server.viewer;
    let quality = server.viewer.renditions("a.mp4").await.unwrap().remove(0);
    // The probe counts as one more output.
    let made = async |segments: usize| assert_counted(&[&server], "outputs_total", segments + 1).await;
    viewer.get(quality.url.join("0.m4s").unwrap()).await.unwrap();
    made(2).await;
    viewer.watch(&quality).await.unwrap();
    // Watching also makes the init segment.
    made(15 + 1).await;
    assert_eq!(viewer.metric("decoded_frames_total").await.unwrap(), 900.0);
}

#[tokio::test]
async fn a_download_is_resumed_only_from_the_same_bytes() {
    let library = Library::with("a.mp4", 12);
    let server = library.serve(&[]);
    let viewer = &server.viewer;
    let segments = viewer.playlist(&viewer.renditions("a.mp4").await.unwrap()[0]).await.unwrap().segments;
    let ask = async |headers: &[(&str, &str)]| {
        let request = viewer.request(Method::GET, segments[3].0.as_str());
        let answer = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let answer = answer.send().await.unwrap();
        let tag = answer.headers().get("etag").map(|tag| tag.to_str().unwrap().to_owned());
        (answer.status().as_u16(), tag, answer.bytes().await.unwrap())
    };
    // After a seek, a segment is encoded in a hurry.
    viewer.get(&segments[3].0).await.unwrap();
    let (_, tag, hurried) = ask(&[]).await;
    let tag = tag.unwrap();
    let resume = [("range", "bytes=100-"), ("if-range", &tag)];
    assert_eq!(ask(&resume).await, (206, Some(tag.clone()), hurried.slice(100..)));
    assert_eq!(ask(&[("if-none-match", &format!("\"other\", W/{tag}"))]).await.0, 304);
    assert_eq!(ask(&[resume[0], ("if-range", &format!("W/{tag}"))]).await.0, 200);

    json(viewer.request(Method::POST, "v1/videos/a.mp4/purge")).await;
    for (url, _) in &segments {
        viewer.get(url).await.unwrap();
    }
    let (status, new_tag, in_order) = ask(&resume).await;
    assert!(status == 200 && in_order != hurried && new_tag.unwrap() != tag);
    assert_eq!(ask(&[("if-match", &tag)]).await.0, 412);
}

#[tokio::test]
async fn a_server_clears_up_after_one_that_was_killed() {
    let library = Library::empty();
    let state = Library::empty();
    for folder in ["blobs/cache/a/b", "blobs/recordings/c", "blobs/models/merge"] {
        std::fs::create_dir_all(state.file(folder)).unwrap();
        std::fs::write(state.file(folder).join(".unfinished-x"), "half").unwrap();
    }
    let _server = library.serve(&["--state", state.path().to_str().unwrap()]);
    eventually("an empty state", async || entries_under(&state.file("blobs")).is_empty().then_some(())).await;
}
