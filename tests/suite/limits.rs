//! Checks that no single client or credential can exhaust the server.

use braidcast_bench::drive::{Encoder, Server, Viewer, ffmpeg};
use braidcast_tests::library::Library;
use braidcast_tests::process::{begin_request, read_status};
use braidcast_tests::{eventually, post, problem, refusal};
use futures::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;

const MEGABYTE: u64 = 1 << 20;

async fn token_for(server: &Server, user: &str) -> String {
    post(&server.viewer, "v1/tokens", json!({ "user": user })).await["token"].as_str().unwrap().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_stop_reading_hold_bounded_memory_and_are_dropped() {
    let library = Library::empty();
    let noise = "-f lavfi -i color=s=640x360:r=30:d=2,noise=alls=100:allf=t -preset ultrafast a.mp4";
    ffmpeg(library.path(), noise).unwrap();
    // The server is pinned to one core, because its memory limit grows with the number of cores.
    let server =
        library.serve_after("taskset --pid --cpu-list $(cut -d' ' -f39 /proc/$$/stat) $$ > /dev/null", &[]).await;
    let request = json!({ "video": "a.mp4", "segment": 0, "outputs": [{ "bitrate_kbps": 40_000 }] });
    let clip = post(&server.viewer, "v1/transcode", request).await["outputs"][0]["url"].as_str().unwrap().to_owned();
    let whole = server.viewer.get(&clip).await.unwrap();
    let (_, files_before) = server.footprint();

    let head = format!("GET {clip} HTTP/1.1\r\nConnection: close");
    let clients = 1000 * MEGABYTE / whole.len() as u64;
    let _stalled = join_all((0..clients).map(|_| begin_request(&server, &head))).await;
    assert!(server.viewer.get(&clip).await.unwrap() == whole);
    eventually("them to be dropped", async || (server.footprint().1 <= files_before + 2).then_some(())).await;
    assert!(server.peak_bytes() < 500 * MEGABYTE, "{} MB", server.peak_bytes() / MEGABYTE);
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_bodies_hold_only_their_own_credentials_share_and_time_out() {
    let library = Library::empty();
    let server = library.serve_with_secret(&[]);
    let token = token_for(&server, "a").await;
    let length = 32 * MEGABYTE as usize;
    // Each request spells the same credential differently.
    let head = |spaces: usize| {
        format!(
            "POST /v1/recommend HTTP/1.1\r\nAuthorization: Bearer {:spaces$}{token}\r\n\
             Content-Type: application/json\r\nContent-Length: {length}",
            ""
        )
    };
    let all_but_a_byte = vec![b' '; length - 1];
    let stall = async |spaces| {
        let mut socket = begin_request(&server, &head(spaces)).await;
        // A request that is never given memory is refused before it has sent everything.
        socket.write_all(&all_but_a_byte).await.ok()?;
        Some(read_status(&mut socket).await)
    };
    let first_to_time_out = futures::future::select_ok((0..30).map(|spaces| {
        Box::pin(async move { stall(spaces).await.filter(|status| *status == 408).ok_or("it was not timed out") })
    }));
    let others = async {
        eventually("the bodies to arrive", async || (server.footprint().0 > 64 * MEGABYTE).then_some(())).await;
        let live: Vec<_> = (0..10_000).map(|number| json!({ "channel": number.to_string() })).collect();
        post(&server.viewer, "v1/recommend", json!({ "live": live })).await;
    };
    let (timed_out, ()) = tokio::join!(first_to_time_out, others);
    timed_out.map(drop).unwrap();
    assert!(server.peak_bytes() < 250 * MEGABYTE, "{} MB", server.peak_bytes() / MEGABYTE);
}

#[tokio::test]
async fn a_users_tokens_record_only_so_many_viewings_a_day() {
    let library = Library::empty();
    let server = library.serve_with_secret(&[]);
    let as_user = async |user| {
        let mut viewer = Viewer::new(server.viewer.base.as_str()).unwrap();
        viewer.api_key = Some(token_for(&server, user).await);
        viewer
    };
    let batch = |user: &str, number: i64| {
        let event = |nth| json!({ "user": user, "channel": "c", "start": 1_700_000_000 + 1000 * number + nth });
        json!({ "events": Vec::from_iter((0..1000).map(event)) })
    };
    for number in 0..10 {
        post(&as_user("a").await, "v1/watches", batch("a", number)).await;
    }
    let (status, detail) = refusal(&as_user("a").await, "v1/watches", batch("a", 10)).await;
    assert!(status == 429 && detail.contains("10000 new or longer viewings a day"), "{detail}");
    assert_eq!(post(&as_user("a").await, "v1/watches", batch("a", 9)).await["recorded"], 0, "a retry is free");
    assert_eq!(post(&as_user("b").await, "v1/watches", batch("b", 0)).await["recorded"], 1000);
    assert_eq!(post(&server.viewer, "v1/watches", batch("a", 10)).await["recorded"], 1000);
}

#[tokio::test]
async fn a_stream_key_stores_only_so_many_init_segments_and_only_small_ones() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
    let init = |length: u32| {
        let header = |length: u32, kind: &[u8]| [&length.to_be_bytes()[..], kind].concat();
        [header(length + 16, b"moov"), header(length + 8, b"mvex"), vec![0; length as usize]].concat()
    };
    assert_eq!(problem(encoder.upload("init.mp4", init(70_000))).await.0, 413);
    for length in 0..200 {
        encoder.put("init.mp4", init(length)).await.unwrap();
    }
    assert_eq!(problem(encoder.upload("init.mp4", init(200))).await.0, 429);
    encoder.put("init.mp4", init(199)).await.unwrap();
    let shown = braidcast_tests::json(server.viewer.request(Method::GET, "v1/live/a")).await["refusals"].to_string();
    assert!(shown.contains("200 new init segments an hour"), "{shown}");
}
