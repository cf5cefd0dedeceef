use braidcast_bench::drive::ffmpeg;
use braidcast_tests::SECRET;
use braidcast_tests::library::Library;
use braidcast_tests::process::node;

const KEY: &str = "talks/<img src=x onerror=alert(1)> 100% #1 東京?.mp4";

fn library() -> Library {
    let library = Library::empty();
    let inputs = "-f lavfi -i testsrc2=s=640x360:r=30:d=30 -f lavfi -i sine=d=30";
    ffmpeg(library.path(), &format!("{inputs} -c:v libx264 -preset ultrafast -g 250 a.mp4")).unwrap();
    std::fs::create_dir(library.file("talks")).unwrap();
    std::fs::rename(library.file("a.mp4"), library.file(KEY)).unwrap();
    library
}

#[tokio::test]
async fn chromium_plays_seeks_and_switches_quality() {
    let library = library();
    let server = library.serve(&[]);
    node("tests/browser/play.mjs", &[server.viewer.base.as_str(), KEY]).await;
}

#[tokio::test]
async fn chromium_signs_in_and_plays_behind_a_proxy_under_a_sub_path() {
    let library = library();
    let server = library.serve_with_secret(&["--public-url", "https://example.org/video/"]);
    let upstream = braidcast_tests::tap::forward_to(server.viewer.base.as_str().trim_end_matches('/'), |_, _| ());
    let proxy = braidcast_tests::process::serve(axum::Router::new().nest_service("/video", upstream)).await;
    node("tests/browser/play.mjs", &[&format!("{proxy}/video/"), KEY, "--secret", SECRET]).await;
}
