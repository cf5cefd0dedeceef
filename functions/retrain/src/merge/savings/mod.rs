//! Plays a month of a seeded audience against the policy for best renditions, on a simulated clock. The counting, the
//! planning, the model and the jobs' protocol are the real ones. The videos and their costs are made up.

mod bill;
mod catalogue;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use braidcast_jobs::{
    BatchStore, Cost, Failure, JobInput, Launcher, MadeOutput, NotLaunched, OutputMaker, Progress, Source, Task,
    Ticket, Timing, Worker,
};
use braidcast_media::{Ladder, Output, Probed};
use braidcast_merge::{BestSettings, Front, FrontSetup, holds_milestone, settled_on};
use braidcast_storage::{Blobs, Memory};
use bytes::Bytes;
use fastrand::Rng;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, sleep_until};

pub use self::bill::Bill;
use self::bill::{Account, in_advance, with_hindsight};
use self::catalogue::{Video, Viewing, frame_of, player};
use super::simulation::{self, BUSY_CORES};

/// These are the template's schedule, and the time that Lambda gives a worker.
const TEND_EVERY: Duration = Duration::from_secs(300);
const WORKER_LIFETIME: Duration = Duration::from_secs(900);
/// No worker dies here, so a long lease only saves steps.
const TIMING: Timing =
    Timing { start_deadline: Duration::from_secs(2), lease: WORKER_LIFETIME, stall: WORKER_LIFETIME };
const LARGEST_SEGMENT_BYTES: usize = 16 << 20;

/// Returns the bills of never making best renditions, of always making them, of the real policy, and of hindsight.
/// Call it on a thread that has no Tokio runtime.
pub fn savings(videos: usize, views: usize, prices: BestSettings, seed: u64) -> [(&'static str, Bill); 4] {
    let mut random = Rng::with_seed(seed);
    let videos: Arc<[Video]> = (0..videos).map(|_| Video::random(&mut random)).collect();
    let viewings = catalogue::viewings(&videos, views, &mut random);
    let ladder: Ladder = Ladder::DEFAULT.parse().expect("it is valid");
    let mut by_video = vec![Vec::new(); videos.len()];
    viewings.iter().for_each(|viewing| by_video[viewing.video].push(*viewing));
    // Even a policy that always makes them leaves alone what nobody opens.
    let watched = || videos.iter().zip(&by_video).filter(|(_, viewings)| !viewings.is_empty());
    let whole = |video: &Video| [video.description.long_cuts.segment_count(); 2];
    [
        ("never", watched().map(|(video, viewings)| in_advance(video, viewings, [0, 0], &ladder)).sum()),
        ("always", watched().map(|(video, viewings)| in_advance(video, viewings, whole(video), &ladder)).sum()),
        ("the policy", simulation::run(seed, by_the_policy(videos.clone(), &viewings, prices))),
        ("hindsight", watched().map(|(video, viewings)| with_hindsight(video, viewings, &ladder, &prices)).sum()),
    ]
}

async fn by_the_policy(videos: Arc<[Video]>, viewings: &[Viewing], prices: BestSettings) -> Bill {
    let stores = Arc::new(Memory::default());
    let batches = simulation::batches(stores.clone(), TIMING);
    let fleet = Fleet {
        batches: batches.clone(),
        stores: stores.clone(),
        videos: videos.clone(),
        zeros: vec![0; LARGEST_SEGMENT_BYTES].into(),
        progress: Progress::default(),
        cpu_seconds: Arc::default(),
    };
    let setup =
        simulation::front_setup(stores.clone(), batches, Arc::new(fleet.clone()), simulation::predicted()).await;
    let front = Front::new(FrontSetup { best: prices, ..setup });
    let mut library = Vec::new();
    for (number, Video { description, .. }) in videos.iter().enumerate() {
        stores.create(&number.to_string(), Bytes::new()).await.expect("memory does not fail");
        let source = front.library.source(&number.to_string()).await.expect("it was just stored");
        let probed = Probed::Playable(description.clone()).to_bytes();
        stores.create(&JobInput::whole(&source).blob_key(&Output::Description), probed.into()).await.expect("as above");
        library.push(braidcast_merge::Video { source, description: description.clone() });
    }

    let mut accounts: Vec<Account> = videos.iter().map(|_| Account::default()).collect();
    let began = Instant::now();
    let mut next_tending = began;
    for viewing in viewings {
        while next_tending <= began + viewing.at {
            sleep_until(next_tending).await;
            if front.best.has_news() {
                front.best.tend().await.expect("memory does not fail");
            }
            next_tending += TEND_EVERY;
        }
        sleep_until(began + viewing.at).await;
        watch(&front, &library[viewing.video], &videos[viewing.video], viewing, &mut accounts[viewing.video]).await;
    }
    let best_cpu_seconds = *fleet.cpu_seconds.lock().expect("one thread uses it");
    Bill { best_cpu_seconds, ..accounts.iter().map(|account| account.bill).sum() }
}

/// Only the requests that a CDN would pass on reach the front.
async fn watch(front: &Front, video: &braidcast_merge::Video, truth: &Video, viewing: &Viewing, account: &mut Account) {
    let player = player(viewing.plays_av1);
    let offer = front.best.offer(video, &player).await;
    let offered = offer.presentation.offered_to(&player);
    let rendition = settled_on(&offered, frame_of(viewing.height).pixels()).expect("it has video");
    account.add(truth, rendition, viewing.fetched_seconds);
    let cuts = &rendition.cuts;
    let fetched = cuts.segments().take_while(|segment| cuts.seconds_before(segment.0) < viewing.fetched_seconds);
    for slots in fetched.filter(|_| offer.is_followed).map(|segment| cuts.slots(segment)) {
        if holds_milestone(&video.description.grid, slots.clone()) {
            front.best.count_segment(video, rendition, slots).await;
        }
    }
}

/// Workers on Lambda, which make only best segments.
#[derive(Clone)]
struct Fleet {
    batches: BatchStore,
    stores: Arc<Memory>,
    videos: Arc<[Video]>,
    /// Every segment is a slice of this, so that it takes no memory.
    zeros: Bytes,
    progress: Progress,
    cpu_seconds: Arc<Mutex<f64>>,
}

impl Fleet {
    fn video(&self, source: &Source) -> &Video {
        &self.videos[source.video().parse::<usize>().expect("a key is a video's number")]
    }
}

#[async_trait]
impl Launcher for Fleet {
    async fn launch(&self, ticket: &Ticket) -> Result<(), NotLaunched> {
        let maker = Arc::new(self.clone());
        let worker = Worker { batches: self.batches.clone(), blobs: self.stores.clone(), maker, tell: Box::new(drop) };
        let ticket = ticket.clone();
        let ends = Instant::now() + WORKER_LIFETIME;
        tokio::spawn(async move { worker.run_on(ticket, |longest| Instant::now() + 2 * longest < ends).await });
        Ok(())
    }
}

#[async_trait]
impl OutputMaker for Fleet {
    async fn fetch(&self, _: &JobInput) -> Result<(), Failure> {
        Ok(())
    }

    async fn make(&self, input: &JobInput, tasks: &[Task], made: UnboundedSender<MadeOutput>) -> Result<Cost, Failure> {
        let video = self.video(&input.source);
        let slots = input.part.video_slots(&video.description).expect("the job is on video");
        let seconds = video.description.grid.rate.seconds(slots.len() as u32);
        let outputs: Vec<Output> = tasks.iter().map(|task| task.output).collect();
        let cpu_seconds = seconds * video.cpu_per_second(&outputs);
        sleep(Duration::from_secs_f64(cpu_seconds / BUSY_CORES)).await;
        *self.cpu_seconds.lock().expect("one thread uses it") += cpu_seconds;
        for output in outputs {
            made.send((output, Ok(self.zeros.slice(..(seconds * video.bytes_per_second(output)) as usize)))).ok();
        }
        let footage = video.description.footage_of(input.source.size(), slots.clone());
        Ok(Cost { cpu_seconds, decoded_frames: slots.len() as u64, source_bytes: 0, footage })
    }

    fn progress(&self) -> &Progress {
        &self.progress
    }
}
