//! The real dispatcher and worker, on a simulated clock, with stores and a launcher that misbehave by a seed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use braidcast_jobs::*;
use braidcast_media::*;
use braidcast_storage::*;
use bytes::Bytes;
use futures::future::join_all;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, timeout};

const TIMING: Timing =
    Timing { start_deadline: Duration::from_secs(2), lease: Duration::from_secs(3), stall: Duration::from_secs(15) };

/// The chance of each fault.
#[derive(Clone, Copy, Default)]
struct Faults {
    throttle: f64,
    lost_reply: f64,
    never: f64,
    twice: f64,
    late: f64,
    crash: f64,
    hang: f64,
}

#[derive(Default)]
struct State {
    records_left: usize,
    times_made: HashMap<String, u32>,
    crashes: u32,
}

#[derive(Clone)]
struct World {
    faults: Faults,
    began: Instant,
    stores: Arc<Memory>,
    state: Arc<Mutex<State>>,
    progress: Progress,
}

fn chance(of: f64) -> bool {
    fastrand::f64() < of
}

fn milliseconds(range: Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

impl World {
    fn board(&self) -> Board {
        let began = self.began;
        // Each machine's clock is a little off.
        let skew = fastrand::i64(-100..100);
        Board {
            records: Arc::new(self.clone()),
            timing: TIMING,
            clock: Arc::new(move || WallTime(skew) + began.elapsed()),
        }
    }

    /// A store's call takes time both ways, and may fail before or after it has had its effect.
    async fn call<T>(
        &self,
        effect: impl Future<Output = braidcast_storage::Result<T>>,
    ) -> braidcast_storage::Result<T> {
        sleep(milliseconds(1..30)).await;
        if chance(self.faults.throttle) {
            return Err(StoreError::unavailable("throttled"));
        }
        let answer = effect.await?;
        sleep(milliseconds(1..30)).await;
        if chance(self.faults.lost_reply) { Err(StoreError::unavailable("timed out")) } else { Ok(answer) }
    }

    async fn write(
        &self,
        write: impl Future<Output = braidcast_storage::Result<Swapped>>,
    ) -> braidcast_storage::Result<Swapped> {
        let swapped = self.call(write).await?;
        // An SDK that retries after a lost reply meets its own write.
        Ok(if chance(self.faults.lost_reply) { Swapped::Conflict } else { swapped })
    }

    async fn invocation(self, ticket: Ticket) {
        sleep(if chance(self.faults.late) { milliseconds(2_000..20_000) } else { milliseconds(5..300) }).await;
        let instance = Self { progress: Progress::default(), ..self.clone() };
        let worker = Worker {
            board: self.board(),
            blobs: Arc::new(self.clone()),
            maker: Arc::new(instance),
            tell: Box::new(drop),
        };
        let mut tickets = vec![ticket];
        while let Some(ticket) = tickets.pop() {
            let life = if chance(self.faults.crash) { milliseconds(0..1500) } else { Duration::from_secs(900) };
            match timeout(life, worker.run(&ticket)).await {
                Ok(Ok(successors)) => tickets.extend(successors),
                Ok(Err(Stalled)) | Err(_) => return self.state.lock().unwrap().crashes += 1,
            }
        }
    }
}

#[async_trait]
impl BlobReader for World {
    async fn head(&self, key: &str) -> braidcast_storage::Result<Option<BlobInfo>> {
        Ok(Blobs::get(self, key).await?.map(|bytes| BlobInfo { size: bytes.len() as u64, version: String::new() }))
    }

    async fn read(&self, _: &str, _: Option<&str>, _: Range<u64>) -> braidcast_storage::Result<Bytes> {
        unreachable!("the protocol reads no ranges")
    }

    async fn list(&self, _: &str, _: Option<&str>, _: usize) -> braidcast_storage::Result<Page<String>> {
        unreachable!("the protocol lists nothing")
    }
}

#[async_trait]
impl Blobs for World {
    async fn get(&self, key: &str) -> braidcast_storage::Result<Option<Bytes>> {
        self.call(Blobs::get(&*self.stores, key)).await
    }

    async fn create(&self, key: &str, bytes: Bytes) -> braidcast_storage::Result<Created> {
        self.call(self.stores.create(key, bytes)).await
    }

    async fn delete(&self, _: &str) -> braidcast_storage::Result<()> {
        unreachable!("the protocol deletes no blob")
    }
}

#[async_trait]
impl Records for World {
    async fn get(&self, key: &RecordKey) -> braidcast_storage::Result<Option<Record>> {
        self.call(Records::get(&*self.stores, key)).await
    }

    async fn swap(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        value: Vec<u8>,
        _: Option<WallTime>,
    ) -> braidcast_storage::Result<Swapped> {
        self.write(self.stores.swap(key, expected, value, None)).await
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> braidcast_storage::Result<Swapped> {
        self.write(Records::delete(&*self.stores, key, expected)).await
    }

    async fn get_many(&self, _: &[RecordKey]) -> braidcast_storage::Result<Vec<Record>> {
        unreachable!("the protocol reads one batch at a time")
    }

    async fn query(&self, _: &str, _: Option<&str>, _: usize) -> braidcast_storage::Result<Page<Record>> {
        unreachable!("the protocol queries nothing")
    }
}

#[async_trait]
impl Launcher for World {
    async fn launch(&self, ticket: &Ticket) -> std::result::Result<(), NotLaunched> {
        let deliveries = if chance(self.faults.never) { 0 } else { 1 + usize::from(chance(self.faults.twice)) };
        let deliver = async {
            (0..deliveries).for_each(|_| _ = tokio::spawn(self.clone().invocation(ticket.clone())));
            Ok(())
        };
        self.call(deliver).await.map_err(|error| NotLaunched(error.to_string()))
    }
}

#[async_trait]
impl Maker for World {
    async fn fetch(&self, _: &Data) -> std::result::Result<(), Failure> {
        Ok(self.call(async { Ok(()) }).await?)
    }

    async fn make(
        &self,
        data: &Data,
        wants: &[Want],
        made: UnboundedSender<Made>,
    ) -> std::result::Result<Effort, Failure> {
        if chance(self.faults.hang) {
            std::future::pending::<()>().await;
        }
        for want in wants {
            // Some take far longer than a lease, and must keep it all the same.
            for _ in 0..if chance(0.05) { 80 } else { 3 } {
                sleep(milliseconds(50..150)).await;
                self.progress.advance();
            }
            let key = data.blob_key(&want.output);
            *self.state.lock().unwrap().times_made.entry(key.clone()).or_default() += 1;
            made.send((want.output, Ok(key.into()))).ok();
        }
        Ok(Effort::default())
    }

    fn progress(&self) -> &Progress {
        &self.progress
    }
}

fn task(segment: u32, kbps: u32) -> (Data, Output) {
    let source = Source::file("a.mp4", "1", 1, "720".parse().unwrap());
    let encoding = Encoding {
        size: Size { width: 64, height: 36 },
        rate: FrameRate::new(30, 1),
        codec: Codec::H264,
        bits: Bits::Average(Kbps(kbps)),
    };
    (Data { source, part: Part::Video(SegmentIndex(segment)) }, Output::Clip(encoding))
}

/// A player: it waits 8 s, and asks again after any 503. True if it got its bytes, false if it was told to give up.
async fn viewer(world: &World) -> bool {
    sleep(milliseconds(0..6000)).await;
    let (data, output) = task(fastrand::u32(..4), fastrand::u32(..7));
    let want = Want { output, due: Some(WallTime::now()), read_ahead: fastrand::u32(..3) };
    loop {
        let front =
            Dispatcher { board: world.board(), blobs: Arc::new(world.clone()), launcher: Arc::new(world.clone()) };
        // Some hang up at any moment, even between listing a job and launching it.
        let patience = if chance(world.faults.crash) { milliseconds(0..300) } else { Duration::from_secs(8) };
        match front.obtain(&data, &[want], &MergeAll, Instant::now() + patience).await {
            Ok(_) => {
                assert_eq!(
                    Blobs::get(&*world.stores, &data.blob_key(&output)).await.unwrap().unwrap(),
                    data.blob_key(&output)
                );
                return true;
            }
            Err(WaitError::Failed(failure)) if failure.kind != FailureKind::Outage => return false,
            Err(_) => sleep(milliseconds(500..1500)).await,
        }
    }
}

/// Returns how many of 40 viewers were served, and the state at the end.
fn simulate(seed: u64, faults: Faults) -> (usize, State) {
    // One thread and a paused clock: the seed alone decides what happens.
    fastrand::seed(seed);
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(async {
        let world = World {
            faults,
            began: Instant::now(),
            stores: Arc::default(),
            state: Arc::default(),
            progress: Progress::default(),
        };
        let viewers = timeout(Duration::from_secs(240), join_all((0..40).map(|_| viewer(&world)))).await;
        let served = viewers
            .unwrap_or_else(|_| panic!("seed {seed} lost a waiter"))
            .into_iter()
            .filter(|served| *served)
            .count();
        sleep(Duration::from_secs(120)).await;
        (
            served,
            State {
                records_left: world.stores.record_keys().len(),
                ..std::mem::take(&mut *world.state.lock().unwrap())
            },
        )
    })
}

#[test]
fn without_faults_each_output_is_made_once_and_no_record_is_left() {
    for seed in 0..20 {
        let (served, state) = simulate(seed, Faults::default());
        assert_eq!((served, state.times_made.values().max(), state.records_left), (40, Some(&1), 0), "seed {seed}");
    }
}

#[test]
fn a_job_delivered_twice_late_or_never_does_no_harm() {
    for seed in 0..40 {
        let (served, state) = simulate(seed, Faults { never: 0.25, twice: 0.4, late: 0.25, ..Faults::default() });
        assert_eq!((served, state.times_made.values().max()), (40, Some(&1)), "seed {seed}");
    }
}

#[test]
fn no_waiter_is_lost_to_delays_duplicates_crashes_and_throttling() {
    let faults = Faults { throttle: 0.04, lost_reply: 0.02, never: 0.1, twice: 0.2, late: 0.1, crash: 0.1, hang: 0.02 };
    let (mut served, mut crashes) = (0, 0);
    for seed in 0..100 {
        let outcome = simulate(seed, faults);
        (served, crashes) = (served + outcome.0, crashes + outcome.1.crashes);
    }
    // The rest were told so, after three crashes in a row.
    assert!(served >= 3960 && crashes > 100, "{served} of 4000 were served through {crashes} crashes");
}

#[test]
fn a_source_that_always_hangs_is_given_up() {
    let (served, state) = simulate(1, Faults { hang: 1.0, ..Faults::default() });
    assert_eq!(served, 0);
    assert!(state.crashes <= 4 * 7 * 3, "{} workers were spent on it", state.crashes);
}
