//! Runs one suite for each store and launcher interface, on both the embedded and the AWS implementation.

use std::sync::Arc;
use std::time::Duration;

use braidcast_aws::Invoker;
use braidcast_jobs::{BatchStore, Dispatcher, JobInput, Launcher, Part, Pool, Source, Task};
use braidcast_media::{Output, Probed};
use braidcast_storage::*;
use braidcast_tests::aws::{self, LocalAws};
use braidcast_tests::emulator::{Emulator, WORKER};
use braidcast_tests::library::Library;
use braidcast_tests::{PATIENT, program};
use futures::future::join_all;
use tokio::time::Instant;

async fn blobs_suite(blobs: &dyn Blobs) {
    assert_eq!((blobs.head("a/missing").await.unwrap(), blobs.get("a/missing").await.unwrap()), (None, None));
    assert!(matches!(blobs.read("a/missing", None, 0..1).await, Err(StoreError::Gone(_))));
    blobs.delete("a/missing").await.unwrap();

    let key = "a/100% #1 + 東京?";
    assert_eq!(blobs.create(key, "0123456789".into()).await.unwrap(), Created::Now);
    assert_eq!(blobs.create(key, "other".into()).await.unwrap(), Created::Earlier);
    let first = blobs.head(key).await.unwrap().unwrap();
    assert_eq!(first.size, 10);
    for (range, expected) in [(2..5, "234"), (8..99, "89"), (10..12, ""), (4..4, "")] {
        assert_eq!(blobs.read(key, Some(&first.version), range).await.unwrap(), expected);
    }
    blobs.delete(key).await.unwrap();
    blobs.create(key, "a new version".into()).await.unwrap();
    assert!(matches!(blobs.read(key, Some(&first.version), 0..1).await, Err(StoreError::Gone(_))));
    assert_eq!(blobs.get(key).await.unwrap().unwrap(), "a new version");

    let racers = join_all((0..16u8).map(|racer| blobs.create("race", vec![racer; 200_000].into()))).await;
    let winners: Vec<u8> =
        (0..16).filter(|racer| *racers[usize::from(*racer)].as_ref().unwrap() == Created::Now).collect();
    assert_eq!((winners.len(), blobs.get("race").await.unwrap().unwrap()), (1, vec![winners[0]; 200_000].into()));

    let keys = ["l/a", "l/b-c", "l/b.x", "l/b/a", "l/b/c/d", "l/b0", "l/é"];
    join_all(keys.iter().chain(&["m"]).map(|key| blobs.create(key, "".into()))).await;
    for limit in [1, 3, 100] {
        let mut found = Vec::new();
        let mut after = None;
        while found.is_empty() || after.is_some() {
            let page = blobs.list("l/", after.as_deref(), limit).await.unwrap();
            assert!(page.items.len() <= limit);
            found.extend(page.items);
            after = page.next;
        }
        assert_eq!(found, keys);
    }
    assert_eq!(blobs.list("l/b", Some("l/b/a"), 9).await.unwrap().items, ["l/b/c/d", "l/b0"]);

    assert_eq!([blobs.delete_under("l/b/").await.unwrap(), blobs.delete_under("l/b/").await.unwrap()], [2, 0]);
    assert_eq!(blobs.list_all("l/").await.unwrap(), ["l/a", "l/b-c", "l/b.x", "l/b0", "l/é"]);
}

async fn records_suite(records: &dyn Records) {
    let key = |partition: &str, name: &str| RecordKey { partition: partition.into(), name: name.into() };
    let a = key("p", "a");
    let put =
        async |key: &RecordKey, expected, value: &str| records.swap(key, expected, value.into(), None).await.unwrap();
    assert_eq!(records.get(&a).await.unwrap(), None);
    assert_eq!(put(&a, Some(Revision(1)), "x").await, Swapped::Conflict);
    assert_eq!((put(&a, None, "first").await, put(&a, None, "second").await), (Swapped::Done, Swapped::Conflict));
    let first = records.get(&a).await.unwrap().unwrap();
    assert_eq!((&first.key, &first.value[..]), (&a, &b"first"[..]));
    assert_eq!(
        (put(&a, Some(first.revision), "first").await, put(&a, Some(first.revision), "x").await),
        (Swapped::Done, Swapped::Conflict)
    );
    assert_eq!(records.delete(&a, first.revision).await.unwrap(), Swapped::Conflict);
    assert_eq!(records.delete(&a, records.get(&a).await.unwrap().unwrap().revision).await.unwrap(), Swapped::Done);
    assert_eq!(
        (put(&a, None, "again").await, put(&a, Some(first.revision), "x").await),
        (Swapped::Done, Swapped::Conflict)
    );

    let expired = key("p", "b");
    let lasting = key("p", "c");
    assert_eq!(
        records.swap(&expired, None, "old".into(), Some(WallTime(WallTime::now().0 - 1))).await.unwrap(),
        Swapped::Done
    );
    assert_eq!(
        records.swap(&lasting, None, "new".into(), Some(WallTime::now() + Duration::from_secs(999))).await.unwrap(),
        Swapped::Done
    );
    assert_eq!(put(&key("q", "a"), None, "elsewhere").await, Swapped::Done);
    assert_eq!(records.get(&expired).await.unwrap(), None);
    assert_eq!(records.get_many(&[a.clone(), expired.clone(), lasting, a, key("p", "z")]).await.unwrap().len(), 2);
    let mut names = Vec::new();
    let mut after = None;
    while names.is_empty() || after.is_some() {
        let page = records.query("p", after.as_deref(), 1).await.unwrap();
        names.extend(page.items.into_iter().map(|record| record.key.name));
        after = page.next;
    }
    assert_eq!(names, ["a", "c"]);
    assert_eq!(put(&expired, None, "over the expired one").await, Swapped::Done);

    let counter = key("race", "counter");
    join_all((0..8).map(async |_| {
        for _ in 0..5 {
            loop {
                let (revision, count) =
                    records.get(&counter).await.unwrap().map(|record| (record.revision, record.value.len())).unzip();
                if put(&counter, revision, &"|".repeat(count.unwrap_or(0) + 1)).await == Swapped::Done {
                    break;
                }
            }
        }
    }))
    .await;
    assert_eq!(records.get(&counter).await.unwrap().unwrap().value.len(), 40);
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Visit(String);

impl Event for Visit {
    const KIND: &str = "visit";

    fn user(&self) -> Option<&str> {
        Some(&self.0)
    }
}

async fn event_log_suite(records: Arc<dyn Records>) {
    let log = EventLog(records);
    let now = WallTime::now();
    let hours_ago = |hours: i64| WallTime(now.0 - hours * 3_600_000);
    for (hours, user) in [(1, "ann"), (30, "bo"), (31, "ann"), (60, "cy"), (24 * 31, "bo")] {
        log.append(hours_ago(hours), Visit(user.into())).await.unwrap();
    }
    let users = async |from, to| {
        log.read::<Visit>(hours_ago(from)..hours_ago(to))
            .await
            .unwrap()
            .into_iter()
            .map(|(_, visit)| visit.0)
            .collect::<Vec<_>>()
    };
    assert_eq!(users(60, 1).await, ["cy", "ann", "bo"]);
    assert_eq!(users(24 * 32, 24 * 30).await, [""; 0], "it has expired");
    assert_eq!(log.erase::<Visit>("ann", now).await.unwrap(), 2);
    assert_eq!(users(99, 0).await, ["cy", "bo"]);
}

/// `start` gets the library and state folders that its workers must use.
async fn launcher_suite<T>(start: impl AsyncFnOnce(Vec<(&'static str, String)>, BatchStore) -> (Arc<dyn Launcher>, T)) {
    let library = Library::with("0.mp4", 1);
    let state = Library::empty();
    std::fs::create_dir(state.file("blobs")).unwrap();
    let batches = BatchStore::new(Arc::new(Sqlite::open(&state.file("records.sqlite")).unwrap()), PATIENT);
    let folders = vec![
        ("BRAIDCAST_LIBRARY", library.path().display().to_string()),
        ("BRAIDCAST_STATE", state.path().display().to_string()),
    ];
    let (launcher, _workers) = start(folders, batches.clone()).await;
    let jobs = Dispatcher { batches, blobs: Arc::new(Folder::open(&state.file("blobs")).unwrap()), launcher };

    // There are more jobs than workers, and each job has several waiters.
    for copy in 1..8 {
        std::fs::copy(library.file("0.mp4"), library.file(&format!("{copy}.mp4"))).unwrap();
    }
    join_all((0..24).map(async |waiter| {
        let key = format!("{}.mp4", waiter % 8);
        let file = Folder::open(library.path()).unwrap().head(&key).await.unwrap().unwrap();
        let data = JobInput { source: Source::file(key, file.version, file.size), part: Part::Index };
        let task = Task { output: Output::Description, due: Some(WallTime::now()), read_ahead: 0 };
        jobs.obtain(&data, &[task], &braidcast_jobs::MergeAll, Instant::now() + Duration::from_secs(50)).await.unwrap();
        let stored = jobs.blobs.get(&data.blob_key(&task.output)).await.unwrap().unwrap();
        assert!(matches!(Probed::from_bytes(&stored), Some(Probed::Playable(_))));
        // A ticket that nobody is waiting for is accepted, and ends at once.
        jobs.launcher.launch(&braidcast_jobs::Ticket { input: data, job: braidcast_jobs::JobId(1) }).await.unwrap();
    }))
    .await;
}

#[tokio::test]
async fn blobs_in_a_folder() {
    let folder = Library::empty();
    blobs_suite(&Folder::open(folder.path()).unwrap()).await;
}

#[tokio::test]
async fn both_in_memory() {
    blobs_suite(&Memory::default()).await;
    records_suite(&Memory::default()).await;
    event_log_suite(Arc::new(Memory::default())).await;
}

#[tokio::test]
async fn blobs_in_s3() {
    let aws = LocalAws::start().await;
    blobs_suite(&aws.bucket("s3://state/under/a/prefix")).await;
}

#[tokio::test]
async fn records_in_sqlite() {
    let folder = Library::empty();
    let records = Arc::new(Sqlite::open(&folder.file("records")).unwrap());
    records_suite(&*records).await;
    event_log_suite(records).await;
}

#[tokio::test]
async fn the_log_of_sqlite_shrinks_again_after_a_burst() {
    let state = Library::empty();
    let records = Sqlite::open(&state.file("records")).unwrap();
    let key = RecordKey::new("a", "b");
    records.put(&key, vec![1; 50 << 20], None).await.unwrap();
    records.put(&RecordKey::new("a", "c"), vec![1], None).await.unwrap();
    assert!(state.file("records-wal").metadata().unwrap().len() <= 32 << 20);
}

#[tokio::test]
async fn records_in_dynamodb() {
    let aws = LocalAws::start().await;
    records_suite(&aws.table()).await;
    event_log_suite(Arc::new(aws.table())).await;
}

#[tokio::test]
async fn jobs_in_a_pool_of_processes() {
    launcher_suite(async |folders, batches| {
        let command = move || {
            let mut worker = tokio::process::Command::new(program("braidcast"));
            worker.arg("worker").envs(folders.clone());
            worker
        };
        (Arc::new(Pool::start(2, batches, command, drop).unwrap()) as _, ())
    })
    .await;
}

#[tokio::test]
async fn jobs_as_lambda_invocations() {
    launcher_suite(async |folders, _| {
        let emulator = Emulator::start().await;
        let instances = [(); 2].map(|()| emulator.instance(WORKER, &program(WORKER), &folders));
        (
            Arc::new(Invoker::new(&aws::config(&emulator.asynchronous_url).await, WORKER.into())) as _,
            (instances, emulator),
        )
    })
    .await;
}
