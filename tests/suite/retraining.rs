//! Tests scheduled retraining, and the gate that a new model must pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use braidcast_bench::drive::Server;
use braidcast_fec::LinkEvent;
use braidcast_jobs::JobEvent;
use braidcast_models::{Registry, version_of};
use braidcast_recommend::{Knowledge, WatchEvent};
use braidcast_retrain::ModelName;
use braidcast_retrain::schedule::{Fitter, Outcome, RetrainSettings, Retrainer};
use braidcast_retrain::torch::Python;
use braidcast_storage::{
    EventLog, Memory, Page, Record, RecordKey, Records, Result, Revision, Sqlite, Swapped, WallTime,
};
use braidcast_tests::drift::{self, Favourites};
use braidcast_tests::library::Library;
use braidcast_tests::{braidcast, eventually, json, post, program};
use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

fn retrainer(store: &Arc<Memory>) -> Retrainer {
    let settings = RetrainSettings { retrain_window: Duration::from_secs(86_400), retrain_steps: 60 };
    Retrainer { blobs: store.clone(), records: store.clone(), fitter: Fitter::Local(Python::default()), settings }
}

fn registry(store: &Arc<Memory>, model: ModelName) -> Registry {
    Registry { schema: model.schema(), blobs: store.clone(), records: store.clone() }
}

async fn with_slow_jobs() -> Arc<Memory> {
    let store = Arc::new(Memory::default());
    drift::log(&EventLog(store.clone()), drift::slow_jobs(1)).await;
    store
}

#[tokio::test(flavor = "multi_thread")]
async fn when_traffic_drifts_a_running_server_gets_better_at_all_four() {
    let library = Library::with("a.mp4", 2);
    let state = Library::empty();
    let serve = |flags: &[&str]| {
        let configure = |command: &mut std::process::Command| {
            command.args(["--state", state.path().to_str().unwrap(), "--peers-logged", "1"]).args(flags);
            command
                .envs(["HOME", "XDG_CACHE_HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        };
        Server::start(&program("braidcast"), library.path(), configure).unwrap()
    };
    let server = serve(&[]);
    let favourites = Favourites::new(1);
    let viewer = &server.viewer;
    let log = EventLog(Arc::new(Sqlite::open(&state.file("records.sqlite")).unwrap()));
    // Runs a new job, and returns its logged forecast and the model version that made the forecast.
    let forecast = async |kbps: u32| {
        let asked = WallTime::now();
        let answer = post(
            viewer,
            "v1/transcode",
            json!({ "video": "a.mp4", "segment": 0, "outputs": [{ "bitrate_kbps": kbps }] }),
        )
        .await;
        let logged = async || log.read::<JobEvent>(asked..WallTime::now()).await.unwrap().pop()?.1.forecast;
        (eventually("the job's event", logged).await.cpu_seconds, answer["model"].clone())
    };
    let scores = async |swarm: &str| {
        [
            drift::loss_accuracy(viewer).await,
            drift::odd_network(viewer, swarm, 200, 1).await,
            favourites.hit_rate(viewer).await,
        ]
    };
    favourites.record(viewer).await;
    let before = scores("before").await;
    let (seconds_before, _) = forecast(500).await;
    drift::log(&log, drift::slow_jobs(1)).await;
    drift::log(&log, drift::bursty_links()).await;
    for swarm in 0..8 {
        drift::odd_network(viewer, &swarm.to_string(), 200, 2).await;
    }

    // Another server keeps the schedule, so that all the traffic is there when it first fires.
    let scheduler = serve(&["--retrain-every", "1s", "--retrain-steps", "250"]);
    let models = async || json(viewer.request(Method::GET, "v1/models")).await["models"].take();
    for model in 0..4 {
        let first_run = eventually("a run", async || models().await[model]["runs"].as_array()?.last().cloned()).await;
        assert_eq!(first_run["outcome"], "promoted", "{first_run}\n{}", scheduler.log());
    }
    drop(scheduler);
    let current: Vec<Value> = models().await.as_array().unwrap().iter().map(|model| model["current"].clone()).collect();
    let probes = [
        ("v1/fec/plan", json!({ "block": 1, "gap": 0, "deadline": 1, "price": 1, "histories": [] })),
        ("v1/swarms/probe/reports", json!({ "peer": "a", "token": "the same one every time" })),
        ("v1/recommend", json!({})),
    ];
    for ((route, body), version) in probes.iter().zip(&current[1..]) {
        eventually(route, async || (post(viewer, route, body.clone()).await["model"] == *version).then_some(())).await;
    }
    let after = scores("after").await;
    assert!(before.iter().zip(after).all(|(before, after)| after > before + 0.03), "{before:?} became {after:?}");
    let mut kbps = 501..;
    let seconds =
        eventually("the merge model", async || Some(forecast(kbps.next()?).await).filter(|own| own.1 == current[0]))
            .await
            .0;
    assert!(seconds / seconds_before > drift::SLOWDOWN / 2.0, "{seconds_before} became {seconds}");

    let run = |words: &str| braidcast(state.path(), &format!("{words} --state .")).unwrap();
    assert!(run("models list").contains(&format!("promoted {}: MRR", current[3].as_str().unwrap())));
    assert!(run("models rollback fec").contains(&version_of(braidcast_fec::SCHEMA.shipped)));
}

#[tokio::test]
async fn too_little_data_is_a_recorded_skip_and_what_the_champion_has_seen_judges_nothing() {
    let store = with_slow_jobs().await;
    for (model, outcome) in
        ModelName::ALL.into_iter().zip([Outcome::Promoted, Outcome::Skipped, Outcome::Skipped, Outcome::Skipped])
    {
        assert_eq!(retrainer(&store).run(model).await.unwrap().outcome, outcome);
    }
    assert!(
        retrainer(&store).run(ModelName::Merge).await.unwrap().reason.contains("600 jobs to learn from and 0 new ones")
    );
    assert_eq!(braidcast_retrain::schedule::runs(&*store, ModelName::Merge, 9).await.unwrap().len(), 2);
}

#[tokio::test]
async fn shuffled_labels_are_refused() {
    let store = Arc::new(Memory::default());
    let mut random = Rng::with_seed(1);
    let log = EventLog(store.clone());
    let mut jobs = drift::slow_jobs(1);
    let mut seconds: Vec<_> = jobs.iter().map(|job| job.cpu_seconds).collect();
    random.shuffle(&mut seconds);
    for (job, seconds) in jobs.iter_mut().zip(seconds) {
        job.cpu_seconds = seconds;
    }
    drift::log(&log, jobs).await;

    let mut histories: Vec<_> = drift::bursty_links().iter().map(LinkEvent::history).collect();
    for history in &mut histories {
        random.shuffle(history);
    }
    drift::log(&log, histories.iter().map(|history| LinkEvent::of(history)).collect()).await;

    let mut viewings: Vec<WatchEvent> = serde_json::from_value(Favourites::new(1).recorded[..3000].into()).unwrap();
    let mut channels: Vec<_> = viewings.iter().map(|viewing| viewing.channel.clone()).collect();
    random.shuffle(&mut channels);
    for (viewing, channel) in viewings.iter_mut().zip(channels) {
        viewing.channel = channel;
    }
    drift::log(&log, viewings).await;

    for model in [ModelName::Merge, ModelName::Fec, ModelName::Recommend] {
        let run = retrainer(&store).run(model).await.unwrap();
        assert!(run.outcome == Outcome::Refused && run.reason.contains("no clear win"), "{run:?}");
        assert_eq!(registry(&store, model).lineage().await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn an_erased_user_is_gone_from_the_next_training_set() {
    let store = Arc::new(Memory::default());
    let log = EventLog(store.clone());
    let mut viewings = serde_json::from_value::<Vec<WatchEvent>>(Favourites::new(2).recorded.into()).unwrap();
    viewings[10] = WatchEvent { user: "shy".into(), channel: "what only shy watched".into(), ..viewings[10].clone() };
    drift::log(&log, viewings).await;
    assert_eq!(log.erase::<WatchEvent>("shy", WallTime::now()).await.unwrap(), 1);
    let run = retrainer(&store).run(ModelName::Recommend).await.unwrap();
    let knowledge = Knowledge::of(&registry(&store, ModelName::Recommend).serving_files().await.unwrap()).unwrap();
    assert!(knowledge.channels().len() > 100 && knowledge.id("what only shy watched").is_none(), "{run:?}");
}

/// A record store for a process that stops dead at a chosen step, just before or just after a call takes effect.
struct Dying {
    store: Arc<Memory>,
    steps_left: AtomicUsize,
    died: tokio::sync::Notify,
}

impl Dying {
    async fn around<T>(&self, call: impl Future<Output = T>) -> T {
        let step = async || {
            if self.steps_left.fetch_sub(1, Ordering::Relaxed) == 0 {
                self.died.notify_one();
                std::future::pending().await
            }
        };
        step().await;
        let result = call.await;
        step().await;
        result
    }
}

#[async_trait]
impl Records for Dying {
    async fn get(&self, key: &RecordKey) -> Result<Option<Record>> {
        self.around(self.store.get(key)).await
    }

    async fn get_many(&self, keys: &[RecordKey]) -> Result<Vec<Record>> {
        self.store.get_many(keys).await
    }

    async fn swap_to(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        revision: Revision,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        self.around(self.store.swap_to(key, expected, revision, value, expires)).await
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped> {
        self.around(self.store.delete(key, expected)).await
    }

    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>> {
        tokio::task::yield_now().await;
        self.store.query(partition, after, limit).await
    }
}

#[tokio::test]
async fn a_run_that_is_killed_at_any_step_or_run_twice_at_once_leaves_one_valid_champion() {
    let dying = |store: &Arc<Memory>, step| {
        Arc::new(Dying { store: store.clone(), steps_left: AtomicUsize::new(step), died: tokio::sync::Notify::new() })
    };
    let assert_one_champion = async |store: &Arc<Memory>| {
        let lineage = registry(store, ModelName::Merge).lineage().await.unwrap();
        assert!(
            lineage.len() == 2
                && registry(store, ModelName::Merge).serving_files().await.unwrap().version() == lineage[0]
        );
    };
    for step in 0.. {
        let store = with_slow_jobs().await;
        let records = dying(&store, step);
        let doomed = Retrainer { records: records.clone(), ..retrainer(&store) };
        let has_finished =
            tokio::select! { run = doomed.run(ModelName::Merge) => run.is_ok(), () = records.died.notified() => false };
        let registry = registry(&store, ModelName::Merge);
        assert_eq!(
            registry.serving_files().await.unwrap().version(),
            registry.lineage().await.unwrap()[0],
            "step {step}"
        );
        retrainer(&store).run(ModelName::Merge).await.unwrap();
        assert_one_champion(&store).await;
        if has_finished {
            assert!(step > 8);
            break;
        }
    }

    let store = with_slow_jobs().await;
    let slow = Retrainer { records: dying(&store, usize::MAX), ..retrainer(&store) };
    let mut quick = Retrainer { records: dying(&store, usize::MAX), ..retrainer(&store) };
    quick.settings.retrain_window = Duration::from_secs(500);
    let (first, second) = tokio::join!(slow.run(ModelName::Merge), quick.run(ModelName::Merge));
    assert_eq!([first, second].into_iter().filter(|run| run.as_ref().unwrap().outcome == Outcome::Promoted).count(), 1);
    assert_one_champion(&store).await;
}
