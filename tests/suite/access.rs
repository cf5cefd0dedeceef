//! Tests who may do what, with and without a secret.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use braidcast_bench::drive::Viewer;
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, Pattern};
use braidcast_tests::process::node;
use braidcast_tests::{SECRET, assert_counted, json, problem, program};
use reqwest::Method;
use serde_json::json;

fn stranger(viewer: &Viewer) -> Viewer {
    Viewer::new(viewer.base.as_str()).unwrap()
}

#[tokio::test]
async fn without_a_secret_only_this_machines_own_pages_and_programs_are_served() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let list = || server.viewer.request(Method::GET, "v1/videos");
    let refused = [
        ("host", "videos.example.org"),
        ("host", "localhost.example.org"),
        ("origin", "https://example.org"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("referer", "https://example.org/"),
        ("x-forwarded-for", "192.0.2.1"),
        ("forwarded", "for=192.0.2.1"),
    ];
    for (name, value) in refused {
        assert_eq!(problem(list().header(name, value)).await.0, 403, "{name}: {value}");
    }
    json(list().header("host", "localhost:9").header("origin", "http://localhost:9")).await;
    json(list().header("host", "[::1]:9")).await;
    assert_eq!(problem(list().version(reqwest::Version::HTTP_10)).await.0, 403, "as a bare nginx forwards it");
    assert_eq!(server.viewer.request(Method::GET, "healthz").header("host", "x").send().await.unwrap().status(), 200);

    for flags in [["--listen", "0.0.0.0:0"], ["--public-url", "https://example.org"], ["--secret", ""]] {
        let refusal = Command::new(program("braidcast")).arg("serve").arg(library.path()).args(flags).output().unwrap();
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("secret"), "{flags:?}");
    }
}

#[tokio::test]
async fn with_a_secret_nothing_is_listed_played_or_encoded_without_leave() {
    let library = Library::with("a.mp4", 3);
    library.add("b.mp4", &Pattern::default(), "");
    let server = library.serve_with_secret(&[]);
    let operator = &server.viewer;
    let stranger = stranger(&server.viewer);
    let sign = async |video: &str| {
        json(operator.request(Method::POST, "v1/tokens").json(&json!({ "video": video }))).await["token"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let own = sign("a.mp4").await;
    let other = sign("b.mp4").await;
    let segment = operator.renditions("a.mp4").await.unwrap()[0].url.join("0.m4s").unwrap().path().to_owned();
    let with_token = |token: &str| segment.replace(segment.split('/').nth(3).unwrap(), token);

    // This tries every route that the server describes, so that a new one cannot be forgotten.
    let api = json(operator.request(Method::GET, "openapi.json")).await;
    let described = api["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.as_str()))
    });
    for (method, path) in described.chain(["/metrics", "/openapi.json"].map(|path| ("GET".into(), path))) {
        let path = if path.starts_with("/v1/play") {
            with_token("-")
        } else {
            path.replace("{key}", "a.mp4").replace("{swarm}", "a.mp4")
        };
        let request = || stranger.request(method.parse().unwrap(), &path);
        for request in [request(), request().bearer_auth("wrong"), request().bearer_auth(&other)] {
            assert!(matches!(problem(request).await.0, 401 | 403), "{method} {path}");
        }
        if !["master.m3u8", "info", "poster.jpg", "reports"].iter().any(|for_viewers| path.ends_with(for_viewers)) {
            assert_eq!(problem(request().bearer_auth(&own)).await.0, 401, "a viewer token opened {method} {path}");
        }
    }
    assert_eq!(problem(stranger.request(Method::GET, &with_token(&other))).await.0, 403);
    assert_eq!(
        problem(stranger.request(Method::GET, "v1/videos/missing.mp4/info")).await.0,
        401,
        "even existence is private"
    );
    // Only the operator's probe has run.
    assert_counted(&[&server], "outputs_total", 1).await;

    let allowed =
        stranger.request(Method::GET, &with_token(&own)).header("origin", "https://example.org").send().await.unwrap();
    assert_eq!(
        (allowed.status().as_u16(), &allowed.headers()["access-control-allow-origin"]),
        (200, &"*".parse().unwrap())
    );
    let by_header =
        stranger.request(Method::GET, &with_token("-")).header("x-braidcast-token", &own).send().await.unwrap();
    assert_eq!(by_header.headers()["vary"], "x-braidcast-token");
    let preflight = stranger.request(Method::OPTIONS, "v1/videos/a.mp4/info").header("origin", "https://example.org");
    let preflight = preflight.header("access-control-request-method", "GET").send().await.unwrap();
    assert!(preflight.headers()["access-control-allow-headers"].to_str().unwrap().contains("authorization"));
}

#[tokio::test]
async fn the_signed_path_plays_and_no_secret_reaches_the_log() {
    let library = Library::with("talks/a b.mp4", 3);
    let configure =
        |command: &mut Command| _ = command.args(["--secret", SECRET, "--log-format", "json"]).env("RUST_LOG", "trace");
    let server = braidcast_bench::drive::Server::start(&program("braidcast"), library.path(), configure).unwrap();
    let signed = Command::new(program("braidcast"))
        .args(["sign", "talks/a b.mp4", "--expires", "5m", "--secret", SECRET])
        .output()
        .unwrap();
    let path = String::from_utf8(signed.stdout).unwrap().trim().to_owned();
    let token = path.strip_prefix("/v1/videos/talks/a%20b.mp4/master.m3u8?token=").unwrap();

    let master = server.viewer.request(Method::GET, &path).header("x-request-id", "trace-me").send().await.unwrap();
    assert_eq!(
        (&master.headers()["cache-control"], &master.headers()["x-request-id"]),
        (&"no-store".parse().unwrap(), &"trace-me".parse().unwrap())
    );
    let playlist = master.text().await.unwrap().lines().last().unwrap().to_owned();
    server.viewer.get(playlist.replace("index.m3u8", "0.m4s")).await.unwrap();
    problem(server.viewer.request(Method::GET, &playlist.replace("index.m3u8", "9.m4s")).bearer_auth(SECRET)).await;

    let log = server.log();
    assert!(
        log.contains("\"request_id\":\"trace-me\"")
            && !log.contains(SECRET)
            && !log.contains(token.rsplit('.').next().unwrap()),
        "{log}"
    );
}

#[tokio::test]
async fn public_playback_opens_the_player_and_nothing_else() {
    let library = Library::with("a.mp4", 3);
    let server = library.serve_with_secret(&["--public-playback"]);
    let stranger = stranger(&server.viewer);
    Expected::at_360p(3).check(&stranger, "a.mp4").await;
    for (method, path) in
        [(Method::GET, "v1/videos"), (Method::POST, "v1/transcode"), (Method::POST, "v1/videos/a.mp4/prepare")]
    {
        assert_eq!(problem(stranger.request(method, path)).await.0, 401);
    }
}

#[tokio::test]
async fn the_front_and_the_cdn_agree_on_tokens_from_a_stock_library() {
    let library = Library::with("talks/Zoë.mp4", 1);
    let previous = "the secret before the rotation";
    let server = library.serve_with_secret(&["--previous-secret", previous]);
    node(
        "tests/edge/tokens.mjs",
        &[server.viewer.base.as_str().trim_end_matches('/'), "talks/Zoë.mp4", SECRET, previous],
    )
    .await;
    assert_eq!(problem(stranger(&server.viewer).request(Method::GET, "v1/videos").bearer_auth(previous)).await.0, 401);
}

#[test]
fn a_secret_that_could_be_guessed_is_refused() {
    let folder = Library::empty();
    for command in ["serve . --state .s --listen 127.0.0.1:0", "sign a.mp4"] {
        for secrets in ["--secret 0123456789abcde", "--secret 0123456789abcdef --previous-secret x"] {
            let message = braidcast_tests::braidcast(folder.path(), &format!("{command} {secrets}")).unwrap_err();
            assert!(message.contains("under 16 bytes"), "{message}");
        }
    }
}

#[tokio::test]
async fn no_other_user_can_read_a_new_state_or_an_old_one() {
    let library = Library::empty();
    let state = Library::empty();
    let open_to_others = || {
        let names = ["blobs", "records.sqlite", "records.sqlite-wal", "records.sqlite-shm"];
        Vec::from_iter(names.into_iter().filter(|name| state.file(name).metadata().unwrap().mode() & 0o077 != 0))
    };
    for _ in 0..2 {
        let server = library.serve(&["--state", state.path().to_str().unwrap()]);
        json(server.viewer.request(Method::POST, "v1/live/a")).await;
        assert_eq!(open_to_others(), [""; 0]);
        drop(server);
        assert!(Command::new("chmod").args(["-R", "a+rX"]).arg(state.path()).status().unwrap().success());
    }
}
