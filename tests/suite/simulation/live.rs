//! Live ingest through the front's real routes. An encoder publishes, a viewer watches and an operator deletes, while
//! stores fail or fill up and fronts and workers die.
//!
//! Two things must hold. Every acknowledged upload plays in its recording, until that recording is deleted. After a
//! delete, nothing of what was deleted is left.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Method, Request};
use braidcast_http::{Access, AccessSettings};
use braidcast_jobs::Source;
use braidcast_live::Streams;
use braidcast_live::limits::SETTLING_TIME;
use braidcast_media::live::{EncoderTime, Examination, UploadInfo};
use braidcast_media::*;
use braidcast_merge::{Front, FrontSetup};
use braidcast_storage::{BlobReader, Blobs, Memory, RecordKey};
use bytes::Bytes;
use futures::FutureExt;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tower_service::Service;

use super::world::{Faults, Make, World, chance, milliseconds, simulate};

const STREAM: &str = "/v1/live/a";
const FAULTS: Faults =
    Faults { throttle: 0.02, lost_reply: 0.02, never: 0.05, twice: 0.1, late: 0.03, crash: 0.1, hang: 0.01 };

/// A fake segment lasts two seconds, and is identified by the second at which it begins.
type Segment = u32;

fn mp4_box(kind: &[u8; 4], body: &[u8]) -> Vec<u8> {
    [&(8 + body.len() as u32).to_be_bytes()[..], kind, body].concat()
}

fn segment_bytes(segment: Segment, is_mp4: bool) -> Vec<u8> {
    let start = if is_mp4 { mp4_box(b"moof", &[]) } else { vec![0x47; 176] };
    [start, mp4_box(b"mdat", &segment.to_be_bytes())].concat()
}

fn segment_in(bytes: &[u8]) -> Option<Segment> {
    let (rest, number) = bytes.split_last_chunk()?;
    rest.ends_with(b"mdat").then(|| Segment::from_be_bytes(*number))
}

/// A fake transcoder. It reads every blob that a real worker would, and "encodes" a segment by copying its upload.
const TRANSCODE: Make = |world, input, output| {
    let make = async move {
        let mut upload = Bytes::new();
        let Source::Live(live) = &input.source else { unreachable!() };
        for each in &live.uploads {
            upload = world.read(&each.blob, None, 0..each.size).await?;
        }
        let size = Size { width: 64, height: 36 };
        let rate = FrameRate::new(30, 1);
        let start = i64::from(segment_in(&upload).unwrap()) * 90_000;
        Ok(match output {
            Output::Examination => Examination(Ok(UploadInfo {
                size,
                rate,
                video: EncoderTime(start)..EncoderTime(start + 180_000),
                audio: None,
            }))
            .to_bytes()
            .into(),
            Output::Description => {
                let video = VideoTrack {
                    weights: vec![],
                    codec: "h264".into(),
                    size,
                    hdr: None,
                    rate: None,
                    original: Err(String::new()),
                    gop_starts: vec![],
                };
                let grid = Grid { rate, cuts: [0, 60].into() };
                let description = Description {
                    long_cuts: grid.clone(),
                    grid,
                    video: Some(video),
                    audio: vec![],
                    text: vec![],
                    is_provisional: false,
                };
                Probed::Playable(description.into()).to_bytes().into()
            }
            _ => upload,
        })
    };
    make.boxed()
};

#[derive(Clone)]
struct Instance {
    routes: Router,
    streams: Arc<Streams>,
    dies: Option<Instant>,
}

struct Story {
    world: World,
    fronts: RefCell<[Option<Instance>; 2]>,
    /// Fronts die and the operator acts only while this is true.
    is_running: Cell<bool>,
    sent: RefCell<BTreeSet<Segment>>,
    acknowledged: RefCell<BTreeSet<Segment>>,
    /// The segments that a delete may have removed, whether or not it was answered.
    may_be_deleted: RefCell<BTreeSet<Segment>>,
    /// The segments that were in a recording whose delete was answered.
    deleted: RefCell<BTreeSet<Segment>>,
}

impl Story {
    fn front(&self) -> Instance {
        let slot = &mut self.fronts.borrow_mut()[fastrand::usize(..2)];
        let dies = slot.as_ref().and_then(|front| front.dies);
        if dies.is_some_and(|at| at <= Instant::now() || !self.is_running.get()) {
            *slot = None;
        }
        let start = || {
            let mut machine = self.world.clone();
            machine.dies = self.is_running.get().then(|| Instant::now() + milliseconds(0..40_000));
            let access = Access::new(&AccessSettings::default()).unwrap();
            let setup =
                FrontSetup::new(Arc::new(Memory::default()), machine.dispatcher(), access, "90".parse().unwrap());
            let front = Arc::new(Front::new(setup));
            Instance { streams: front.streams.clone(), routes: braidcast_merge::routes(front), dies: machine.dies }
        };
        slot.get_or_insert_with(start).clone()
    }

    /// The status is 0 if the front died.
    async fn call(&self, method: Method, path: &str, body: impl Into<Body>) -> (u16, Bytes) {
        let mut front = self.front();
        let request = Request::builder().method(method).uri(path).body(body.into()).unwrap();
        let death = front.dies.unwrap_or(Instant::now() + Duration::from_secs(60));
        match tokio::time::timeout_at(death, front.routes.call(request)).await {
            Ok(Ok(answer)) => (answer.status().as_u16(), to_bytes(answer.into_body(), usize::MAX).await.unwrap()),
            Err(_) => (0, Bytes::new()),
        }
    }

    /// Repeats a request while the front dies or answers 5xx.
    async fn insist(&self, method: Method, path: &str, body: &[u8]) -> (u16, Bytes) {
        loop {
            match self.call(method.clone(), path, body.to_vec()).await {
                (0 | 500.., _) => sleep(milliseconds(200..1500)).await,
                answer => return answer,
            }
        }
    }

    async fn get(&self, path: &str) -> Option<String> {
        let (status, body) = self.insist(Method::GET, path, &[]).await;
        (status == 200).then(|| String::from_utf8(body.into()).unwrap())
    }

    async fn encoder(&self) {
        let mut next = 0;
        for _ in 0..fastrand::u8(1..=3) {
            let (status, created) = self.insist(Method::POST, STREAM, &[]).await;
            if status != 200 {
                continue;
            }
            let created: Value = serde_json::from_slice(&created).unwrap();
            let folder = created["ingest_url"].as_str().unwrap().trim_end_matches("index.m3u8");
            // A long broadcast is archived in pages.
            let count = if chance(0.03) { 40 } else { fastrand::u32(1..6) };
            self.broadcast(folder, next, count).await;
            next += 1000;
            sleep(if chance(0.5) { milliseconds(0..5000) } else { milliseconds(30_000..80_000) }).await;
        }
    }

    async fn broadcast(&self, folder: &str, first: Segment, count: u32) {
        let is_mp4 = chance(0.4);
        if is_mp4 {
            let init = mp4_box(b"moov", &mp4_box(b"mvex", &[fastrand::u8(..2)]));
            self.insist(Method::PUT, &format!("{folder}init.mp4"), &init).await;
        }
        for number in 0..count {
            let next_is_due = sleep(Duration::from_secs(2));
            let segment = first + 2 * number;
            self.sent.borrow_mut().insert(segment);
            // Some encoders send again what was not acknowledged, and some send twice for no reason.
            for _ in 0..3 {
                let (status, _) =
                    self.call(Method::PUT, &format!("{folder}{number}.ts"), segment_bytes(segment, is_mp4)).await;
                let is_acknowledged = [200, 202].contains(&status);
                if is_acknowledged {
                    self.acknowledged.borrow_mut().insert(segment);
                }
                if chance(if is_acknowledged { 0.95 } else { 0.5 }) {
                    break;
                }
            }
            let oldest = number.saturating_sub(4);
            let mut playlist = format!("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:{oldest}\n");
            playlist.extend((oldest..=number).map(|listed| format!("#EXTINF:2,\n{listed}.ts\n")));
            if number + 1 == count && chance(0.7) {
                playlist += "#EXT-X-ENDLIST\n";
            }
            self.call(Method::PUT, &format!("{folder}index.m3u8"), playlist).await;
            next_is_due.await;
        }
    }

    /// The URLs of the segments in a recording's playlist, or in the latest one's.
    async fn playlist(&self, recording: Option<i64>) -> Option<Vec<String>> {
        let query = recording.map(|id| format!("?recording={id}")).unwrap_or_default();
        let master = self.get(&format!("{STREAM}/master.m3u8{query}")).await?;
        let url = master.lines().last().unwrap();
        let playlist = self.get(url).await?;
        let files = playlist.lines().filter(|line| !line.starts_with('#'));
        Some(files.map(|file| format!("{}/{file}", url.rsplit_once('/').unwrap().0)).collect())
    }

    async fn viewer(&self) {
        loop {
            sleep(milliseconds(2000..30_000)).await;
            if let Some(latest) = self.playlist(None).await.and_then(|mut segments| segments.pop()) {
                self.call(Method::GET, &latest, ()).await;
            }
        }
    }

    async fn recordings(&self) -> Vec<i64> {
        let stream: Value = self.get(STREAM).await.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap());
        stream["recordings"].as_array().into_iter().flatten().map(|each| each["id"].as_i64().unwrap()).collect()
    }

    /// Maps each segment to the recording that holds it now. It reads the records directly.
    fn recorded(&self) -> BTreeMap<Segment, i64> {
        let stores = &*self.world.stores;
        let mut recorded = BTreeMap::new();
        let mut note = |id: &Value, pieces: &Value| {
            for piece in pieces.as_array().unwrap() {
                let blob =
                    Blobs::get(stores, piece["upload"]["key"].as_str().unwrap()).now_or_never().unwrap().unwrap();
                recorded.extend(blob.map(|bytes| (segment_in(&bytes).unwrap(), id.as_i64().unwrap())));
            }
        };
        for key in stores.record_keys() {
            let value = || {
                let record = braidcast_storage::Records::get(stores, &key).now_or_never().unwrap().unwrap().unwrap();
                serde_json::from_slice::<Value>(&record.value).unwrap()["value"].take()
            };
            match key.partition.split('/').collect::<Vec<_>>()[..] {
                ["streams"] => {
                    for recording in value()["recordings"].as_array().unwrap() {
                        note(&recording["id"], &recording["latest"]);
                    }
                }
                ["recordings", _] => note(&value()["id"], &value()["latest"]),
                ["pieces", _, id] => note(&id.parse().unwrap(), &value()),
                _ => {}
            }
        }
        recorded
    }

    async fn operator(&self) {
        let longest_pause = if chance(0.5) { 20_000 } else { 200_000 };
        loop {
            sleep(milliseconds(0..longest_pause)).await;
            if !self.is_running.get() {
                return;
            }
            if chance(0.1) {
                self.call(Method::POST, &format!("{STREAM}?new_key=true"), ()).await;
            } else if chance(0.25) {
                self.delete(None).await;
            } else if let Some(id) = fastrand::choice(self.recordings().await) {
                self.delete(Some(id)).await;
            }
        }
    }

    async fn delete(&self, recording: Option<i64>) -> u16 {
        let before = self.recorded();
        let is_target = |id: &i64| recording.is_none_or(|target| target == *id);
        let path = recording.map_or(STREAM.into(), |id| format!("{STREAM}/recordings/{id}"));
        let (status, _) = self.call(Method::DELETE, &path, ()).await;
        if status != 409 {
            // A segment that was in no recording may have joined this one meanwhile, unless it is now in another.
            let mut known = self.recorded();
            known.extend(&before);
            let sent = self.sent.borrow();
            let at_risk = sent.iter().filter(|segment| known.get(segment).is_none_or(is_target));
            self.may_be_deleted.borrow_mut().extend(at_risk);
        }
        if status == 204 {
            let held = before.into_iter().filter(|(_, id)| is_target(id));
            self.deleted.borrow_mut().extend(held.map(|(segment, _)| segment));
        }
        status
    }

    /// The store fills up, or every worker dies, for up to a minute at a time.
    async fn outages(&self) {
        loop {
            sleep(milliseconds(0..120_000)).await;
            if chance(0.5) {
                self.world.state().is_full = true;
            } else {
                self.world.state().faults.hang = 1.0;
            }
            sleep(milliseconds(0..60_000)).await;
            let mut state = self.world.state();
            state.is_full = false;
            state.faults = FAULTS;
        }
    }

    /// Tends the stream as the schedule on AWS does, until nothing that was under way can still happen.
    async fn settle(&self) {
        for _ in 0..4 {
            sleep(SETTLING_TIME / 2).await;
            // Each pass can wait for a worker to be started again.
            for _ in 0..3 {
                braidcast_live::tend_all(&self.front().streams).await.unwrap();
                sleep(Duration::from_secs(10)).await;
            }
        }
    }

    async fn play_all(&self) -> BTreeSet<Segment> {
        let mut played = BTreeSet::new();
        for id in self.recordings().await {
            for url in self.playlist(Some(id)).await.expect("a listed recording has a playlist") {
                let (status, bytes) = self.insist(Method::GET, &url, &[]).await;
                assert_eq!(status, 200, "{url}: {bytes:?}");
                played.insert(segment_in(&bytes).unwrap());
            }
        }
        played
    }

    async fn blobs(&self) -> Vec<(String, Option<Segment>)> {
        let mut blobs = Vec::new();
        for key in self.world.stores.list_all("").await.unwrap() {
            let segment = segment_in(&Blobs::get(&*self.world.stores, &key).await.unwrap().unwrap());
            blobs.push((key, segment));
        }
        blobs
    }
}

/// Counts what happened in the simulations, to show that they tested enough.
#[derive(Default, Debug)]
struct Tally {
    acknowledged: usize,
    unacknowledged: usize,
    had_to_play: usize,
    deleted: usize,
    crashes: u32,
}

async fn tell(world: World, tally: &mut Tally) {
    let story = Story {
        world,
        fronts: RefCell::default(),
        is_running: true.into(),
        sent: RefCell::default(),
        acknowledged: RefCell::default(),
        may_be_deleted: RefCell::default(),
        deleted: RefCell::default(),
    };
    let others = async { tokio::join!(biased; story.viewer(), story.outages()) };
    let main_parts = async {
        let encode = async {
            story.encoder().await;
            story.is_running.set(false);
        };
        tokio::join!(biased; encode, story.operator())
    };
    tokio::select! { biased; _ = main_parts => (), _ = others => () }
    story.world.state().is_full = false;
    story.world.state().faults = Faults::default();
    story.settle().await;

    let played = story.play_all().await;
    let owed = &*story.acknowledged.borrow() - &*story.may_be_deleted.borrow();
    let report = story.get(STREAM).await;
    assert_eq!(&owed - &played, BTreeSet::new(), "these were acknowledged, and do not play: {report:?}");
    let deleted = story.deleted.take();
    assert_eq!(&deleted & &played, BTreeSet::new(), "these were deleted, and still play");
    for (key, segment) in story.blobs().await {
        assert!(segment.is_none_or(|segment| !deleted.contains(&segment)), "{key} outlived its recording");
    }

    // Every delete must succeed on a full store too.
    story.world.state().is_full = chance(0.5);
    if chance(0.5) {
        for id in story.recordings().await {
            assert_eq!(story.delete(Some(id)).await, 204);
        }
        let left = story.blobs().await;
        assert!(left.iter().all(|(_, segment)| segment.is_none_or(|each| !played.contains(&each))), "{left:?}");
    }
    assert!([204, 404].contains(&story.delete(None).await));
    story.settle().await;
    assert_eq!(story.blobs().await, []);
    // These records expire by themselves, and say nothing about a stream.
    let is_passing = |key: &RecordKey| key.partition.starts_with("batch/") || key.partition == "on-air-in-use";
    let left: Vec<RecordKey> = story.world.stores.record_keys().into_iter().filter(|key| !is_passing(key)).collect();
    assert_eq!(left, []);

    tally.acknowledged += story.acknowledged.borrow().len();
    tally.unacknowledged += story.sent.borrow().len() - story.acknowledged.borrow().len();
    tally.had_to_play += owed.len();
    tally.deleted += deleted.len();
    tally.crashes += story.world.state().crashes;
}

/// Names the seed when a story fails.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("run it again with SEEDS={}..{}", self.0, self.0 + 1);
        }
    }
}

#[test]
fn every_acknowledged_upload_is_in_its_recording_and_a_delete_leaves_nothing() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..2000".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is like 0..2000");
    let mut tally = Tally::default();
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    for seed in seeds.clone().map(Seed) {
        let story = async |world| timeout(Duration::from_secs(86_400), tell(world, &mut tally)).await;
        simulate(seed.0, FAULTS, TRANSCODE, story).expect("the story never ended");
    }
    println!("{tally:?}");
    let least = [tally.had_to_play, tally.unacknowledged, tally.deleted, tally.crashes as usize].into_iter().min();
    assert!(least >= Some(seeds.count() / 2), "too little went wrong: {tally:?}");
}
