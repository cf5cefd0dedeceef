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

#[tokio::test]
async fn chromium_leaves_an_original_for_a_slow_link_or_damage_and_comes_back_to_it() {
    let library = Library::empty();
    let run = |arguments: &str| ffmpeg(library.path(), arguments).unwrap();
    let vp9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -b:v 4M -minrate 4M -maxrate 4M";
    run(&format!("-f lavfi -i testsrc2=s=640x360:r=30:d=2,noise=alls=12:allf=t {vp9} .gop.webm"));
    run("-stream_loop 149 -i .gop.webm -c copy heavy.webm");
    run("-f lavfi -i testsrc2=s=320x180:r=30:d=6 -f lavfi -i sine=d=6 -preset ultrafast -g 30 .whole.mp4");
    run("-i .whole.mp4 -c copy -bsf noise=amount='4*between(pts*tb\\,2.4\\,2.8)' damaged.mp4");
    let server = library.serve_with_secret(&[]);
    node("tests/browser/originals.mjs", &[server.viewer.base.as_str(), "heavy.webm", "--secret", SECRET]).await;
}
