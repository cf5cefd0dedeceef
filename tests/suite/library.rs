use std::process::Command;

use braidcast_bench::drive::ffmpeg;
use braidcast_tests::library::Library;
use braidcast_tests::pattern::Pattern;
use braidcast_tests::{eventually, json, problem, program};
use reqwest::Method;
use serde_json::json;

#[tokio::test]
async fn the_list_is_paged_skips_what_is_no_video_and_sees_new_files() {
    let library = Library::empty();
    let touch = |key: &str| {
        std::fs::create_dir_all(library.file(key).parent().unwrap()).unwrap();
        std::fs::write(library.file(key), "").unwrap();
    };
    [
        "a.mp4",
        "a.srt",
        "a.nfo",
        "a.jpg",
        "._a.mp4",
        "b.mp4.part",
        ".trash/c.mp4",
        "@eaDir/a.mp4/x.mp4",
        "talks/b.MKV",
        "talks.mov",
    ]
    .into_iter()
    .for_each(touch);
    let server = library.serve(&[]);
    let list = async |query: &str| {
        let page = json(server.viewer.request(Method::GET, &format!("v1/videos?{query}"))).await;
        json!([page["videos"].as_array().unwrap().iter().map(|video| &video["key"]).collect::<Vec<_>>(), page["next"]])
    };
    assert_eq!(list("").await, json!([["a.mp4", "talks.mov", "talks/b.MKV"], null]));
    touch("talks/a.webm");
    assert_eq!(list("prefix=talks/").await, json!([["talks/a.webm", "talks/b.MKV"], null]));
    assert_eq!(list("limit=3").await, json!([["a.mp4", "talks.mov", "talks/a.webm"], "talks/a.webm"]));
    assert_eq!(list("limit=3&after=talks/a.webm").await, json!([["talks/b.MKV"], null]));
    assert_eq!(list("prefix=../").await, json!([[], null]));
    assert_eq!(problem(server.viewer.request(Method::GET, "v1/videos?limit=0")).await.0, 400);
}

#[tokio::test]
async fn info_says_indexing_until_the_probe_is_done() {
    let library = Library::with("a.mp4", 5);
    let server = library.serve(&["--workers", "1", "--start-deadline", "60s"]);
    let worker = server.workers()[0];
    braidcast_tests::process::signal(worker, rustix::process::Signal::STOP);
    let info = async || json(server.viewer.request(Method::GET, "v1/videos/a.mp4/info")).await;
    let waiting = info().await;
    braidcast_tests::process::signal(worker, rustix::process::Signal::CONT);
    assert_eq!(waiting["state"], "indexing");

    let ready = eventually("the probe", async || Some(info().await).filter(|info| info["state"] == "ready")).await;
    assert_eq!(ready["video"], json!({ "codec": "h264", "width": 640, "height": 360, "fps": 30.0, "hdr": false }));
    assert_eq!(
        (&ready["duration"], &ready["audio"]),
        (&json!(5.0), &json!({ "codec": "alac", "channels": 1, "sample_rate": 48000 }))
    );
}

#[tokio::test]
async fn a_replaced_source_never_serves_its_old_segments() {
    let library = Library::empty();
    let record = |key, colours| {
        ffmpeg(
            library.path(),
            &format!(
                "{} -t 3 -an -c:v rawvideo -pix_fmt yuv420p {key}",
                Pattern { colours, ..Pattern::default() }.inputs()
            ),
        )
    };
    record("a.avi", [0xff0000; 4]).and(record("new.avi", [0x0000ff; 4])).unwrap();
    let server = library.serve(&[]);
    let old = server.viewer.renditions("a.avi").await.unwrap().remove(0);
    let red = server.viewer.watch(&old).await.unwrap();
    let old_segment = old.url.join("0.m4s").unwrap();

    // The file is overwritten in place, and keeps its size and modification time, as it can with `cp -p`.
    let before = library.file("a.avi").metadata().unwrap();
    assert_eq!(std::fs::copy(library.file("new.avi"), library.file("a.avi")).unwrap(), before.len());
    std::fs::File::open(library.file("a.avi")).unwrap().set_modified(before.modified().unwrap()).unwrap();

    assert_eq!(problem(server.viewer.request(Method::GET, old_segment.as_str())).await.0, 410);
    let new = server.viewer.renditions("a.avi").await.unwrap().remove(0);
    assert_ne!(server.viewer.watch(&new).await.unwrap(), red);
    std::fs::remove_file(library.file("a.avi")).unwrap();
    assert_eq!(problem(server.viewer.request(Method::GET, new.url.as_str())).await.0, 410);
}

#[tokio::test]
async fn the_library_is_never_written_to() {
    let library = Library::with("films/a.mp4", 3);
    let look = || {
        Command::new("ls").args(["-lRA", "--full-time", "--time=ctime"]).arg(library.path()).output().unwrap().stdout
    };
    let before = look();
    let server = library.serve(&[]);
    server.viewer.watch(&server.viewer.renditions("films/a.mp4").await.unwrap()[0]).await.unwrap();
    json(server.viewer.request(Method::POST, "v1/videos/films/a.mp4/purge")).await;

    let refused = Command::new(program("braidcast"))
        .arg("serve")
        .arg(library.path())
        .arg("--state")
        .arg(library.file("state/new"))
        .args(["--listen", "127.0.0.1:0"])
        .output()
        .unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("inside the library"));
    assert_eq!(look(), before);
}

#[tokio::test]
async fn the_operator_chooses_the_ladder() {
    let library = Library::with("a.mp4", 1);
    let server = library.serve(&["--ladder", "1080,288:200,144"]);
    let renditions = server.viewer.renditions("a.mp4").await.unwrap();
    let sizes: Vec<_> = renditions.iter().filter_map(|each| each.resolution()).collect();
    assert_eq!(sizes, ["640x360", "512x288", "256x144"]);
    assert_eq!(json(server.viewer.request(Method::GET, "v1/videos/a.mp4/info")).await["qualities"][1]["max_kbps"], 212);
}

#[tokio::test]
async fn adding_a_rung_keeps_the_other_qualities_urls_and_cache() {
    let library = Library::with("a.mp4", 3);
    let state = Library::empty();
    let serve = |ladder| library.serve(&["--state", state.path().to_str().unwrap(), "--ladder", ladder]);
    let first = serve("360,144");
    let before = first.viewer.renditions("a.mp4").await.unwrap();
    for rendition in &before {
        first.viewer.watch(rendition).await.unwrap();
    }
    drop(first);

    let second = serve("360,240,144");
    let mut after = second.viewer.renditions("a.mp4").await.unwrap();
    let count = after.len();
    after.retain(|rendition| rendition.name != "240p");
    assert_eq!(after.len(), count - 1);
    for (before, after) in before.iter().zip(&after) {
        assert_eq!(before.url.path(), after.url.path());
        second.viewer.watch(after).await.unwrap();
    }
    second.until_idle().await.unwrap();
    assert_eq!(second.viewer.metric("outputs_total").await.unwrap(), 0.0);
}
