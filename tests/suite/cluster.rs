//! Tests three servers that share nothing but one S3 server and one DynamoDB server.

use braidcast_bench::drive::{Server, Viewer};
use braidcast_tests::aws::{LIBRARY, LocalAws};
use braidcast_tests::library::Library;
use braidcast_tests::pattern::Expected;
use braidcast_tests::process::signal;
use braidcast_tests::{PATIENT_FLAGS, assert_counted, eventually, json, problem, program};
use futures::future::join_all;
use reqwest::Method;
use rustix::process::Signal;

async fn cluster(seconds: u32, flags: &[&str]) -> (LocalAws, [Server; 3]) {
    let aws = LocalAws::start().await;
    aws.upload("talks/a b.mp4", &Library::with("a.mp4", seconds).file("a.mp4")).await;
    let server = |()| {
        Server::start(&program("braidcast"), LIBRARY, |command| _ = command.args(flags).envs(aws.variables())).unwrap()
    };
    let servers = [(); 3].map(server);
    (aws, servers)
}

/// The path of every segment of every rendition.
async fn segment_paths(viewer: &Viewer) -> Vec<String> {
    let playlists =
        join_all(viewer.renditions("talks/a b.mp4").await.unwrap().iter().map(|each| viewer.playlist(each))).await;
    playlists.into_iter().flat_map(|playlist| playlist.unwrap().segments).map(|(url, _)| url.path().into()).collect()
}

async fn total(servers: &[Server], series: &str) -> f64 {
    join_all(servers.iter().map(|server| server.viewer.metric(series))).await.into_iter().map(Result::unwrap).sum()
}

#[tokio::test]
async fn a_hundred_overlapping_requests_encode_each_output_once() {
    let (aws, servers) = cluster(8, &PATIENT_FLAGS).await;
    let paths = join_all(servers.iter().map(|server| segment_paths(&server.viewer))).await.remove(0);
    let answers =
        join_all((0..100).map(|request| servers[request / 12 % 3].viewer.get(&paths[request % paths.len()]))).await;
    assert!(
        (0..100).all(|request| answers[request].as_ref().unwrap() == answers[request % paths.len()].as_ref().unwrap())
    );
    assert_eq!(paths.len(), 9);
    assert_counted(&servers.each_ref(), "outputs_total", paths.len() + 1).await;
    Expected::at_360p(8).check(&servers[2].viewer, "talks/a b.mp4").await;

    assert_eq!(json(servers[0].viewer.request(Method::GET, "v1/videos")).await["videos"][0]["key"], "talks/a b.mp4");
    aws.upload("talks/a b.mp4", &Library::with("a.mp4", 1).file("a.mp4")).await;
    assert_eq!(problem(servers[1].viewer.request(Method::GET, &paths[0])).await.0, 410);
}

/// The whole server dies with its worker, so nobody reports the death. The others notice only when the lease expires.
#[tokio::test]
async fn waiters_on_other_servers_outlive_a_worker_that_is_killed_in_mid_job() {
    let (_aws, [doomed, survivors @ ..]) = cluster(60, &["--lease", "2s"]).await;
    let paths = segment_paths(&doomed.viewer).await;
    let last = &paths[29];
    let asking = tokio::spawn(doomed.viewer.request(Method::GET, last).send());
    let is_decoding =
        |pid: &u32| std::fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|threads| threads.count() > 5);
    signal(
        eventually("a worker to start decoding", async || doomed.workers().into_iter().find(is_decoding)).await,
        Signal::STOP,
    );
    let workers = doomed.workers();
    drop(doomed);
    for worker in workers {
        signal(worker, Signal::KILL);
    }
    assert!(asking.await.unwrap().is_err(), "the job was over before the kill");

    let answers = join_all((0..10).map(|waiter| survivors[waiter % 2].viewer.get(last))).await;
    assert!(answers.iter().all(|answer| answer.as_ref().unwrap() == answers[0].as_ref().unwrap()));
    assert!(total(&survivors, "recoveries_total{cause=\"failed\"}").await >= 1.0);
    for rendition in survivors[0].viewer.renditions("talks/a b.mp4").await.unwrap() {
        survivors[0].viewer.watch(&rendition).await.unwrap();
    }
    Expected::at_360p(60).check(&survivors[1].viewer, "talks/a b.mp4").await;
}
