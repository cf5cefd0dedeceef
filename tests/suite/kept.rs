//! Checks that this release opens the state of every release intact. `tests/kept/make.sh` says what each state holds.

use std::process::Command;

use braidcast_bench::drive::{Rendition, ffprobe};
use braidcast_tests::library::Library;
use braidcast_tests::{braidcast, bytes_under, delete, json, post, refusal, root};
use reqwest::Method;
use serde_json::json;

#[tokio::test]
async fn the_state_of_every_release_opens_whole() {
    let files = std::fs::read_dir(root().join("tests/kept")).unwrap().map(|entry| entry.unwrap().path());
    let archives: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "gz")).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let library = Library::empty();
        let state = Library::empty();
        assert!(Command::new("tar").arg("xzf").arg(&archive).current_dir(state.path()).status().unwrap().success());
        let server = library.serve(&["--state", state.path().to_str().unwrap()]);
        let viewer = &server.viewer;

        let models = json(viewer.request(Method::GET, "v1/models")).await["models"].take();
        let merge = &models[0];
        let fec = &models[1];
        let recommend = &models[3];
        assert!(merge["runs"][0]["outcome"] == "skipped" && fec["current"] == fec["shipped"], "{models:#}");
        for model in [merge, fec, recommend] {
            let name = model["name"].as_str().unwrap();
            let version = model["versions"][0]["version"].as_str().unwrap();
            braidcast(state.path(), &format!("models promote {name} {version} --state .")).unwrap();
        }

        let answer = post(viewer, "v1/recommend", json!({ "user": "kept", "discover": true })).await;
        assert_eq!(
            [&answer["model"], &answer["items"][0]["reason"]],
            [&recommend["current"], &json!("Watched by viewers of chess")]
        );
        assert_eq!(post(viewer, "v1/recommend", json!({ "tags": ["en"] })).await["items"][0]["channel"], "chess");
        assert_eq!(refusal(viewer, "v1/swarms/kept/reports", json!({ "peer": "first" })).await.0, 409);
        post(viewer, "v1/swarms/kept/reports", json!({ "peer": "first", "token": "a token that was kept" })).await;

        let master = String::from_utf8(viewer.get("v1/live/kept/master.m3u8").await.unwrap()).unwrap();
        let url = viewer.base.join(master.lines().last().unwrap()).unwrap();
        let recording =
            viewer.watch(&Rendition { name: String::new(), url, variant: None, alternative: None }).await.unwrap();
        std::fs::write(library.file("recording.mp4"), recording).unwrap();
        let counted = ffprobe(library.path(), "-count_frames -show_streams recording.mp4").unwrap();
        assert_eq!(counted["streams"][0]["nb_read_frames"], "150");

        let id = json(viewer.request(Method::GET, "v1/live/kept")).await["recordings"][0]["id"].take();
        delete(viewer, &format!("v1/live/kept/recordings/{id}")).await;
        assert_eq!(bytes_under(&state.file("blobs/recordings")), 0);
    }
}
