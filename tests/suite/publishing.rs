//! A broadcast is not lost to a proxy, a restart or failing workers, and a deleted one is gone.

use std::process::Command;

use braidcast_bench::drive::{Encoder, Server, ffmpeg};
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, Pattern};
use braidcast_tests::process::{Running, begin_request, free_address, read_status, signal};
use braidcast_tests::{PATIENT_FLAGS, delete, entries_under, eventually, json, root};
use futures::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::live::{H264, NEVER_SILENT, lasts, reaches, run_ffmpeg, segments, status};

/// Runs a stream's printed command on `in.mp4`, in the library.
async fn run_printed_command(library: &Library, stream: &Value, edit: impl Fn(String) -> String) {
    let command = edit(stream["command"].as_str().unwrap().replace("INPUT", "in.mp4"));
    let mut shell = tokio::process::Command::new("sh");
    shell.args(["-c", &command]).current_dir(library.path()).env("SSL_CERT_FILE", "certificate.pem");
    let output = shell.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Starts nginx with the recipe in the manual, behind TLS 1.3.
async fn start_nginx(folder: &Library, address: std::net::SocketAddr, server: &Server) -> Running {
    let request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out certificate.pem -subj /CN=test -addext";
    let mut openssl = Command::new("openssl");
    openssl.args(request.split(' ')).arg(format!("subjectAltName=IP:{}", address.ip()));
    assert!(openssl.current_dir(folder.path()).output().unwrap().status.success());

    let manual = std::fs::read_to_string(root().join("docs/access.md")).unwrap();
    let recipe = manual.split_once("```nginx").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
    let recipe = recipe.replace("127.0.0.1:8080", server.viewer.base.authority());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;"));
    let configuration = format!(
        "user root; daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; {}
           server {{ listen {address} ssl; ssl_protocols TLSv1.3;
             ssl_certificate certificate.pem; ssl_certificate_key key.pem; {recipe} }} }}",
        temporary.concat()
    );
    std::fs::write(folder.file("nginx.conf"), configuration).unwrap();
    let mut nginx = Command::new("nginx");
    Running::listening(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path()), address).await
}

#[tokio::test]
async fn the_printed_command_loses_nothing_through_nginx_with_tls() {
    let library = Library::empty();
    let noise = "-f lavfi -i color=s=320x180:r=30:d=6,noise=alls=100:allf=t -f lavfi -i sine=d=6";
    ffmpeg(library.path(), &format!("{noise} -preset ultrafast -g 60 -b:v 8M in.mp4")).unwrap();
    let address = free_address();
    let public_url = format!("https://{address}/video");
    let server = library.serve_with_secret(&[&NEVER_SILENT[..], &["--public-url", &public_url]].concat());
    let _nginx = start_nginx(&library, address, &server).await;

    let publish = async |number: usize| {
        let name = number.to_string();
        let stream = json(server.viewer.request(Method::POST, &format!("v1/live/{name}"))).await;
        // The first command runs as printed. The others copy at full speed, which is when FFmpeg drops the most.
        let hurry =
            |command: String| format!("ffmpeg -i in.mp4 -c copy {}", &command[command.find("-f hls").unwrap()..]);
        run_printed_command(&library, &stream, |command| if number == 0 { command } else { hurry(command) }).await;
        let stream = reaches(&server.viewer, &name, "ended").await;
        assert_eq!((&stream["duration"], &stream["refusals"]), (&json!(6.0), &json!([])), "{stream}");
    };
    join_all((0..10).map(publish)).await;
}

#[tokio::test]
async fn the_printed_command_outlasts_a_restart_of_the_server() {
    let library = Library::empty();
    let state = Library::empty();
    library.add("in.mp4", &Pattern { seconds: 600.0, size: "64x36", fps: "5", ..Pattern::default() }, "-an");
    let address = free_address().to_string();
    let serve = || library.serve(&["--state", state.path().to_str().unwrap(), "--listen", &address]);
    let server = serve();
    let stream = json(server.viewer.request(Method::POST, "v1/live/a")).await;
    let log = library.file("log");
    let command = stream["command"].as_str().unwrap().replace("INPUT", library.file("in.mp4").to_str().unwrap());
    let _encoder = Running::start(Command::new("sh").args(["-c", &format!("exec {command} 2> {}", log.display())]));

    let before = reaches(&server.viewer, "a", "live").await["duration"].as_f64().unwrap();
    drop(server);
    let refused_twice = async || (std::fs::read_to_string(&log).ok()?.matches("refused").count() >= 4).then_some(());
    eventually("uploads to fail", refused_twice).await;
    let server = serve();
    let has_grown = async || (status(&server.viewer, "a").await["duration"].as_f64()? >= before + 4.0).then_some(());
    eventually("the broadcast to go on", has_grown).await;
}

#[tokio::test]
async fn uploads_are_answered_and_kept_while_workers_hang_or_are_killed() {
    let library = Library::empty();
    let pieces = segments(&Pattern::default(), "");
    let server = library.serve(&[&PATIENT_FLAGS[..], &NEVER_SILENT, &["--workers", "1"]].concat());
    let viewer = &server.viewer;
    let encoder = Encoder::create(viewer, "a").await.unwrap();
    for worker in server.workers() {
        signal(worker, Signal::STOP);
    }

    // As FFmpeg does with `-http_persistent 1`, this sends one request behind the other and closes without reading.
    let mut socket = TcpStream::connect(viewer.base.authority()).await.unwrap();
    for (number, piece) in pieces.iter().enumerate() {
        let path = encoder.ingest_url.join(&format!("index{number}.ts")).unwrap().path().to_owned();
        let head = format!("PUT {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", piece.len());
        socket.write_all(&[head.as_bytes(), piece].concat()).await.unwrap();
    }
    socket.shutdown().await.unwrap();
    let mut answers = String::new();
    socket.read_to_string(&mut answers).await.unwrap();
    assert_eq!(answers.matches("202 Accepted").count(), pieces.len(), "{answers}");
    encoder.list(pieces.len() - 1, true).await.unwrap();

    let kill_every_worker = async {
        loop {
            for worker in server.workers() {
                signal(worker, Signal::KILL);
            }
            tokio::task::yield_now().await;
        }
    };
    let given_up = async || (viewer.metric("recoveries_total{cause=\"given_up\"}").await.ok()? > 0.0).then_some(());
    tokio::select! { () = eventually("three failed attempts", given_up) => (), () = kill_every_worker => () }
    assert_eq!(reaches(viewer, "a", "ended").await["left_out"], json!([]));
    Expected::lasting(6.5).check(viewer, &encoder.key).await;
}

#[tokio::test]
async fn an_upload_under_way_is_refused_and_leaves_nothing_once_its_key_or_its_stream_has_gone() {
    let library = Library::empty();
    let piece = segments(&Pattern::default(), "").remove(0);
    let server = library.serve(&[]);
    for (method, route) in [(Method::POST, "v1/live/a?new_key=true"), (Method::DELETE, "v1/live/a")] {
        let encoder = Encoder::create(&server.viewer, "a").await.unwrap();
        let path = encoder.ingest_url.join("index0.ts").unwrap().path().to_owned();
        let head = format!("PUT {path} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}", piece.len());
        let mut socket = begin_request(&server, &head).await;
        socket.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
        server.viewer.request(method, route).send().await.unwrap().error_for_status().unwrap();
        socket.write_all(&piece).await.unwrap();
        assert_eq!(read_status(&mut socket).await, 401);
        assert!(entries_under(&server.state().join("blobs/recordings")).is_empty());
        assert_eq!(read_status(&mut begin_request(&server, &head).await).await, 401, "before the body is sent");
    }
}

#[tokio::test]
async fn deleting_a_recording_takes_all_that_is_its_own_and_nothing_of_another() {
    let library = Library::empty();
    let server = library.serve(&["--reconnect-window", "0s"]);
    let viewer = &server.viewer;
    let encoder = Encoder::create(viewer, "a").await.unwrap();
    let stored = |folder: &str| entries_under(&server.state().join("blobs").join(folder));
    let broadcast = async |seconds: f64| {
        let inputs = Pattern { seconds, ..Pattern::default() }.inputs();
        run_ffmpeg(format!("{inputs} {H264} -f hls -hls_segment_type fmp4 -method PUT {}", encoder.ingest_url)).await;
        lasts(viewer, "a", seconds).await;
        let id = reaches(viewer, "a", "ended").await["recordings"].as_array().unwrap().last().unwrap()["id"].clone();
        Expected::lasting(seconds).check(viewer, &encoder.key).await;
        id
    };
    let first = broadcast(1.5).await;
    let second = broadcast(1.0).await;
    let of_second = || {
        Vec::from_iter(stored("cache").into_iter().filter(|path| path.iter().any(|part| *part == *second.to_string())))
    };
    let cached = of_second();

    delete(viewer, &format!("v1/live/a/recordings/{first}")).await;
    assert!(!cached.is_empty() && cached.iter().all(|path| path.exists()));
    // The two recordings shared an init segment. After a purge, encoding the second one needs it again.
    json(viewer.request(Method::POST, "v1/videos/.live/a/purge")).await;
    Expected::lasting(1.0).check(viewer, &encoder.key).await;

    delete(viewer, &format!("v1/live/a/recordings/{second}")).await;
    assert_eq!([stored("recordings"), stored("cache")].concat(), Vec::<std::path::PathBuf>::new());
}
