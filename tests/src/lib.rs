//! Support code for the tests and the Lambda benchmark. Every server listens on loopback, and stops when dropped.

pub mod aws;
pub mod drift;
pub mod emulator;
pub mod gateway;
pub mod library;
pub mod pattern;
pub mod process;
pub mod tap;
pub mod template;

use std::path::{Path, PathBuf};
use std::time::Duration;

use braidcast_bench::drive::{Server, Viewer};
use braidcast_jobs::Timing;
use futures::future::join_all;

pub const SECRET: &str = "a secret that only tests use";

/// Long timeouts for a front and workers in the test's own process, because the machine may be very busy.
pub const PATIENT: Timing =
    Timing { start_deadline: Duration::from_secs(60), lease: Duration::from_secs(60), stall: Duration::from_secs(60) };

/// Long timeouts for a server whose work a test counts, so that a slow worker is not taken for a dead one.
pub const PATIENT_FLAGS: [&str; 4] = ["--lease", "60s", "--start-deadline", "60s"];

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are a member of the workspace")
}

/// Returns the path of a program that `make test` has built.
pub fn program(name: &str) -> PathBuf {
    root().join("target/release").join(name)
}

/// Polls until `check` has an answer. The limit only turns a hang into a failure.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Waits for a metric to reach `expected`, and asserts that it goes no further. It must wait, because a worker reports
/// its work a moment after the viewer has the result.
pub async fn assert_counted(servers: &[&Server], series: &str, expected: usize) {
    let total = async || {
        join_all(servers.iter().map(|server| server.viewer.metric(series)))
            .await
            .into_iter()
            .map(Result::unwrap)
            .sum::<f64>() as usize
    };
    eventually(&format!("{expected} of {series}"), async || (total().await >= expected).then_some(())).await;
    for server in servers {
        server.until_idle().await.unwrap();
    }
    assert_eq!(total().await, expected, "{series}");
}

/// Asserts that the answer is a problem document, and returns its status and `detail`.
pub async fn problem(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let url = response.url().clone();
    assert_eq!(response.headers()["content-type"], "application/problem+json", "{url} answered {status}");
    assert_eq!(response.headers()["cache-control"], "no-store");
    (status, response.json::<serde_json::Value>().await.unwrap()["detail"].as_str().unwrap().into())
}

pub async fn post(viewer: &Viewer, route: &str, body: serde_json::Value) -> serde_json::Value {
    json(viewer.request(reqwest::Method::POST, route).json(&body)).await
}

pub async fn refusal(viewer: &Viewer, route: &str, body: serde_json::Value) -> (u16, String) {
    problem(viewer.request(reqwest::Method::POST, route).json(&body)).await
}

/// Runs `braidcast` in `folder`, with `words` split at spaces. Returns its output, or its error text if it failed.
pub fn braidcast(folder: &Path, words: &str) -> Result<String, String> {
    let output =
        std::process::Command::new(program("braidcast")).current_dir(folder).args(words.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub async fn json(request: reqwest::RequestBuilder) -> serde_json::Value {
    let response = request.send().await.unwrap();
    let status = response.status();
    let body = response.text().await.unwrap();
    assert!(status.is_success(), "{status}: {body}");
    serde_json::from_str(&body).unwrap()
}

pub async fn info(viewer: &Viewer, key: &str) -> serde_json::Value {
    json(viewer.request(reqwest::Method::GET, &Viewer::master_path(key).replace("master.m3u8", "info"))).await
}

/// Has the `extent` of a video made in the best way, and waits for that.
pub async fn prepare_best(viewer: &Viewer, key: &str, extent: &str) {
    let route = Viewer::master_path(key).replace("master.m3u8", &format!("prepare?extent={extent}&effort=best"));
    let is_complete = async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        (json(viewer.request(reqwest::Method::POST, &route)).await["complete"] == true).then_some(())
    };
    eventually("the best renditions", is_complete).await;
}

/// Everything under `folder`, hidden files and empty folders included.
pub fn entries_under(folder: &Path) -> Vec<PathBuf> {
    walkdir::WalkDir::new(folder).min_depth(1).into_iter().flatten().map(walkdir::DirEntry::into_path).collect()
}

pub fn bytes_under(folder: &Path) -> u64 {
    let files = entries_under(folder).into_iter().filter_map(|path| path.metadata().ok());
    files.filter(std::fs::Metadata::is_file).map(|file| file.len()).sum()
}

pub async fn delete(viewer: &Viewer, route: &str) {
    let answer = viewer.request(reqwest::Method::DELETE, route).send().await.unwrap();
    assert_eq!(answer.status(), 204, "{route}: {}", answer.text().await.unwrap());
}
