//! Tests several audio tracks, subtitles inside a file and beside it, and posters.

use braidcast_bench::drive::{Rendition, Viewer, ffmpeg, ffprobe};
use braidcast_tests::library::Library;
use braidcast_tests::pattern::Pattern;
use braidcast_tests::process::node;
use braidcast_tests::{json, problem};
use reqwest::Method;
use serde_json::json;

const SRT: &str = "1\n00:00:03,000 --> 00:00:05,000\nHello <i>there</i> & 1 < 2\n\n\
    2\n00:00:09,000 --> 00:00:12,000\nAcross two windows\n\n3\n00:00:21,500 --> 00:00:22,250\nÇa va très bien\n";
const CUES: [&str; 3] = [
    "00:00:03.000 --> 00:00:05.000\nHello <i>there</i> &amp; 1 &lt; 2",
    "00:00:09.000 --> 00:00:12.000\nAcross two windows",
    "00:00:21.500 --> 00:00:22.250\nÇa va très bien",
];

/// Adds a film whose English track is a tone of 440 Hz, and whose German track is one of 1,000 Hz.
fn add_film(library: &Library, key: &str, seconds: u32, subtitle_codec: Option<&str>) {
    std::fs::write(library.file(".srt"), SRT).unwrap();
    let sources = ["testsrc2=s=320x180:r=25", "sine=440:r=48000", "sine=1000"];
    let inputs = sources.map(|source| format!("-f lavfi -i {source}:d={seconds}")).join(" ");
    let text =
        subtitle_codec.map(|codec| format!("-map 3 -c:s {codec} -metadata:s:s:0 language=fre")).unwrap_or_default();
    let sound = "-c:a aac -aac_coder fast -metadata:s:a:0 language=eng -metadata:s:a:1 language=ger";
    let picture = "-c:v libx264 -preset ultrafast -g 50";
    ffmpeg(library.path(), &format!("{inputs} -f srt -i .srt -map 0 -map 1 -map 2 {picture} {sound} {text} {key}"))
        .unwrap();
}

/// The renditions whose names start with `kind`.
async fn of_type(viewer: &Viewer, key: &str, kind: &str) -> Vec<Rendition> {
    viewer.renditions(key).await.unwrap().into_iter().filter(|each| each.name.starts_with(kind)).collect()
}

/// Returns a rendition's name and language in a player's menu, and whether it is the default.
fn menu_entry(rendition: &Rendition) -> (&str, &str, bool) {
    let track = rendition.alternative.as_ref().unwrap();
    (&track.name, track.language.as_ref().unwrap(), track.default)
}

async fn cues(viewer: &Viewer, subtitles: &Rendition, window: u32) -> Vec<String> {
    let text = viewer.text(subtitles.url.join(&format!("{window}.vtt")).unwrap()).await.unwrap();
    text.trim_end().split("\n\n").skip(1).map(Into::into).collect()
}

#[tokio::test]
async fn every_track_of_sound_is_a_rendition_with_its_language() {
    let library = Library::empty();
    let server = library.serve(&[]);
    for key in ["a.mkv", "a.mp4", "a.ts"] {
        add_film(&library, key, 5, None);
        let tracks = of_type(&server.viewer, key, "audio").await;
        let entries: Vec<_> = tracks.iter().map(menu_entry).collect();
        assert_eq!(entries, [("English", "en", true), ("German", "de", false)], "{key}");
        for (track, hertz) in tracks.iter().zip([440, 1000]) {
            std::fs::write(library.file(".sound"), server.viewer.watch(track).await.unwrap()).unwrap();
            let samples = ffmpeg(library.path(), "-xerror -i .sound -ss 0.5 -t 4 -ar 8000 -f s8 -").unwrap();
            let rises = samples.windows(2).filter(|pair| (pair[0] as i8) < 0 && (pair[1] as i8) >= 0).count();
            assert!(rises.abs_diff(4 * hertz) <= 1, "{key}: {} has {rises} periods", track.name);
        }
    }
}

#[tokio::test]
async fn subtitles_inside_a_file_come_by_window_without_the_rest_of_the_film() {
    let library = Library::empty();
    let server = library.serve(&[]);
    for (key, codec) in [("srt.mkv", "srt"), ("ass.mkv", "ass"), ("vtt.mkv", "webvtt"), ("a.mp4", "mov_text")] {
        add_film(&library, key, 24, Some(codec));
        let [french] = &of_type(&server.viewer, key, "text").await[..] else { panic!("{key}") };
        assert_eq!(menu_entry(french), ("French", "fr", false));
        assert_eq!(server.viewer.text(&french.url).await.unwrap().matches(".vtt").count(), 3);
        // MP4 keeps its styles apart from the text.
        let expected =
            CUES.map(|cue| if codec == "mov_text" { cue.replace("<i>there</i>", "there") } else { cue.into() });
        for (window, shown) in [(2, 2..3), (0, 0..2), (1, 1..2)] {
            assert_eq!(cues(&server.viewer, french, window).await, expected[shown], "{key}");
        }
    }

    ffmpeg(library.path(), "-stream_loop 24 -i srt.mkv -map 0 -c copy long.mkv").unwrap();
    let french = of_type(&server.viewer, "long.mkv", "text").await.remove(0);
    server.until_idle().await.unwrap();
    let before = server.viewer.metric("source_bytes_total").await.unwrap();
    assert!(!cues(&server.viewer, &french, 30).await.is_empty());
    server.until_idle().await.unwrap();
    let share = (server.viewer.metric("source_bytes_total").await.unwrap() - before)
        / library.file("long.mkv").metadata().unwrap().len() as f64;
    assert!(share < 0.1, "one window of sixty read {share} of the film");
}

#[tokio::test]
async fn subtitles_beside_a_file_are_offered_or_their_fault_is_named() {
    let library = Library::empty();
    add_film(&library, "a.mkv", 24, None);
    let utf16 =
        format!("\u{feff}{}", SRT.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    std::fs::write(library.file("a.de.forced.srt"), utf16).unwrap();
    std::fs::write(library.file("a.say \"hi\",URI=\"x.srt"), SRT).unwrap();
    std::fs::write(library.file("a.en.srt"), SRT.replace("09,000", "9 s")).unwrap();
    let server = library.serve(&[]);
    let master = server.viewer.text(Viewer::master_path("a.mkv")).await.unwrap();
    assert!(
        master.contains("NAME=\"say 'hi',URI='x\",LANGUAGE=\"und\",DEFAULT=NO")
            && master.contains(",SUBTITLES=\"subtitles\"\n"),
        "{master}"
    );
    assert_eq!(master.matches("TYPE=SUBTITLES").count(), 2);
    let info = json(server.viewer.request(Method::GET, "v1/videos/a.mkv/info")).await;
    let fault = "line 6: \"00:00:9 s\" is not a time such as 00:01:02,500";
    assert_eq!(
        info["subtitles"][1],
        json!({ "name": "English", "language": "en", "file": "a.en.srt", "problem": fault })
    );

    let german = of_type(&server.viewer, "a.mkv", "text").await.remove(0);
    assert_eq!(menu_entry(&german), ("German (forced)", "de", false));
    assert!(german.alternative.as_ref().unwrap().forced);
    assert_eq!(cues(&server.viewer, &german, 0).await, CUES[..2]);
    assert_eq!(problem(server.viewer.request(Method::GET, german.url.join("3.vtt").unwrap().as_str())).await.0, 404);
    std::fs::write(library.file("a.de.forced.srt"), SRT.replace("Across", "Over")).unwrap();
    let corrected = of_type(&server.viewer, "a.mkv", "text").await.remove(0);
    assert!(corrected.url != german.url && cues(&server.viewer, &corrected, 1).await[0].contains("Over two"));
}

#[tokio::test]
async fn a_poster_passes_over_a_black_opening_and_keeps_its_colours() {
    let library = Library::empty();
    let pattern = Pattern { size: "1920x1080", fps: "5", ..Pattern::default() };
    library.add("a.mp4", &pattern, "-vf drawbox=t=fill:enable=lt(t\\,1),scale=out_color_matrix=bt709");
    ffmpeg(library.path(), "-i a.mp4 -vn -c copy a.m4a").unwrap();
    let server = library.serve_with_secret(&[]);
    std::fs::write(library.file("a.jpg"), server.viewer.get("v1/videos/a.mp4/poster.jpg").await.unwrap()).unwrap();
    let stream = &ffprobe(library.path(), "-show_streams a.jpg").unwrap()["streams"][0];
    assert_eq!(
        [&stream["codec_name"], &stream["width"], &stream["height"]],
        [&json!("mjpeg"), &json!(1280), &json!(720)]
    );
    let corners = ffmpeg(library.path(), "-i a.jpg -vf format=rgb24,scale=2:2:flags=neighbor -f rawvideo -").unwrap();
    let wanted = pattern.colours[..3].iter().flat_map(|colour| colour.to_be_bytes().into_iter().skip(1));
    assert!(corners.iter().zip(wanted).all(|(got, wanted)| got.abs_diff(wanted) <= 8), "{corners:?}");

    assert_eq!(problem(server.viewer.request(Method::GET, "v1/videos/a.m4a/poster.jpg")).await.0, 404);
    let stranger = Viewer::new(server.viewer.base.as_str()).unwrap();
    assert_eq!(problem(stranger.request(Method::GET, "v1/videos/a.mp4/poster.jpg")).await.0, 401);
}

#[tokio::test]
async fn chromium_switches_language_and_shows_a_cue_on_time() {
    let library = Library::empty();
    add_film(&library, "a.mkv", 60, Some("srt"));
    std::fs::write(library.file("a.es.srt"), SRT.replace("Hello", "Hola")).unwrap();
    node("tests/browser/tracks.mjs", &[library.serve(&[]).viewer.base.as_str(), "a.mkv"]).await;
}
