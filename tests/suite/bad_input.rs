//! Bad files and bad requests are refused with their cause, and harm nothing else.

use std::sync::Arc;
use std::time::Instant;

use braidcast_bench::drive::{Viewer, ffmpeg};
use braidcast_http::{Access, AccessSettings, service};
use braidcast_jobs::{BatchStore, Dispatcher, Pool};
use braidcast_media::Ladder;
use braidcast_merge::{Front, FrontSetup};
use braidcast_storage::{Folder, Sqlite};
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, Pattern};
use braidcast_tests::process::serve;
use braidcast_tests::{PATIENT, assert_counted, eventually, json, problem, program};
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn a_bad_file_is_refused_with_its_cause_and_others_play_on() {
    let library = Library::with("good.mp4", 5);
    let write = |key: &str, bytes: &[u8]| std::fs::write(library.file(key), bytes).unwrap();
    write("empty.mp4", b"");
    write("text.mp4", "Dear diary, today I filmed nothing. ".repeat(200).as_bytes());
    write(
        "random.mkv",
        &std::iter::repeat_with({
            let mut random = fastrand::Rng::with_seed(5);
            move || random.u8(..)
        })
        .take(50_000)
        .collect::<Vec<_>>(),
    );
    write("hls.mp4", b"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\ngood.mp4\n#EXT-X-ENDLIST\n");
    write("concat.mp4", b"ffconcat version 1.0\nfile good.mp4\n");
    for (key, options) in
        [("cut-tail-index.mp4", ""), ("cut-head-index.mp4", "-movflags faststart"), ("cut.mkv", ""), ("cut.avi", "")]
    {
        ffmpeg(library.path(), &format!("-i good.mp4 -c:v copy -c:a aac {options} {key}")).unwrap();
        let whole = std::fs::read(library.file(key)).unwrap();
        write(key, &whole[..whole.len() * 2 / 3]);
    }
    ffmpeg(library.path(), "-i good.mp4 -frames:v 1 -f image2 photo.mp4").unwrap();
    ffmpeg(library.path(), "-f lavfi -i color=s=16384x4096:d=0.04 -c:v mjpeg -pix_fmt yuvj420p huge.mov").unwrap();
    ffmpeg(library.path(), "-f lavfi -i color=s=64x64:r=1:d=3 -vf setpts=N*100000/TB -fps_mode vfr endless.mkv")
        .unwrap();

    let server = library.serve(&[]);
    let causes = [
        ("empty.mp4", "empty"),
        ("text.mp4", "not a video"),
        ("random.mkv", "not a video"),
        ("photo.mp4", "not a video"),
        ("hls.mp4", "playlist"),
        ("concat.mp4", "playlist"),
        ("cut-tail-index.mp4", "truncated"),
        ("cut-head-index.mp4", "truncated"),
        ("cut.mkv", "truncated"),
        ("cut.avi", "truncated"),
        ("huge.mov", "16384x4096"),
        ("endless.mkv", "hours"),
    ];
    let refusals = async {
        for (key, cause) in causes {
            let (status, detail) = problem(server.viewer.request(Method::GET, &Viewer::master_path(key))).await;
            assert!(
                status == 422 && detail.contains(key) && detail.replace(key, "").contains(cause),
                "{status}: {detail}"
            );
            let info = json(server.viewer.request(Method::GET, &format!("v1/videos/{key}/info"))).await;
            assert!(info["state"] == "unplayable" && info["reason"].as_str().unwrap().contains(cause), "{info}");
        }
    };
    let good = Expected::at_360p(5);
    tokio::join!(refusals, good.check(&server.viewer, "good.mp4"));
    assert_counted(&[&server], "outputs_total{how=\"probe\"}", causes.len() + 1).await;
}

#[tokio::test]
async fn nothing_outside_the_library_can_be_named() {
    let outside = Library::with("secret.mp4", 1);
    let library = Library::with("inside.mp4", 1);
    std::os::unix::fs::symlink(outside.file("secret.mp4"), library.file("link.mp4")).unwrap();
    std::os::unix::fs::symlink(outside.path(), library.file("folder")).unwrap();
    std::os::unix::fs::symlink("inside.mp4", library.file("alias.mp4")).unwrap();
    std::os::unix::fs::symlink("loop.mp4", library.file("loop.mp4")).unwrap();
    std::fs::copy(library.file("inside.mp4"), library.file(".hidden.mp4")).unwrap();
    let server = library.serve(&[]);
    let ask = async |key: &str| {
        problem(
            server
                .viewer
                .request(Method::POST, "v1/transcode")
                .json(&json!({ "video": key, "segment": 0, "outputs": [{}] })),
        )
        .await
    };

    let up = format!("../{}/secret.mp4", outside.path().file_name().unwrap().display());
    let absolute = outside.file("secret.mp4").display().to_string();
    let refusals = [
        (up.as_str(), 400, "`..`"),
        (&absolute, 400, "inside the library"),
        ("a\0.mp4", 400, "null"),
        (&"a".repeat(2000), 400, "longer"),
        ("link.mp4", 403, "leads out of the library"),
        ("folder/secret.mp4", 403, "leads out of the library"),
        ("loop.mp4", 403, "loop"),
        (".hidden.mp4", 404, "no file"),
        ("missing.mp4", 404, "no file"),
    ];
    for (key, expected, cause) in refusals {
        let (status, detail) = ask(key).await;
        assert!(status == expected && detail.contains(cause), "{key}: {status} {detail}");
    }
    // HTTP clients resolve `..` before they send it.
    for path in [up.clone(), up.replace("..", "%2e%2e").replace('/', "%2f")] {
        let host = server.viewer.base.authority();
        let mut answer = String::new();
        let mut socket = tokio::net::TcpStream::connect(host).await.unwrap();
        socket
            .write_all(
                format!("GET /v1/videos/{path}/master.m3u8 HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
                    .as_bytes(),
            )
            .await
            .unwrap();
        socket.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
    }
    assert_eq!(
        json(server.viewer.request(Method::GET, "v1/videos")).await["videos"],
        json!([{ "key": "alias.mp4" }, { "key": "inside.mp4" }])
    );
    assert!(server.viewer.renditions("alias.mp4").await.is_ok());
}

#[tokio::test]
async fn absurd_requests_are_refused_before_any_encoding() {
    let library = Library::with("a.mp4", 4);
    let server = library.serve(&[]);
    let refusals = [
        (json!(2), json!([{}]), 404, "past the end"),
        (json!(u64::MAX), json!([{}]), 404, "past the end"),
        (json!(-1), json!([{}]), 422, "segment"),
        (json!(0), json!([]), 400, "outputs"),
        (json!(0), json!(vec![json!({}); 21]), 400, "20"),
        (json!(0), json!([{}, { "height": 100_000 }]), 400, "outputs[1]: `height`"),
        (json!(0), json!([{ "height": 0 }]), 400, "`height`"),
        (json!(0), json!([{ "height": 361 }]), 400, "even"),
        (json!(0), json!([{ "height": 4096 }]), 400, "`width`"),
        (json!(0), json!([{ "fps": 0 }]), 400, "`fps`"),
        (json!(0), json!([{ "fps": 1e30 }]), 400, "`fps`"),
        (json!(0), json!([{ "bitrate_kbps": 1_000_000_000 }]), 400, "`bitrate_kbps`"),
        (json!(0), json!([{ "codec": "gif" }]), 422, "hevc"),
        (json!(0), json!([{ "heigth": 360 }]), 422, "heigth"),
    ];
    for (segment, outputs, expected, cause) in refusals {
        let body = json!({ "video": "a.mp4", "segment": segment, "outputs": outputs });
        let (status, detail) = problem(server.viewer.request(Method::POST, "v1/transcode").json(&body)).await;
        assert!(status == expected && detail.contains(cause), "{body}: {status} {detail}");
    }
    let post = |body: String| {
        problem(
            server.viewer.request(Method::POST, "v1/transcode").header("content-type", "application/json").body(body),
        )
    };
    assert_eq!((post("{".into()).await.0, post(" ".repeat((1 << 20) + 1)).await.0), (400, 413));

    let playlist = server.viewer.renditions("a.mp4").await.unwrap().remove(0).url;
    for file in ["2.m4s", "99999999999999999999999.m4s", "-1.m4s", "../1080p/0.m4s", "../clips/0.mp4", "/v1/nothing"] {
        assert_eq!(
            problem(server.viewer.request(Method::GET, playlist.join(file).unwrap().as_str())).await.0,
            404,
            "{file}"
        );
    }
    assert_eq!(server.viewer.metric("decoded_frames_total").await.unwrap(), 0.0);
}

/// We have no file that crashes FFmpeg. So a shell filter feeds the real worker, and ends it on seeing one key.
#[tokio::test]
async fn a_source_that_kills_the_worker_fails_alone_and_is_tried_less_and_less_often() {
    let library = Library::with("good.mp4", 5);
    let state = Library::empty();
    library.add("poison.mp4", &Pattern::default(), "");
    std::fs::create_dir(state.file("blobs")).unwrap();
    let script = format!(
        r#"while read -r job; do case "$job" in *poison*) echo >> deaths; exit;; esac; printf '%s\n' "$job"; done | {} worker --library {} --state ."#,
        program("braidcast").display(),
        library.path().display(),
    );
    let folder = state.path().to_owned();
    let command = move || {
        let mut shell = tokio::process::Command::new("sh");
        shell.current_dir(&folder).args(["-c", &script]);
        shell
    };
    let batches = BatchStore::new(Arc::new(Sqlite::open(&state.file("records.sqlite")).unwrap()), PATIENT);
    let launcher = Arc::new(Pool::start(3, batches.clone(), command, drop).unwrap());
    let jobs = Dispatcher { batches, blobs: Arc::new(Folder::open(&state.file("blobs")).unwrap()), launcher };
    let access = Access::new(&AccessSettings::default()).unwrap();
    let front = Front::new(FrontSetup::new(
        Arc::new(Folder::open(library.path()).unwrap()),
        jobs,
        access.clone(),
        Ladder::DEFAULT.parse().unwrap(),
    ));
    let viewer =
        Viewer::new(&serve(service(braidcast_merge::routes(front.into()), &access, braidcast_merge::api())).await)
            .unwrap();

    let refusals = async {
        for route in ["master.m3u8", "info"].repeat(3) {
            let answer = viewer.request(Method::GET, &format!("v1/videos/poison.mp4/{route}")).send().await.unwrap();
            assert!([503, 202].contains(&answer.status().as_u16()), "{answer:?}");
        }
        let ask = async || problem(viewer.request(Method::GET, "v1/videos/poison.mp4/master.m3u8")).await.1;
        eventually("the cause", async || ask().await.contains("a worker crashed").then_some(())).await;
    };
    let good = Expected::at_360p(5);
    let (seconds, ()) = tokio::join!(
        async {
            let began = Instant::now();
            refusals.await;
            began.elapsed().as_secs_f64()
        },
        good.check(&viewer, "good.mp4")
    );
    // The pauses are 0.1 s, 0.4 s, 1.6 s and so on, and three attempts come before the first 503.
    let deaths = std::fs::read_to_string(state.file("deaths")).unwrap().lines().count();
    let most = 2.0 + (10.0 * seconds).log(4.0);
    assert!(deaths >= 3 && deaths as f64 <= most, "{deaths} workers died in {seconds} s");
}
