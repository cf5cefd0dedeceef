//! A real front and a real transcoder in one process, with a gate that holds the worker at a chosen moment.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use braidcast_bench::drive::Viewer;
use braidcast_http::{Access, AccessSettings, service};
use braidcast_jobs::*;
use braidcast_media::Ladder;
use braidcast_merge::{Front, FrontSetup};
use braidcast_storage::{Folder, Sqlite};
use braidcast_tests::library::Library;
use braidcast_tests::process::serve;
use braidcast_tests::{PATIENT, eventually, json};
use braidcast_transcode::Transcoder;
use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::{broadcast, mpsc, watch};

#[derive(Clone, Copy, PartialEq)]
enum Gate {
    BeforeFirstClaim,
    AfterFirstClaim,
    Open,
}

struct Rig {
    gate: watch::Sender<Gate>,
    /// The input of each job that has reached the gate.
    held: Mutex<Vec<JobInput>>,
    /// Every waiter subscribes to this channel, so its receiver count is the number of waiters.
    news: broadcast::Sender<Signature>,
    rounds: Mutex<Vec<Round>>,
    transcoder: Transcoder,
    batches: BatchStore,
    blobs: Arc<Folder>,
}

#[derive(Clone)]
struct Gated(Arc<Rig>);

impl Gated {
    async fn pass(&self, at: Gate, input: &JobInput) {
        if input.part != Part::Index && *self.0.gate.borrow() == at {
            self.0.held.lock().unwrap().push(input.clone());
            self.0.gate.subscribe().wait_for(|gate| *gate == Gate::Open).await.unwrap();
        }
    }
}

#[async_trait]
impl Launcher for Gated {
    async fn launch(&self, ticket: &Ticket) -> Result<(), NotLaunched> {
        let this = self.clone();
        let rig = self.0.clone();
        let ticket = ticket.clone();
        let tell = Box::new(move |message| match message {
            WorkerMessage::Round(round) if round.input.part != Part::Index => rig.rounds.lock().unwrap().push(round),
            _ => {}
        });
        let worker = Worker {
            batches: self.0.batches.clone(),
            blobs: self.0.blobs.clone(),
            maker: Arc::new(self.clone()),
            tell,
        };
        tokio::spawn(async move {
            this.pass(Gate::BeforeFirstClaim, &ticket.input).await;
            worker.run(&ticket).await.unwrap();
        });
        Ok(())
    }

    fn news(&self) -> Option<broadcast::Receiver<Signature>> {
        Some(self.0.news.subscribe())
    }
}

#[async_trait]
impl OutputMaker for Gated {
    async fn fetch(&self, input: &JobInput) -> Result<(), Failure> {
        self.0.transcoder.fetch(input).await
    }

    async fn make(
        &self,
        input: &JobInput,
        tasks: &[Task],
        made: mpsc::UnboundedSender<MadeOutput>,
    ) -> Result<Cost, Failure> {
        self.pass(Gate::AfterFirstClaim, input).await;
        self.0.transcoder.make(input, tasks, made).await
    }

    fn progress(&self) -> &Progress {
        self.0.transcoder.progress()
    }
}

/// Sends the first request, waits until its worker is at the gate, sends the rest, and opens the gate once all wait.
/// Returns each client's clip, and for each round its outputs and its decoded frames.
async fn meet(gate: Gate, changes: Vec<Value>) -> (Vec<Vec<u8>>, Vec<(usize, u64)>) {
    let library = Library::with("a.mp4", 2);
    let state = Library::empty();
    let files = Arc::new(Folder::open(library.path()).unwrap());
    let blobs = Arc::new(Folder::open(state.path()).unwrap());
    let batches = BatchStore::new(Arc::new(Sqlite::open(&state.file("records")).unwrap()), PATIENT);
    let transcoder = Transcoder::new(files.clone(), blobs.clone());
    let gate = watch::Sender::new(gate);
    let news = broadcast::Sender::new(1);
    let rig = Arc::new(Rig {
        gate,
        held: Mutex::default(),
        news,
        rounds: Mutex::default(),
        transcoder,
        batches: batches.clone(),
        blobs: blobs.clone(),
    });
    let access = Access::new(&AccessSettings::default()).unwrap();
    let jobs = Dispatcher { batches, blobs, launcher: Arc::new(Gated(rig.clone())) };
    let front = Front::new(FrontSetup::new(files, jobs, access.clone(), Ladder::DEFAULT.parse().unwrap()));
    let viewer =
        Viewer::new(&serve(service(braidcast_merge::routes(front.into()), &access, braidcast_merge::api())).await)
            .unwrap();

    let at_the_gate = || eventually("the worker to reach the gate", async || rig.held.lock().unwrap().first().cloned());
    let clients = join_all(changes.iter().enumerate().map(async |(client, change)| {
        if client > 0 {
            at_the_gate().await;
        }
        let answer = json(
            viewer
                .request(Method::POST, "v1/transcode")
                .json(&json!({ "video": "a.mp4", "segment": 0, "outputs": [change] })),
        )
        .await;
        viewer.get(answer["outputs"][0]["url"].as_str().unwrap()).await.unwrap()
    }));
    let distinct = changes.iter().collect::<std::collections::HashSet<_>>().len();
    let open = async {
        let input = at_the_gate().await;
        eventually("every client to wait", async || (rig.news.receiver_count() == changes.len()).then_some(())).await;
        let all_are_listed = async || (rig.batches.get(&input).await.unwrap().task_count() == distinct).then_some(());
        eventually("every task to be listed", all_are_listed).await;
        rig.gate.send_replace(Gate::Open);
    };
    let (clips, ()) = tokio::join!(clients, open);
    assert_eq!(rig.held.lock().unwrap().len(), 1, "one job was started");
    let rounds = || {
        rig.rounds
            .lock()
            .unwrap()
            .iter()
            .map(|round| (round.outputs.len(), round.cost.decoded_frames))
            .collect::<Vec<_>>()
    };
    (
        clips,
        eventually("the reports", async || {
            Some(rounds()).filter(|rounds| rounds.iter().map(|round| round.0).sum::<usize>() >= distinct)
        })
        .await,
    )
}

fn five_outputs() -> Vec<Value> {
    vec![
        json!({ "height": 180 }),
        json!({ "bitrate_kbps": 300 }),
        json!({ "fps": 15 }),
        json!({ "codec": "mpeg4" }),
        json!({ "height": 144 }),
    ]
}

async fn equal_requests_cause_one_encode(gate: Gate) {
    let (clips, rounds) = meet(gate, vec![json!({ "height": 180 }); 32]).await;
    assert_eq!(rounds, [(1, 60)]);
    assert!(clips.iter().all(|clip| *clip == clips[0]));
}

#[tokio::test]
async fn thirty_two_equal_requests_before_the_claim_cause_one_encode() {
    equal_requests_cause_one_encode(Gate::BeforeFirstClaim).await;
}

#[tokio::test]
async fn thirty_two_equal_requests_after_the_claim_cause_one_encode() {
    equal_requests_cause_one_encode(Gate::AfterFirstClaim).await;
}

#[tokio::test]
async fn five_outputs_before_the_claim_are_one_round() {
    let (clips, rounds) = meet(Gate::BeforeFirstClaim, five_outputs()).await;
    assert_eq!(rounds, [(5, 60)]);
    assert_eq!(clips.iter().collect::<std::collections::HashSet<_>>().len(), 5);
}

#[tokio::test]
async fn latecomers_after_the_claim_get_the_kept_frames() {
    let (clips, rounds) = meet(Gate::AfterFirstClaim, five_outputs()).await;
    assert_eq!(rounds, [(1, 60), (4, 0)]);
    assert_eq!(clips.iter().collect::<std::collections::HashSet<_>>().len(), 5);
}
