//! Tests the clips that `POST /v1/transcode` makes.

use braidcast_bench::drive::{ffmpeg, ffprobe};
use braidcast_tests::library::Library;
use braidcast_tests::{PATIENT_FLAGS, eventually};
use reqwest::Method;
use serde_json::{Value, json};

#[tokio::test]
async fn every_mix_of_changes_is_an_mp4_that_plays_alone() {
    let library = Library::empty();
    let inputs = "-f lavfi -i testsrc2=s=480x270:r=30:d=4,noise=alls=12:allf=t -f lavfi -i sine=d=4";
    ffmpeg(library.path(), &format!("{inputs} -c:v libx264 -preset ultrafast -g 999 a.mp4")).unwrap();
    let server = library.serve(&PATIENT_FLAGS);
    let mut cases = vec![
        (json!({}), "h264 480x270 60"),
        (json!({ "height": 180 }), "h264 320x180 60"),
        (json!({ "width": 200, "height": 200 }), "h264 200x200 60"),
        (json!({ "fps": 15 }), "h264 480x270 30"),
        (json!({ "fps": 40, "height": 360 }), "h264 640x360 80"),
    ];
    for (codec, plain, changed) in [
        ("h264", "h264 256x144 60", "h264 480x270 48"),
        ("hevc", "hevc 256x144 60", "hevc 480x270 48"),
        ("vp9", "vp9 256x144 60", "vp9 480x270 48"),
        ("mpeg4", "mpeg4 256x144 60", "mpeg4 480x270 48"),
        ("av1", "av1 256x144 60", "av1 480x270 48"),
    ] {
        cases.extend([
            (json!({ "codec": codec, "height": 144 }), plain),
            (json!({ "codec": codec, "fps": 24, "bitrate_kbps": 800 }), changed),
        ]);
    }
    let body = json!({ "video": "a.mp4", "segment": 1, "outputs": cases.iter().map(|(change, _)| change).collect::<Vec<_>>() });
    let answer: Value = eventually("the outputs", async || {
        let response = server.viewer.request(Method::POST, "v1/transcode").json(&body).send().await.unwrap();
        if response.status() == 503 { None } else { response.json().await.ok() }
    })
    .await;

    assert_eq!(answer["outputs"].as_array().map(Vec::len), Some(cases.len()), "{answer}");
    for ((change, expected), output) in cases.iter().zip(answer["outputs"].as_array().unwrap()) {
        std::fs::write(library.file(".clip"), server.viewer.get(output["url"].as_str().unwrap()).await.unwrap())
            .unwrap();
        ffmpeg(library.path(), "-xerror -i .clip -f null -").unwrap();
        let probed = ffprobe(library.path(), "-count_frames -show_streams .clip").unwrap();
        let video = &probed["streams"][0];
        let sound = &probed["streams"][1];
        let number = |value: &Value| value.as_str().unwrap().parse::<f64>().unwrap();
        let found = format!(
            "{} {}x{} {}",
            video["codec_name"].as_str().unwrap(),
            video["width"],
            video["height"],
            number(&video["nb_read_frames"])
        );
        assert_eq!(found, *expected, "{change}");
        for stream in [video, sound] {
            assert!(
                number(&stream["start_time"]) == 0.0 && (number(&stream["duration"]) - 2.0).abs() < 0.03,
                "{change}: {stream}"
            );
        }
        if let Some(kbps) = change["bitrate_kbps"].as_f64() {
            assert!(
                (0.7..1.3).contains(&(number(&video["bit_rate"]) / 1000.0 / kbps)),
                "{change} took {}",
                video["bit_rate"]
            );
        }
    }

    let url = answer["outputs"][0]["url"].as_str().unwrap();
    let part = server.viewer.request(Method::GET, url).header("range", "bytes=4-7").send().await.unwrap();
    assert_eq!((part.status().as_u16(), part.text().await.unwrap().as_str()), (206, "ftyp"));
}
