//! Tests sharing with real browsers and the stock tracker client. Each script says what it checks.

use braidcast_bench::drive::ffmpeg;
use braidcast_tests::SECRET;
use braidcast_tests::library::Library;
use braidcast_tests::process::node;

async fn run(script: &str) {
    let library = Library::empty();
    let inputs = "-f lavfi -i testsrc2=s=256x144:r=10:d=120 -f lavfi -i sine=d=120";
    ffmpeg(library.path(), &format!("{inputs} -c:v libx264 -preset ultrafast -g 20 talk.mp4")).unwrap();
    let server = library.serve_with_secret(&[]);
    node(&format!("tests/browser/{script}.mjs"), &[server.viewer.base.as_str(), "talk.mp4", "--secret", SECRET]).await;
}

#[tokio::test]
async fn four_pages_with_their_own_tokens_fetch_half_of_their_bytes_from_each_other() {
    run("share").await;
}

#[tokio::test]
async fn three_viewers_of_a_live_stream_share_it_with_no_set_up() {
    run("share-live").await;
}

#[tokio::test]
async fn the_script_follows_the_tracker_and_plays_on_without_it() {
    run("steering").await;
}

#[tokio::test]
async fn the_stock_client_announces_offers_answers_and_stops() {
    run("announce").await;
}

#[tokio::test]
async fn the_console_shows_shelves_swarms_and_models() {
    run("pages").await;
}
