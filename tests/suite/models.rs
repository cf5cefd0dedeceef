//! Tests the merge model, and how model versions are trained, served and rolled back.

use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

use braidcast_bench::drive::Server;
use braidcast_jobs::JobEvent;
use braidcast_merge::predictor::{FEATURES, FIRST_TERM, SCHEMA, features};
use braidcast_models::{Current, Files, Manifest, Model, Registry, version_of};
use braidcast_retrain::merge::{evaluate, fit, generate, replay, train};
use braidcast_retrain::{Trees, merge};
use braidcast_storage::{Blobs, EventLog, Memory, Sqlite, WallTime};
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, Pattern};
use braidcast_tests::{eventually, json, program};
use reqwest::Method;
use serde_json::json;

fn toy_model(seed: u64) -> Vec<u8> {
    train(&generate(3, seed).iter().collect::<Vec<_>>(), seed).unwrap()
}

#[test]
fn onnx_gives_what_the_booster_gives() {
    let seen = generate(6, 1);
    let unseen = generate(6, 2);
    let fitted = fit(&seen.iter().collect::<Vec<_>>(), 1).unwrap();
    let mut rows: Vec<_> = seen.iter().chain(&unseen).map(|job| features(&job.footage, &job.outputs)).collect();
    let whole = Model::load(&SCHEMA, &fitted.to_onnx().unwrap()).unwrap().run(rows.as_flattened()).unwrap();
    for (output, (weights, trees)) in fitted.weights.iter().zip(&fitted.trees).enumerate() {
        for (row, boosted) in trees.predict(&rows).unwrap().into_iter().enumerate() {
            let linear: f32 = weights.iter().zip(rows[row]).map(|(weight, value)| weight * value).sum();
            assert!((whole[2 * row + output] - linear - boosted).abs() < 1e-4, "row {row}");
        }
    }

    let trees = fitted.trees;
    for (column, row) in rows[..FEATURES.len()].iter_mut().enumerate() {
        row[column] = f32::NAN;
    }
    let served =
        Model::load(&SCHEMA, &Trees::to_onnx(&trees, &FEATURES).unwrap()).unwrap().run(rows.as_flattened()).unwrap();
    for (output, trees) in trees.iter().enumerate() {
        let boosted = trees.predict(&rows).unwrap();
        assert!(boosted.iter().any(|value| value.abs() > 0.01), "it has learnt nothing");
        for (row, boosted) in boosted.into_iter().enumerate() {
            assert!(
                (served[2 * row + output] - boosted).abs() < 1e-5,
                "row {row}: {} against {boosted}",
                served[2 * row + output]
            );
        }
    }
}

#[test]
fn a_model_from_before_the_later_features_predicts_what_it_did() {
    let jobs = generate(3, 1);
    let rows: Vec<_> = jobs.iter().map(|job| features(&job.footage, &job.outputs)).collect();
    let early: Vec<&[f32]> = rows.iter().map(|row| &row[..FIRST_TERM]).collect();
    let targets: Vec<f32> = jobs.iter().map(|job| job.cpu_seconds).collect();
    let trees = [1, 2].map(|seed| Trees::fit(&early, &targets, merge::SETTINGS, seed).unwrap());
    let stored = Model::load(&SCHEMA, &Trees::to_onnx(&trees, &FEATURES[..FIRST_TERM]).unwrap()).unwrap();
    let served = stored.run(rows.as_flattened()).unwrap();
    let boosted = trees[1].predict(&early).unwrap();
    assert!(served.as_chunks().0.iter().zip(boosted).all(|([_, served], boosted)| (served - boosted).abs() < 1e-4));
}

#[test]
fn the_trees_beat_the_table_on_unseen_videos_and_cannot_know_them_by_heart() {
    let overall = |measurements: &[merge::Measurement]| {
        evaluate(measurements, 1).unwrap().scores.into_iter().filter(|score| score.degree.is_none()).collect::<Vec<_>>()
    };
    let mut measurements = generate(10, 1);
    let scores = overall(&measurements);
    assert!(scores[4].rmse < 0.75 * scores[0].rmse, "{} against {}", scores[4].rmse, scores[0].rmse);

    // Each video gets its own random shift. If the split leaked, the trees could learn it from the video's bit rate.
    let mut random = fastrand::Rng::with_seed(1);
    for video in measurements.chunk_by_mut(|a, b| a.video == b.video) {
        let shift = if random.bool() { 0.3 } else { -0.3 };
        for job in video {
            job.saving = job.saving.map(|saving| saving + shift);
        }
    }
    assert!(overall(&measurements).iter().all(|score| score.rmse > 0.2));
}

#[test]
fn in_a_replay_the_predictor_is_the_best_trade() {
    let [never, always, predictor] = &replay(100, 7)[..] else { panic!("there are three policies") };
    assert!(never.segments == predictor.segments && never.wasted_cpu_seconds == 0.0);
    assert!(predictor.cpu_seconds < always.cpu_seconds.min(never.cpu_seconds), "{} s", predictor.cpu_seconds);
    assert!(predictor.late <= always.late, "{} were late, against {}", predictor.late, always.late);
    assert!(
        predictor.wasted_cpu_seconds < always.wasted_cpu_seconds
            && predictor.mean_wait_seconds < never.mean_wait_seconds / 2.0
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_version_serves_within_a_minute_and_a_bad_one_never() {
    let stores = Arc::new(Memory::default());
    let registry = Registry { schema: &SCHEMA, blobs: stores.clone(), records: stores.clone() };
    let add = async |onnx: Vec<u8>| {
        let files = Files::of(onnx);
        let manifest = Manifest::new(&SCHEMA, &files, "generated".into(), 1);
        registry.add(&manifest, &files).await.unwrap();
        manifest.version
    };
    let current = Current::<Model>::new(registry.clone());
    let a_minute_later = async || {
        tokio::time::sleep(Duration::from_secs(59)).await;
        current.get().await.unwrap().version.clone()
    };
    assert_eq!(a_minute_later().await, version_of(SCHEMA.shipped));
    let good = add(toy_model(1)).await;
    let damaged = add(toy_model(2)).await;
    registry.promote(&good).await.unwrap();
    assert_eq!(a_minute_later().await, good);

    registry.promote(&damaged).await.unwrap();
    let key = format!("models/merge/{damaged}.onnx");
    Blobs::delete(&*stores, &key).await.unwrap();
    stores.create(&key, toy_model(2)[..999].to_vec().into()).await.unwrap();
    assert_eq!(a_minute_later().await, good);
    assert_eq!(
        Current::<Model>::new(registry.clone()).get().await.unwrap().version,
        good,
        "a function that starts now"
    );

    let trees = fit(&generate(3, 1).iter().collect::<Vec<_>>(), 1).unwrap().trees;
    let mut renamed = FEATURES;
    renamed.swap(0, 1);
    let misfits = [
        (Trees::to_onnx(&trees, &renamed).unwrap(), "other features"),
        (Trees::to_onnx(&trees[..1], &FEATURES).unwrap(), "outputs"),
        (vec![1; 99], "not an ONNX"),
    ];
    for (onnx, cause) in misfits {
        let refusal = format!("{:#}", registry.promote(&add(onnx).await).await.unwrap_err());
        assert!(refusal.contains(cause), "{refusal}");
    }

    assert_eq!(
        [registry.rollback().await.unwrap(), registry.rollback().await.unwrap()],
        [good, version_of(SCHEMA.shipped)]
    );
    assert!(registry.rollback().await.is_err());
    assert_eq!(a_minute_later().await, version_of(SCHEMA.shipped));
}

#[tokio::test]
async fn a_user_measures_trains_and_serves_a_model_of_their_own() {
    let library = Library::empty();
    let folder = Library::empty();
    for (key, size) in [("a.mp4", "160x90"), ("b.mp4", "192x108")] {
        library.add(key, &Pattern { size, fps: "10", seconds: 0.5, ..Pattern::default() }, "-an");
    }
    let run = |words: &str| -> Output {
        let mut command = Command::new(program("braidcast"));
        command
            .current_dir(library.path())
            .env("BRAIDCAST_STATE", folder.path())
            .args(words.split(' '))
            .output()
            .unwrap()
    };
    let says = |words: &str| {
        let output = run(words);
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    says("bench merge --merges 4 a.mp4");
    let first = std::fs::read_to_string(library.file("merge.csv")).unwrap();
    assert!(String::from_utf8_lossy(&run("train merge --data merge.csv").stderr).contains("at least two"));
    says("bench merge --merges 4 a.mp4 b.mp4");
    let resumed = std::fs::read_to_string(library.file("merge.csv")).unwrap();
    assert!(
        resumed.starts_with(&first)
            && resumed.matches("a.mp4").count() == first.matches("a.mp4").count()
            && resumed.contains("b.mp4,0,q192x108,")
    );

    let version = says("train merge --data merge.csv").split(' ').nth(1).unwrap().to_owned();
    assert!(
        says("models list")
            .lines()
            .any(|line| line.starts_with(&format!("* merge {version}")) && line.contains("rmse"))
    );
    assert!(says("eval merge --data merge.csv --json").contains("all: lookup table"));

    let server = library.serve(&["--state", folder.path().to_str().unwrap()]);
    let body = json!({ "video": "a.mp4", "segment": 0, "outputs": [{ "height": 36 }, { "fps": 5 }] });
    assert_eq!(json(server.viewer.request(Method::POST, "v1/transcode").json(&body)).await["model"], version);
    let log = EventLog(Arc::new(Sqlite::open(&folder.file("records.sqlite")).unwrap()));
    let recently = WallTime(WallTime::now().0 - 600_000)..WallTime::now() + Duration::from_secs(600);
    let (_, event) =
        eventually("the job's event", async || log.read::<JobEvent>(recently.clone()).await.unwrap().pop()).await;
    assert!(event.cpu_seconds > 0.0 && event.footage.size.height == 90 && event.forecast.unwrap().model == version);

    assert!(says("models rollback merge").contains(&version_of(SCHEMA.shipped)));
    assert!(says(&format!("models promote merge {version}")).contains(&version));
    assert!(!run("models promote merge ../../x").status.success());
}

#[tokio::test]
async fn without_a_model_playback_goes_on_and_says_so() {
    let library = Library::with("a.mp4", 7);
    let server =
        Server::start(&program("braidcast"), library.path(), |command| _ = command.env("ORT_DYLIB_PATH", "/nowhere"))
            .unwrap();
    let segment = server.viewer.renditions("a.mp4").await.unwrap()[0].url.join("0.m4s").unwrap();
    let answer = server.viewer.request(Method::GET, segment.as_str()).send().await.unwrap();
    assert_eq!(answer.headers()["x-braidcast-model"], "simple-rule");
    Expected::at_360p(7).check(&server.viewer, "a.mp4").await;
    assert!(server.log().contains("by the simple rule"));
}

#[test]
fn measurements_are_read_as_spreadsheets_save_them_or_refused_by_line() {
    let folder = Library::empty();
    let read = |text: &str| {
        std::fs::write(folder.file("m.csv"), text).unwrap();
        merge::read(&folder.file("m.csv"))
            .map(|jobs| jobs.iter().map(|job| (job.outputs.len(), job.saving)).collect::<Vec<_>>())
            .map_err(|error| format!("{error:#}"))
    };
    assert_eq!(
        read("\u{feff}Saving, OPS,video,segment,merged_cpu_s\r\n\r\n0.25, b768+hevc ,a,1,2\r\n,,,,\r\n"),
        Ok(vec![(2, Some(0.25))])
    );
    let head = "video,segment,ops,merged_cpu_s,saving\na,1,r20,1,0\n";
    for (row, cause) in [
        ("a,1,gif,1,0", "line 3: \"gif\""),
        ("a,1,r20,0,0", "line 3: `merged_cpu_s`"),
        ("a,1,r20,1,25", "line 3: `saving`"),
        ("a,1,r20,x,0", "line: 3"),
    ] {
        assert!(read(&format!("{head}{row}")).unwrap_err().contains(cause), "{row}");
    }
    assert!(read(&head.replace(',', ";")).unwrap_err().contains("commas"));
}
