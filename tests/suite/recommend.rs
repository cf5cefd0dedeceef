//! Tests the recommender's routes, its training, and how it reads logs.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use braidcast_bench::drive::Viewer;
use braidcast_bench::write_log;
use braidcast_channels::OnAir;
use braidcast_recommend::WatchEvent;
use braidcast_retrain::recommend::{self, Layout, LogBuilder, Site};
use braidcast_storage::{EventLog, Sqlite, WallTime};
use braidcast_tests::library::Library;
use braidcast_tests::{braidcast, json, post, problem, refusal};
use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

const NOW: i64 = 1_790_000_000;
const TOY: Site = Site { viewers: 150, channels: 120, rows: 2500, ..Site::SMALL };

async fn channels(viewer: &Viewer, body: Value) -> Vec<String> {
    let answer = post(viewer, "v1/recommend", body).await;
    let items = answer["items"].as_array().unwrap();
    assert!(items.is_sorted_by(|a, b| a["score"].as_f64() >= b["score"].as_f64()), "{answer}");
    assert!(items.iter().all(|item| !item["reason"].as_str().unwrap().is_empty()));
    items.iter().map(|item| item["channel"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn before_any_training_habits_come_first_and_then_the_biggest() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let live = json!([{ "channel": "small", "viewers": 2 }, { "channel": "big", "viewers": 900 }, { "channel": "own", "viewers": 40 }]);
    let history: Vec<_> = (1..9).map(|day| json!({ "channel": "own", "start": NOW - day * 86_400 })).collect();
    let answer = post(&server.viewer, "v1/recommend", json!({ "history": history, "live": live, "now": NOW })).await;
    assert_eq!(
        [&answer["items"][0]["channel"], &answer["items"][0]["reason"]],
        ["own", "You often watch it at this time"]
    );
    let as_text = json!({ "history": history, "live": live, "now": "2026-09-21T16:13:20+02:00" });
    assert_eq!(post(&server.viewer, "v1/recommend", as_text).await, answer);
    assert_eq!(
        channels(&server.viewer, json!({ "history": history, "live": live, "discover": true })).await,
        ["big", "small"]
    );
    assert_eq!(channels(&server.viewer, json!({ "live": live, "limit": 1 })).await, ["big"]);
    assert!(channels(&server.viewer, json!({})).await.is_empty());

    for (body, cause) in [
        (json!({ "now": NOW * 1000 }), "no time in Unix seconds"),
        (json!({ "history": [{ "channel": "a", "start": "yesterday" }] }), "history[0].start"),
        (json!({ "limit": 0 }), "`limit`"),
        (json!({ "excluded": [] }), "unknown field"),
    ] {
        let (_, detail) = refusal(&server.viewer, "v1/recommend", body).await;
        assert!(detail.contains(cause), "{detail}");
    }
}

#[tokio::test]
async fn a_trained_list_is_full_and_never_holds_what_is_offline_excluded_or_there_already() {
    let library = Library::empty();
    let folder = Library::empty();
    let mut random = Rng::with_seed(1);
    write_log(&TOY, &folder.file("log.csv"), drop).unwrap();
    let version = braidcast(folder.path(), "train recommend --data log.csv --state s").unwrap();
    let server = library.serve(&["--state", folder.file("s").to_str().unwrap()]);
    assert!(version.contains(post(&server.viewer, "v1/recommend", json!({})).await["model"].as_str().unwrap()));
    assert_eq!(channels(&server.viewer, json!({ "limit": 30 })).await.len(), 30, "from the whole catalogue");

    for _ in 0..150 {
        // Most of these channels are not in the log.
        let mut names = |most: usize| (0..random.usize(..most)).map(|_| random.usize(..400)).collect::<Vec<_>>();
        let live = names(500);
        let watched = names(300);
        let excluded = names(200);
        let name = |nth: &usize| format!("channel{nth}");
        let limit = random.usize(1..300);
        let discover = random.bool();
        let is_filtered = random.bool();
        let similar_to = if random.u8(..4) == 0 { Some(random.usize(..150)) } else { None };
        let offered = |nth: &usize| json!({ "channel": name(nth), "viewers": (!nth.is_multiple_of(3)).then_some(nth), "tags": [if nth.is_multiple_of(2) { "Musik" } else { "Échecs" }] });
        let body = json!({
            "live": live.iter().map(offered).collect::<Value>(),
            "history": watched.iter().map(|nth| json!({ "channel": name(nth), "start": NOW - random.i64(-9999..999_999) })).collect::<Value>(),
            "exclude": excluded.iter().map(name).collect::<Value>(),
            "tags": if is_filtered { vec!["échecs"] } else { vec![] },
            "similar_to": similar_to.as_ref().map(name), "now": NOW, "limit": limit, "discover": discover,
        });
        let is_barred =
            |nth: &usize| excluded.contains(nth) || (discover && watched.contains(nth)) || similar_to == Some(*nth);
        let allowed: BTreeSet<_> =
            live.iter().filter(|nth| !is_barred(nth) && (!is_filtered || *nth % 2 == 1)).map(name).collect();
        let listed = channels(&server.viewer, body).await;
        assert_eq!(listed.len(), limit.min(allowed.len()));
        assert_eq!(allowed.intersection(&listed.iter().cloned().collect()).count(), listed.len());
    }
}

#[tokio::test]
async fn similar_channels_share_viewers_or_else_tags() {
    let library = Library::empty();
    let folder = Library::empty();
    let row = |user: i64| {
        ["news", ["chess", "racing"][user as usize % 2], ["go", "rally"][user as usize % 2]]
            .map(|channel| format!("{user},{channel},{}\n", NOW + user))
    };
    std::fs::write(
        folder.file("log.csv"),
        format!("user,channel,start\n{}", (0..40).flat_map(row).collect::<String>()),
    )
    .unwrap();
    braidcast(folder.path(), "train recommend --data log.csv --state s").unwrap();
    let server = library.serve(&["--state", folder.file("s").to_str().unwrap()]);
    let answer = post(&server.viewer, "v1/recommend", json!({ "similar_to": "chess" })).await;
    assert_eq!([&answer["items"][0]["channel"], &answer["items"][0]["reason"]], ["go", "Watched by viewers of chess"]);
    let live = json!([{ "channel": "news", "viewers": 99 }, { "channel": "a", "tags": ["x"] }, { "channel": "b", "tags": ["x"] }]);
    assert_eq!(channels(&server.viewer, json!({ "similar_to": "a", "live": live })).await, ["b", "news"]);
}

#[tokio::test]
async fn viewings_are_recorded_once_outlive_a_kill_and_are_erased_everywhere() {
    let library = Library::empty();
    let state = Library::empty();
    let user = "a/b é#1";
    let serve = || library.serve_with_secret(&["--state", state.path().to_str().unwrap()]);
    let event = |user: &str, channel: &str| json!({ "user": user, "channel": channel, "start": NOW - 3600 });
    let batch = json!({ "events": [event(user, "own"), event(user, "own"), event("other", "big")] });
    assert_eq!(post(&serve().viewer, "v1/watches", batch.clone()).await["recorded"], 2);

    let server = serve();
    assert_eq!(post(&server.viewer, "v1/watches", batch.clone()).await["recorded"], 0);
    let half_wrong =
        json!({ "events": [event(user, "big"), { "user": user, "channel": "x", "start": NOW, "stop": NOW - 1 }] });
    assert_eq!(refusal(&server.viewer, "v1/watches", half_wrong).await, (400, "event 1 stops before it starts".into()));

    let mut own = server.viewer.clone();
    own.api_key = post(&server.viewer, "v1/tokens", json!({ "user": user })).await["token"].as_str().map(Into::into);
    let discover =
        |user: &str| json!({ "user": user, "discover": true, "live": [{ "channel": "own" }, { "channel": "big" }] });
    assert_eq!(channels(&own, discover(user)).await, ["big"]);
    assert_eq!(refusal(&own, "v1/recommend", discover("other")).await.0, 403);
    assert_eq!(refusal(&own, "v1/watches", batch).await.0, 403);
    assert_eq!(refusal(&own, "v1/recommend", json!({})).await.0, 403);
    assert_eq!(problem(own.request(Method::DELETE, "v1/users/other")).await.0, 401);

    assert_eq!(json(server.viewer.request(Method::DELETE, "v1/users/a%2Fb%20é%231")).await["erased"], 1);
    assert_eq!(channels(&own, discover(user)).await.len(), 2);
    for file in ["records.sqlite", "records.sqlite-wal"] {
        assert!(!String::from_utf8_lossy(&std::fs::read(state.file(file)).unwrap()).contains(user), "{file}");
    }
    let log = EventLog(Arc::new(Sqlite::open(&state.file("records.sqlite")).unwrap()));
    let hour = Duration::from_secs(3600);
    let logged = log.read::<WatchEvent>(WallTime::now() - hour..WallTime::now() + hour).await.unwrap();
    assert_eq!(logged.iter().map(|(_, event)| event.user.as_str()).collect::<Vec<_>>(), ["other"]);
}

#[tokio::test]
async fn a_channel_that_goes_off_air_is_gone_at_once_even_if_another_instance_was_told() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let on_air = json!([{ "channel": "a", "viewers": 900, "tags": ["en"] }, { "channel": "b", "viewers": 90 }, { "channel": "c", "viewers": 0, "tags": ["en"] }]);
    post(&server.viewer, "v1/channels", json!({ "on_air": on_air })).await;
    assert_eq!(channels(&server.viewer, json!({ "limit": 2 })).await, ["a", "b"]);
    let filtered = json!({ "tags": ["EN"], "live": [{ "channel": "b" }, { "channel": "c" }] });
    assert_eq!(channels(&server.viewer, filtered).await, ["c"], "by the tags that were announced");
    OnAir(Arc::new(Sqlite::open(&server.state().join("records.sqlite")).unwrap()))
        .withdraw(vec!["a".into()])
        .await
        .unwrap();
    assert_eq!(channels(&server.viewer, json!({ "limit": 2 })).await, ["b", "c"]);
    post(&server.viewer, "v1/channels", json!({ "off_air": ["b", "c"] })).await;
    assert!(channels(&server.viewer, json!({ "history": [{ "channel": "b", "start": NOW }] })).await.is_empty());
}

#[test]
fn logs_are_read_as_people_export_them_or_refused_by_line() {
    let folder = Library::empty();
    let read = |name: &str, bytes: &[u8], columns: &str, tick| {
        std::fs::write(folder.file(name), bytes).unwrap();
        let layout = Layout { columns: columns.split_terminator(',').map(Into::into).collect(), tick };
        recommend::read(&folder.file(name), &layout).map_err(|error| format!("{error:#}"))
    };
    let clean = "user,channel,start\nann,\"a, b\",1782000000\nbo,é,1782000600\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = read("a.csv", clean.as_bytes(), "", None).unwrap();
    assert_eq!((expected.channels.join("/"), expected.rows[1].start), ("a, b/é".into(), 1_782_000_600));
    assert_eq!(read("a.csv.gz", &gzip.finish().unwrap(), "", None).unwrap(), expected);
    assert_eq!(read("a.csv", &utf16, "", None).unwrap(), expected);
    for (text, columns, tick) in [
        (
            "\u{feff}Views, June\r\n\r\nSTART; Channel ;User\r\n1782000600;é;bo\r\n;;\r\n1782000000,0;a, b;ann\r\n",
            "",
            None,
        ),
        (
            "user\tchannel\tstart\tstop\nann\ta, b\t2026-06-21T02:00:00+02:00\t\nbo\té\t2026-06-21 00:10:00\nbo\té\t2026-06-21T00:10Z",
            "",
            None,
        ),
        ("ann|77|a, b|2970000\nbo|78|é|2970001\n", "user,-,channel,start", Some(600.0)),
        ("uid;item;ms\nann;a, b;1782000000000\nbo;é;1782000600000\n", "user,channel,start", Some(0.001)),
    ] {
        assert_eq!(read("a.csv", text.as_bytes(), columns, tick).as_ref(), Ok(&expected), "{text}");
    }
    for (row, cause) in [
        ("a,b,01/02/2026", "line 4: \"01/02/2026\" is neither"),
        ("a,b,1782000000000", "line 4: 1782000000000 is too large"),
        ("a,b,154", "line 4: 154 is too small"),
        ("a,b,1.78E+09", "line 4: 1.78E+09 was rounded"),
        ("a,,1782000000", "line 4: it has no channel"),
        ("a,b,c,1782000000", "line 4 has more cells"),
        ("\r\n\r\na,b,x", "line 6: \"x\" is neither"),
    ] {
        let refusal = read("a.csv", format!("{clean}{row}\n").as_bytes(), "", None).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(read("a.csv", b"user,item,time\n1,2,3\n", "", None).unwrap_err().contains("--columns"));
    assert!(
        read("a.csv", b"a,b,x1782000000\na,b,1782000000\n", "user,channel,start", None).unwrap_err().contains("line 1")
    );
    assert!(read("a.csv", clean.as_bytes(), "channel,user,start", None).unwrap_err().contains("in other places"));
}

#[test]
fn nothing_from_after_a_cut_reaches_the_model() {
    let cut = TOY.start + 25 * 86_400;
    let train_with_future = |future: i64| {
        let mut log = LogBuilder::default();
        TOY.play(|user, channel, start| {
            log.add(&user, &channel, if start < cut { start } else { cut + (start - cut) / future }, None)
        });
        recommend::train(&log.finish(), cut, true, 1, &|_| ()).unwrap()
    };
    let first = train_with_future(1);
    let second = train_with_future(2);
    assert!(first.version() == second.version() && first.onnx != braidcast_recommend::SCHEMA.shipped);
}

#[test]
fn on_a_generated_site_the_trained_recommender_beats_every_other_model() {
    let folder = Library::empty();
    write_log(&Site { viewers: 400, rows: 5000, ..TOY }, &folder.file("log.csv"), drop).unwrap();
    let figures: Value =
        serde_json::from_str(&braidcast(folder.path(), "eval recommend --data log.csv --json").unwrap()).unwrap();
    for rival in ["counts", "MF", "FPMC", "FPMC_ext"] {
        assert!(figures["all"]["trained"]["MRR"].as_f64() > figures["all"][rival]["MRR"].as_f64(), "{figures:#}");
        assert!(
            figures["repeat"][rival]["hit@6"].as_f64() > Some(0.3) && figures["new"][rival]["hit@1"].is_number(),
            "{figures:#}"
        );
    }
}
