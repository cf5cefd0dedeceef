//! Tests live streams from real FFmpeg, and from a scripted encoder that misbehaves on purpose.

use std::sync::Arc;

use braidcast_bench::drive::{Encoder, Server, Viewer, ffmpeg, ffprobe};
use braidcast_channels::OnAir;
use braidcast_storage::Sqlite;
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, Pattern};
use braidcast_tests::process::{Running, free_address, node};
use braidcast_tests::{PATIENT_FLAGS, SECRET, assert_counted, entries_under, eventually, json, problem};
use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

pub const H264: &str =
    "-c:v libx264 -preset veryfast -pix_fmt yuv420p -force_key_frames expr:gte(t,n_forced*2) -c:a aac";
/// These flags keep a stream on a busy machine from being taken to have ended.
pub const NEVER_SILENT: [&str; 2] = ["--reconnect-window", "1h"];

pub fn segments(pattern: &Pattern, options: &str) -> Vec<Vec<u8>> {
    let folder = Library::empty();
    ffmpeg(folder.path(), &format!("{} {H264} {options} -f hls -hls_time 2 index.m3u8", pattern.inputs())).unwrap();
    (0..).map_while(|number| std::fs::read(folder.file(&format!("index{number}.ts"))).ok()).collect()
}

pub async fn status(viewer: &Viewer, name: &str) -> Value {
    json(viewer.request(Method::GET, &format!("v1/live/{name}"))).await
}

pub async fn reaches(viewer: &Viewer, name: &str, state: &str) -> Value {
    eventually(state, async || Some(status(viewer, name).await).filter(|stream| stream["state"] == state)).await
}

pub async fn lasts(viewer: &Viewer, name: &str, seconds: f64) {
    eventually("the pieces", async || (status(viewer, name).await["duration"] == seconds).then_some(())).await;
}

pub async fn run_ffmpeg(arguments: String) {
    tokio::task::spawn_blocking(move || ffmpeg(&std::env::temp_dir(), &arguments)).await.unwrap().unwrap();
}

async fn on_air(server: &Server) -> Vec<String> {
    let records = Arc::new(Sqlite::open(&server.state().join("records.sqlite")).unwrap());
    OnAir(records).all().await.unwrap().into_iter().flatten().map(|channel| channel.name).collect()
}

#[tokio::test]
async fn what_ffmpeg_publishes_becomes_a_seamless_recording() {
    let library = Library::empty();
    let pattern = Pattern::default();
    let server = library.serve_with_secret(&NEVER_SILENT);
    std::fs::write(library.file("a.srt"), "1\n00:00:01,000 --> 00:00:05,000\nHello\n").unwrap();
    let at_44_khz = Pattern { sample_rate: 44100, fps: "30000/1001", ..pattern.clone() };
    // The clock wraps 3 s in.
    let wrapping = format!("{H264} -output_ts_offset {}", (1_u64 << 33) as f64 / 90_000.0 - 3.0);
    for (name, pattern, options) in [
        ("ts-with-subtitles", &pattern, &*format!("-i {} {H264}", library.file("a.srt").display())),
        ("fmp4", &at_44_khz, &format!("{H264} -hls_segment_type fmp4")),
        ("wrap", &at_44_khz, &wrapping),
        ("one-long-gop", &pattern, "-c:v libx264 -preset veryfast -pix_fmt yuv420p -c:a mp2"),
    ] {
        let encoder = Encoder::create(&server.viewer, name).await.unwrap();
        run_ffmpeg(format!("{} {options} -f hls -method PUT {}", pattern.inputs(), encoder.ingest_url)).await;
        assert_eq!(reaches(&server.viewer, name, "ended").await["refusals"], json!([]), "{name}");
        Expected::lasting(6.5).check(&server.viewer, &encoder.key).await;
        let playlist = server.viewer.text(&server.viewer.renditions(&encoder.key).await.unwrap()[0].url).await.unwrap();
        assert!(playlist.ends_with("#EXT-X-ENDLIST\n") && !playlist.contains("DISCONTINUITY"), "{name}: {playlist}");
    }
}

#[tokio::test]
async fn the_printed_bridge_takes_rtmp() {
    let library = Library::empty();
    let address = free_address();
    let server = library.serve(&NEVER_SILENT);
    let stream = json(server.viewer.request(Method::POST, "v1/live/a")).await;
    let command = stream["bridge_command"].as_str().unwrap().replace("127.0.0.1:1935", &address.to_string());
    let _bridge = Running::start(std::process::Command::new("sh").args(["-c", &format!("exec {command} 2>/dev/null")]));
    let pattern = Pattern { sample_rate: 44100, ..Pattern::default() };
    let send = format!("{} {H264} -tune zerolatency -f flv rtmp://{address}/live", pattern.inputs());
    eventually("the bridge to listen", async || ffmpeg(library.path(), &send).ok()).await;
    reaches(&server.viewer, "a", "ended").await;
    Expected::lasting(6.5).check(&server.viewer, ".live/a").await;
}

#[tokio::test]
async fn playlists_only_grow_through_a_gap_a_jump_a_reconnect_and_a_new_size() {
    let library = Library::empty();
    let long = Pattern { seconds: 10.0, ..Pattern::default() };
    let server = library.serve(&NEVER_SILENT);
    let viewer = &server.viewer;
    let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
    let first = segments(&long, "");
    let jumped = segments(&long, "-output_ts_offset 5000");
    let other = segments(&Pattern { size: "240x240", fps: "25", seconds: 4.0, sample_rate: 44100, ..long }, "");
    encoder.publish(0, &*first[0], false).await.unwrap();
    lasts(viewer, "a", 2.0).await;
    let renditions = viewer.renditions(&encoder.key).await.unwrap();
    let mut texts = vec![String::new(); renditions.len()];
    let mut grows_to = async |seconds| {
        lasts(viewer, "a", seconds).await;
        for (rendition, before) in renditions.iter().zip(&mut texts) {
            let text = viewer.text(&rendition.url).await.unwrap();
            assert!(text.starts_with(&*before), "{before}\nbecame\n{text}");
            *before = text;
        }
    };

    // Segments come out of order, twice, and after their playlist.
    encoder.publish(2, &*first[2], false).await.unwrap();
    for number in [1, 1, 2] {
        encoder.put(&format!("index{number}.ts"), &*first[number]).await.unwrap();
    }
    grows_to(6.0).await;
    encoder.publish(4, &*first[4], false).await.unwrap();
    grows_to(8.0).await;
    assert_eq!(problem(encoder.upload("index3.ts", &*first[3])).await.0, 409);
    encoder.publish(5, &*jumped[0], false).await.unwrap();
    grows_to(10.0).await;
    encoder.publish(0, &*other[0], false).await.unwrap();
    encoder.publish(1, &*other[1], true).await.unwrap();
    grows_to(14.0).await;

    for (rendition, text) in renditions.iter().zip(&texts) {
        let outline = text.lines().filter_map(|line| match line {
            "#EXT-X-DISCONTINUITY" => Some("|"),
            "#EXT-X-ENDLIST" => Some("."),
            _ => line.strip_suffix("-0.m4s"),
        });
        assert_eq!(outline.collect::<String>(), "012|3|4|56.", "{text}");
        std::fs::write(library.file("whole"), viewer.watch(rendition).await.unwrap()).unwrap();
        ffmpeg(library.path(), "-xerror -i whole -f null -").unwrap();
        let stream = &ffprobe(library.path(), "-count_packets -show_streams whole").unwrap()["streams"][0];
        let expected = if rendition.name == "audio" { (json!("656"), Value::Null) } else { (json!("420"), json!(320)) };
        assert_eq!((stream["nb_read_packets"].clone(), stream["width"].clone()), expected);
    }

    // The encoder comes back after ending its playlist, and sends the same bytes again.
    encoder.publish(0, &*other[0], false).await.unwrap();
    lasts(viewer, "a", 16.0).await;
    assert_eq!(viewer.text(&renditions[0].url).await.unwrap(), texts[0]);
    assert_eq!(viewer.playlist(&viewer.renditions(&encoder.key).await.unwrap()[0]).await.unwrap().segments.len(), 8);
}

#[tokio::test]
async fn the_window_slides_and_keeps_its_numbers() {
    let library = Library::empty();
    let tiny = Pattern { size: "64x36", seconds: 2.0, fps: "5", ..Pattern::default() };
    let server = library.serve(&NEVER_SILENT);
    let viewer = &server.viewer;
    let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
    // The encoder's clock restarts with each segment, so each follows a break.
    for (number, segment) in segments(&tiny, "-an").iter().cycle().take(40).enumerate() {
        encoder.publish(number, &**segment, false).await.unwrap();
    }
    lasts(viewer, "a", 80.0).await;
    let window = viewer.text(&viewer.renditions(&encoder.key).await.unwrap()[0].url).await.unwrap();
    assert!(window.contains("MEDIA-SEQUENCE:24\n#EXT-X-DISCONTINUITY-SEQUENCE:23\n"), "{window}");
    assert_eq!((window.matches("#EXTINF").count(), window.matches("DISCONTINUITY\n").count()), (16, 16));

    encoder.list(39, true).await.unwrap();
    let whole = viewer.playlist(&viewer.renditions(&encoder.key).await.unwrap()[0]).await.unwrap();
    assert_eq!(whole.segments.len(), 40);
    viewer.get(&whole.segments[1].0).await.unwrap();
}

#[tokio::test]
async fn only_watched_qualities_are_encoded_and_they_share_one_decode() {
    let library = Library::empty();
    let pattern = Pattern { size: "854x480", seconds: 4.0, ..Pattern::default() };
    let server = library.serve(&[&PATIENT_FLAGS[..], &NEVER_SILENT].concat());
    let viewer = &server.viewer;
    let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
    let pieces = segments(&pattern, "");
    encoder.publish(0, &*pieces[0], false).await.unwrap();
    lasts(viewer, "a", 2.0).await;
    let renditions = viewer.renditions(&encoder.key).await.unwrap();
    assert_counted(&[&server], "outputs_total{how=\"probe\"}", 2).await;
    assert_counted(&[&server], "outputs_total", 2).await;

    encoder.put("index1.ts", &*pieces[1]).await.unwrap();
    let watched = [&renditions[0], &renditions[2]];
    join_all(watched.map(|rendition| viewer.playlist(rendition))).await;
    encoder.list(1, false).await.unwrap();
    // The watched qualities are encoded before anyone asks for their segments.
    assert_counted(&[&server], "outputs_total{how=\"merged\"}", 2).await;
    let watch = async |number: usize| {
        viewer.get(&viewer.playlist(watched[number % 2]).await.unwrap().segments[1].0).await.unwrap()
    };
    join_all((0..100).map(watch)).await;
    assert_counted(&[&server], "outputs_total", 5).await;
    assert_counted(&[&server], "decoded_frames_total", 60).await;
}

#[tokio::test]
async fn bad_uploads_are_refused_and_shown_and_change_nothing() {
    let library = Library::empty();
    let pieces = segments(&Pattern::default(), "");
    let server = library.serve_with_secret(&NEVER_SILENT);
    let viewer = &server.viewer;
    let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
    assert_eq!(
        problem(viewer.request(Method::GET, "v1/live/a/master.m3u8")).await,
        (404, "stream \"a\" has not begun".into())
    );
    encoder.publish(0, &*pieces[0], false).await.unwrap();
    lasts(viewer, "a", 2.0).await;
    let playlist = viewer.renditions(&encoder.key).await.unwrap().remove(0).url;
    let before = viewer.text(&playlist).await.unwrap();

    fastrand::seed(1);
    let noise = || std::iter::repeat_with(|| fastrand::u8(..));
    let like_ts: Vec<u8> = (0..200).flat_map(|_| [0x47].into_iter().chain(noise().take(187))).collect();
    for (file, bytes, status, cause) in [
        ("../0123/index1.ts", pieces[1].clone(), 401, "key is wrong"),
        ("index1.ts", pieces[1].repeat(33_000_000 / pieces[1].len()), 413, "at most 32000000 bytes"),
        ("index1.ts", noise().take(100_000).collect(), 415, "not an HLS playlist"),
        ("index.m3u8", b"#EXTM3U\n#EXT-X-ENDLIST\n".into(), 400, "TARGETDURATION"),
    ] {
        let (answered, detail) = problem(encoder.upload(file, bytes)).await;
        assert!(answered == status && detail.contains(cause), "{answered} {detail}");
        assert!(
            self::status(viewer, "a").await["refusals"]
                .as_array()
                .unwrap()
                .iter()
                .any(|shown| shown["detail"] == detail)
        );
        assert_eq!(viewer.text(&playlist).await.unwrap(), before);
    }
    // An undecodable upload is refused if a worker finds out in time. It is kept either way.
    let answer = encoder.upload("index1.ts", &*like_ts).send().await.unwrap();
    assert!([422, 202].contains(&answer.status().as_u16()));
    let left_out = async || status(viewer, "a").await["left_out"].get(0).cloned();
    let left_out = eventually("the verdict", left_out).await;
    assert!(left_out["reason"].as_str().unwrap().contains("cannot be played"), "{left_out}");
    assert!(std::fs::read(server.state().join("blobs").join(left_out["blob"].as_str().unwrap())).unwrap() == like_ts);
    assert_eq!(viewer.text(&playlist).await.unwrap(), before);

    for (number, piece) in pieces.iter().enumerate().skip(1) {
        encoder.publish(number, &**piece, number + 1 == pieces.len()).await.unwrap();
    }
    reaches(viewer, "a", "ended").await;
    Expected::lasting(6.5).check(viewer, &encoder.key).await;
}

#[tokio::test]
async fn acknowledged_segments_survive_a_kill_and_the_cache_never_evicts_them() {
    let library = Library::empty();
    let state = Library::empty();
    let pieces = segments(&Pattern::default(), "");
    let address = free_address().to_string();
    let state_at = state.path().display().to_string();
    let serve = || {
        library.serve(&["--state", &state_at, "--listen", &address, "--cache-size", "60kB", "--reconnect-window", "1h"])
    };
    let server = serve();
    let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
    encoder.publish(0, &*pieces[0], false).await.unwrap();
    encoder.put("index1.ts", &*pieces[1]).await.unwrap();
    // Dropping the server sends it SIGKILL.
    drop(server);

    let server = serve();
    let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
    encoder.publish(2, &*pieces[2], false).await.unwrap();
    encoder.publish(3, &*pieces[3], true).await.unwrap();
    reaches(&server.viewer, "a", "ended").await;
    Expected::lasting(6.5).check(&server.viewer, &encoder.key).await;
    drop(server);
    std::fs::remove_dir_all(state.file("blobs/cache")).unwrap();
    Expected::lasting(6.5).check(&serve().viewer, &encoder.key).await;
}

#[tokio::test]
async fn a_vanished_encoder_leaves_a_recording_that_outlasts_the_next_broadcast() {
    let library = Library::empty();
    let pieces = segments(&Pattern::default(), "");
    let server = library.serve(&["--reconnect-window", "0s"]);
    let viewer = &server.viewer;
    let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
    encoder.publish(0, &*pieces[0], false).await.unwrap();
    let first = reaches(viewer, "a", "ended").await["recordings"][0]["id"].clone();
    encoder.publish(0, &*pieces[3], true).await.unwrap();
    lasts(viewer, "a", 0.5).await;

    let master = viewer.text(format!("v1/live/a/master.m3u8?recording={first}")).await.unwrap();
    encoder.publish(0, &*pieces[1], true).await.unwrap();
    lasts(viewer, "a", 2.0).await;
    let third = format!("v1/live/a/recordings/{}", status(viewer, "a").await["recordings"][2]["id"]);
    assert_eq!(viewer.request(Method::DELETE, &third).send().await.unwrap().status(), 204);
    assert_eq!(status(viewer, "a").await["duration"], 0.5, "the latest that is left");
    viewer.text("v1/live/a/master.m3u8").await.unwrap();
    let playlist = master.lines().last().unwrap();
    assert!(viewer.text(playlist).await.unwrap().ends_with("#EXTINF:2.000000,\n0-0.m4s\n#EXT-X-ENDLIST\n"));
    let uploads =
        || entries_under(&server.state().join("blobs/recordings")).iter().filter(|path| path.is_file()).count();
    for (path, left) in [(format!("v1/live/a/recordings/{first}"), 1), ("v1/live/a".into(), 0)] {
        assert_eq!(viewer.request(Method::DELETE, &path).send().await.unwrap().status(), 204);
        assert_eq!((uploads(), problem(viewer.request(Method::GET, playlist)).await.0), (left, 404));
    }
    assert_eq!(problem(encoder.upload("index1.ts", &*pieces[1])).await.0, 401);
}

#[tokio::test]
async fn a_stream_is_on_air_while_it_lasts_and_each_key_opens_only_its_own_door() {
    const NAME: &str = "東京 100% 'live'";
    let library = Library::with("a.mp4", 1);
    let pieces = segments(&Pattern::default(), "");
    let server = library.serve_with_secret(&NEVER_SILENT);
    let viewer = &server.viewer;
    let encoder = Encoder::create(&server.viewer, NAME).await.unwrap();
    let stranger = Viewer::new(viewer.base.as_str()).unwrap();
    let path = braidcast_http::escape_path(NAME).to_string();
    encoder.publish(0, &*pieces[0], false).await.unwrap();
    let stream = reaches(viewer, &path, "live").await;
    assert_eq!(on_air(&server).await, [NAME]);

    let token = stream["token"].as_str().unwrap();
    let master = format!("v1/live/{path}/master.m3u8");
    let playlist =
        stranger.text(stream["playback_url"].as_str().unwrap()).await.unwrap().lines().last().unwrap().to_owned();
    assert!(
        !stranger.request(Method::GET, &playlist).send().await.unwrap().headers()["cache-control"]
            .to_str()
            .unwrap()
            .contains("immutable")
    );
    for (method, target, status) in [
        (Method::GET, master, 401),
        (Method::GET, playlist.replace(token, "-"), 401),
        (Method::GET, format!("v1/videos/a.mp4/master.m3u8?token={token}"), 403),
        (Method::GET, format!("v1/live/{path}?token={token}"), 401),
        (Method::GET, "v1/live".into(), 401),
        (Method::POST, format!("v1/live/{path}"), 401),
        (Method::DELETE, format!("v1/live/{path}"), 401),
    ] {
        assert_eq!(problem(stranger.request(method, &target)).await.0, status, "{target}");
    }

    json(viewer.request(Method::POST, &format!("v1/live/{path}?new_key=true"))).await;
    assert_eq!(problem(encoder.upload("index1.ts", &*pieces[1])).await.0, 401);
    Encoder::create(viewer, NAME).await.unwrap().publish(1, &*pieces[1], true).await.unwrap();
    reaches(viewer, &path, "ended").await;
    assert!(on_air(&server).await.is_empty());
}

#[tokio::test]
async fn chromium_starts_by_itself_and_plays_through_a_reconnect() {
    let library = Library::empty();
    library.add("first.mp4", &Pattern { size: "640x360", seconds: 60.0, ..Pattern::default() }, "");
    library.add("second.mp4", &Pattern { size: "320x240", seconds: 6.0, ..Pattern::default() }, "");
    let server = library.serve_with_secret(&NEVER_SILENT);
    let clips = ["first.mp4", "second.mp4"].map(|clip| library.file(clip).display().to_string());
    node("tests/browser/live.mjs", &[server.viewer.base.as_str(), &clips[0], &clips[1], "--secret", SECRET]).await;
}
