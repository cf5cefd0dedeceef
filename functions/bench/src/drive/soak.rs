//! Sends a server mixed traffic, with three times as many cold segments as its workers can encode.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use tokio::task::JoinSet;

use super::{Server, ffmpeg};

const OVERLOAD: f64 = 3.0;
const WAVES: usize = 3;
const MEASURED_SEGMENTS: usize = 24;
/// The interval between requests of each kind other than cold segments.
const OTHERS_EVERY: Duration = Duration::from_millis(50);
pub const KINDS: [&str; 5] = ["cold segment", "cached segment", "parity plan", "recommendation", "report"];

pub struct Answer {
    /// An index into [`KINDS`].
    pub kind: usize,
    /// This is 0 if no response came.
    pub status: u16,
    pub seconds: f64,
}

pub struct Soak {
    pub segments_a_second: f64,
    pub answers: Vec<Answer>,
    /// The server's resident bytes and open files, measured after each wave once the server is idle.
    pub footprints: Vec<(u64, usize)>,
}

/// The cold segments that are requested are never adjacent, so no two requests share any work.
pub async fn soak(program: &Path, wave: Duration) -> Result<Soak> {
    let library = tempfile::tempdir()?;
    ffmpeg(library.path(), "-f lavfi -i testsrc2=s=1280x720:r=30:d=2 -c:v mpeg4 -q:v 4 -g 60 .gop.mp4")?;
    ffmpeg(library.path(), "-stream_loop 149 -i .gop.mp4 -c copy 0.mp4")?;
    let server = Server::start(program, library.path(), |_| ())?;
    let viewer = &server.viewer;
    let mut videos = 1..;
    let mut cold = Vec::new();
    let mut take_cold_urls = async |count: usize| {
        while cold.len() < count {
            // The server sees each link as a different video.
            let key = format!("{}.mp4", videos.next().expect("they do not end"));
            std::os::unix::fs::symlink("0.mp4", library.path().join(&key))?;
            let playlist = viewer.playlist(&viewer.renditions(&key).await?[0]).await?;
            cold.extend(playlist.segments.into_iter().step_by(3).map(|(url, _)| url));
        }
        anyhow::Ok(cold.split_off(cold.len() - count))
    };

    let measured = take_cold_urls(MEASURED_SEGMENTS).await?;
    let began = Instant::now();
    futures::future::try_join_all(measured.iter().map(|url| viewer.get(url))).await?;
    let segments_a_second = MEASURED_SEGMENTS as f64 / began.elapsed().as_secs_f64();
    let request_of_kind = |kind: usize| {
        let post = |route, body| viewer.request(Method::POST, route).json(&body);
        match kind {
            1 => viewer.request(Method::GET, measured[0].as_str()),
            2 => post(
                "v1/fec/plan",
                json!({ "block": 6, "gap": 1, "deadline": 14, "price": 0.1, "histories": ["0011".repeat(300)] }),
            ),
            3 => post("v1/recommend", json!({ "live": [{ "channel": "a" }, { "channel": "b" }] })),
            _ => post("v1/swarms/0.mp4/reports", json!({ "peer": fastrand::u64(..).to_string() })),
        }
    };

    let mut answers = Vec::new();
    let mut footprints = Vec::new();
    for _ in 0..WAVES {
        let urls = take_cold_urls((OVERLOAD * segments_a_second * wave.as_secs_f64()).ceil() as usize).await?;
        let mut calls = JoinSet::new();
        let began = tokio::time::Instant::now();
        for (url, nth) in urls.iter().zip(0..) {
            calls.spawn(call(0, began + wave * nth / urls.len() as u32, viewer.request(Method::GET, url.as_str())));
        }
        for nth in 0..wave.div_duration_f64(OTHERS_EVERY) as u32 {
            for kind in 1..KINDS.len() {
                calls.spawn(call(kind, began + OTHERS_EVERY * nth, request_of_kind(kind)));
            }
        }
        answers.extend(calls.join_all().await);
        server.settled_cpu_seconds().await;
        footprints.push(server.footprint());
    }
    Ok(Soak { segments_a_second, answers, footprints })
}

/// Sends one request at the time `at`. It gets its own connection, as if it came from a different viewer.
async fn call(kind: usize, at: tokio::time::Instant, request: RequestBuilder) -> Answer {
    tokio::time::sleep_until(at).await;
    let began = Instant::now();
    let status = async {
        let response = request.header("connection", "close").send().await.ok()?;
        let status = response.status().as_u16();
        response.bytes().await.ok().map(|_| status)
    };
    Answer { kind, status: status.await.unwrap_or(0), seconds: began.elapsed().as_secs_f64() }
}
