//! Large files without an index start at once, and every segment of them is in its right place.

use braidcast_bench::drive::{EVERY_CODEC, ONLY_ENCODED, ffmpeg};
use braidcast_media::limits::MAX_SCANNED_AT_ONCE_BYTES;
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, Pattern};
use braidcast_tests::{eventually, info};

const SECONDS: f64 = 60.0;
/// Padding makes the file large without making it slow to encode.
const H264: &str =
    "-c:v libx264 -preset veryfast -pix_fmt yuv420p -g 50 -b:v 14M -maxrate 14M -bufsize 1M -x264-params filler=1";
const MPEG2: &str = "-c:v mpeg2video -bf 2 -b:v 14M -minrate 14M -maxrate 14M -bufsize 1835k";

#[derive(PartialEq)]
enum Later {
    /// Once the file has been scanned whole, it has an original.
    Original,
    OnlyEncoded,
}

/// The last word of `options` names the file.
async fn starts_at_once(options: &str, later: Later) {
    let library = Library::empty();
    let key = options.rsplit(' ').next().unwrap();
    ffmpeg(library.path(), &format!("{} {options}", Pattern { seconds: SECONDS, ..Pattern::default() }.inputs()))
        .unwrap();
    let size = library.file(key).metadata().unwrap().len();
    assert!(size > 2 * MAX_SCANNED_AT_ONCE_BYTES);

    let server = library.serve(&[]);
    let viewer = server.viewer.with_query(ONLY_ENCODED);
    viewer.time_to_segment(key, 0, |_| 0).await.unwrap();
    server.until_idle().await.unwrap();
    let read = viewer.metric("source_bytes_total").await.unwrap();
    assert!(read < size as f64 / 2.0, "{read} of {size} bytes were read");

    let first_url = viewer.renditions(key).await.unwrap().remove(0).url;
    Expected::lasting(SECONDS).check(&viewer, key).await;
    eventually("the whole scan", async || (info(&viewer, key).await["provisional"] == false).then_some(())).await;
    let best = viewer.with_query(EVERY_CODEC).renditions(key).await.unwrap().remove(0);
    assert_eq!(best.is_original(), later == Later::Original);
    viewer.get(first_url.join("20.m4s").unwrap()).await.expect("a viewer who is playing keeps working URLs");
}

#[tokio::test]
async fn mpeg_ts() {
    starts_at_once(&format!("{H264} -c:a aac a.ts"), Later::Original).await;
}

#[tokio::test]
async fn mpeg_ps() {
    starts_at_once(&format!("{MPEG2} -c:a mp2 a.mpg"), Later::OnlyEncoded).await;
}

#[tokio::test]
async fn fragmented_mp4() {
    starts_at_once(&format!("{H264} -movflags frag_keyframe+delay_moov+skip_trailer a.mp4"), Later::Original).await;
}

#[tokio::test]
async fn matroska_without_cues() {
    starts_at_once(&format!("{H264} -c:a aac -live 1 a.mkv"), Later::Original).await;
}

#[tokio::test]
async fn flv() {
    starts_at_once(&format!("{H264} -c:a aac a.flv"), Later::OnlyEncoded).await;
}

#[tokio::test]
async fn avi() {
    starts_at_once(&format!("{MPEG2} -c:a libmp3lame a.avi"), Later::OnlyEncoded).await;
}
