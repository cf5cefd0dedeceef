//! Stores, a launcher and workers that fail by chance. Only the media work is made up.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use braidcast_jobs::*;
use braidcast_media::Output;
use braidcast_storage::*;
use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, timeout};

const TIMING: Timing =
    Timing { start_deadline: Duration::from_secs(2), lease: Duration::from_secs(3), stall: Duration::from_secs(15) };
/// This is so far in the future that no record expires by the real clock.
const EPOCH: WallTime = WallTime(4_000_000_000_000);

/// The chance of each fault.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub throttle: f64,
    pub lost_reply: f64,
    pub never: f64,
    pub twice: f64,
    pub late: f64,
    pub crash: f64,
    pub hang: f64,
}

#[derive(Default)]
pub struct State {
    pub faults: Faults,
    /// New blobs and new records are refused, as on a full disk.
    pub is_full: bool,
    pub times_made: HashMap<String, u32>,
    pub crashes: u32,
}

/// Stands in for the transcoder.
pub type Make = for<'a> fn(&'a World, &'a JobInput, Output) -> BoxFuture<'a, std::result::Result<Bytes, Failure>>;

/// One machine's view of the world.
#[derive(Clone)]
pub struct World {
    pub stores: Arc<Memory>,
    state: Arc<Mutex<State>>,
    began: Instant,
    make: Make,
    progress: Progress,
    /// From this time on, none of this machine's calls returns.
    pub dies: Option<Instant>,
}

pub fn chance(of: f64) -> bool {
    fastrand::f64() < of
}

pub fn milliseconds(range: Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

/// There is one thread and a paused clock, so the seed alone decides what happens.
pub fn simulate<T>(seed: u64, faults: Faults, make: Make, story: impl AsyncFnOnce(World) -> T) -> T {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let state = Arc::new(Mutex::new(State { faults, ..State::default() }));
        let progress = Progress::default();
        story(World { stores: Arc::default(), state, began: Instant::now(), make, progress, dies: None }).await
    })
}

impl World {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn faults(&self) -> Faults {
        self.state().faults
    }

    pub fn now(&self) -> WallTime {
        EPOCH + self.began.elapsed()
    }

    pub fn dispatcher(&self) -> Dispatcher {
        Dispatcher { batches: self.batches(), blobs: Arc::new(self.clone()), launcher: Arc::new(self.clone()) }
    }

    fn batches(&self) -> BatchStore {
        let world = self.clone();
        // Each machine's clock is a little off.
        let skew = fastrand::i64(-100..100);
        let clock = Arc::new(move || WallTime(world.now().0 + skew));
        BatchStore::with_clock(Arc::new(self.clone()), TIMING, clock)
    }

    async fn travel(&self) {
        sleep(milliseconds(1..30)).await;
        if self.dies.is_some_and(|at| at <= Instant::now()) {
            std::future::pending::<()>().await;
        }
    }

    /// A store's call takes time both ways, and may fail before or after it has had its effect.
    async fn call<T>(&self, effect: impl Future<Output = Result<T>>) -> Result<T> {
        self.travel().await;
        if chance(self.faults().throttle) {
            return Err(StoreError::unavailable("throttled"));
        }
        let answer = effect.await?;
        self.travel().await;
        if chance(self.faults().lost_reply) { Err(StoreError::unavailable("timed out")) } else { Ok(answer) }
    }

    async fn write(&self, write: impl Future<Output = Result<Swapped>>) -> Result<Swapped> {
        let swapped = self.call(write).await?;
        // An SDK that retries after a lost reply conflicts with its own write.
        Ok(if chance(self.faults().lost_reply) { Swapped::Conflict } else { swapped })
    }

    fn check_room(&self) -> Result<()> {
        if self.state().is_full { Err(StoreError::Full) } else { Ok(()) }
    }

    async fn invocation(self, ticket: Ticket) {
        sleep(if chance(self.faults().late) { milliseconds(2_000..20_000) } else { milliseconds(5..300) }).await;
        let machine = Arc::new(Self { progress: Progress::default(), dies: None, ..self });
        let worker =
            Worker { batches: machine.batches(), blobs: machine.clone(), maker: machine.clone(), tell: Box::new(drop) };
        let life = if chance(machine.faults().crash) { milliseconds(0..1500) } else { Duration::from_secs(900) };
        if !matches!(timeout(life, worker.run_on(ticket, |_| true)).await, Ok(Ok(()))) {
            machine.state().crashes += 1;
        }
    }
}

#[async_trait]
impl BlobReader for World {
    async fn head(&self, key: &str) -> Result<Option<BlobInfo>> {
        self.call(self.stores.head(key)).await
    }

    async fn read(&self, key: &str, version: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        self.call(self.stores.read(key, version, range)).await
    }

    async fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Page<String>> {
        self.call(self.stores.list(prefix, after, limit)).await
    }
}

#[async_trait]
impl Blobs for World {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.call(Blobs::get(&*self.stores, key)).await
    }

    async fn create(&self, key: &str, bytes: Bytes) -> Result<Created> {
        self.check_room()?;
        self.call(self.stores.create(key, bytes)).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.call(Blobs::delete(&*self.stores, key)).await
    }
}

#[async_trait]
impl Records for World {
    async fn get(&self, key: &RecordKey) -> Result<Option<Record>> {
        self.call(Records::get(&*self.stores, key)).await
    }

    async fn swap_to(
        &self,
        key: &RecordKey,
        expected: Option<Revision>,
        revision: Revision,
        value: Vec<u8>,
        expires: Option<WallTime>,
    ) -> Result<Swapped> {
        if expected.is_none() {
            self.check_room()?;
        }
        self.write(self.stores.swap_to(key, expected, revision, value, expires)).await
    }

    async fn delete(&self, key: &RecordKey, expected: Revision) -> Result<Swapped> {
        self.write(Records::delete(&*self.stores, key, expected)).await
    }

    async fn get_many(&self, keys: &[RecordKey]) -> Result<Vec<Record>> {
        self.call(self.stores.get_many(keys)).await
    }

    async fn query(&self, partition: &str, after: Option<&str>, limit: usize) -> Result<Page<Record>> {
        self.call(self.stores.query(partition, after, limit)).await
    }
}

#[async_trait]
impl Launcher for World {
    async fn launch(&self, ticket: &Ticket) -> std::result::Result<(), NotLaunched> {
        let deliveries = if chance(self.faults().never) { 0 } else { 1 + usize::from(chance(self.faults().twice)) };
        let deliver = async {
            for _ in 0..deliveries {
                tokio::spawn(self.clone().invocation(ticket.clone()));
            }
            Ok(())
        };
        self.call(deliver).await.map_err(|error| NotLaunched(error.to_string()))
    }
}

#[async_trait]
impl OutputMaker for World {
    async fn fetch(&self, _: &JobInput) -> std::result::Result<(), Failure> {
        Ok(self.call(async { Ok(()) }).await?)
    }

    async fn make(
        &self,
        input: &JobInput,
        tasks: &[Task],
        made: UnboundedSender<MadeOutput>,
    ) -> std::result::Result<Cost, Failure> {
        if chance(self.faults().hang) {
            std::future::pending::<()>().await;
        }
        for task in tasks {
            // The source is read first, so an output can be stored after its source has been deleted.
            let bytes = (self.make)(self, input, task.output).await?;
            // Some tasks take far longer than a lease, and must still keep it.
            for _ in 0..if chance(0.05) { 80 } else { 2 } {
                sleep(milliseconds(50..150)).await;
                self.progress.advance();
            }
            *self.state().times_made.entry(input.blob_key(&task.output)).or_default() += 1;
            made.send((task.output, Ok(bytes))).ok();
        }
        Ok(Cost::default())
    }

    fn progress(&self) -> &Progress {
        &self.progress
    }
}
