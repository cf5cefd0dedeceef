//! The job protocol: viewers wait for outputs while workers, launches and stores fail.

use std::time::Duration;

use braidcast_jobs::*;
use braidcast_media::*;
use braidcast_storage::*;
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::world::{Faults, Make, World, chance, milliseconds, simulate};

const VIEWERS: usize = 40;
const SEGMENTS: u32 = 4;
const QUALITIES: u32 = 7;

/// An output's bytes are its own key.
const OWN_KEY: Make = |_, input, output| async move { Ok(input.blob_key(&output).into()) }.boxed();

fn task(segment: u32, kbps: u32) -> (JobInput, Output) {
    let source = Source::file("a.mp4", "1", 1);
    let encoding = Encoding {
        size: Size { width: 64, height: 36 },
        rate: FrameRate::new(30, 1),
        codec: Codec::H264,
        rate_control: RateControl::Average(Kbps(kbps)),
    };
    (JobInput { source, part: Part::Video(SegmentIndex(segment)) }, Output::Clip(encoding))
}

/// Acts as a player, which waits 8 s and asks again after any 503. It ends with its bytes or with a permanent failure.
async fn viewer(world: &World) -> std::result::Result<(), Failure> {
    sleep(milliseconds(0..6000)).await;
    let (input, output) = task(fastrand::u32(..SEGMENTS), fastrand::u32(..QUALITIES));
    let task = Task { output, due: Some(world.now()), read_ahead: fastrand::u32(..3) };
    loop {
        // Some viewers hang up at any moment, even between listing a job and launching it.
        let patience = if chance(world.faults().crash) { milliseconds(0..300) } else { Duration::from_secs(8) };
        match world.dispatcher().obtain(&input, &[task], &MergeAll, Instant::now() + patience).await {
            Ok(_) => {
                let key = input.blob_key(&output);
                assert_eq!(Blobs::get(&*world.stores, &key).await.unwrap().unwrap(), key);
                return Ok(());
            }
            Err(WaitError::Failed(failure)) if failure.kind != FailureKind::Internal => return Err(failure),
            Err(_) => sleep(milliseconds(500..1500)).await,
        }
    }
}

async fn audience(world: &World) -> Vec<std::result::Result<(), Failure>> {
    join_all((0..VIEWERS).map(|_| viewer(world))).await
}

/// Returns the world once its workers have gone quiet.
fn serve_everyone(seed: u64, faults: Faults) -> World {
    simulate(seed, faults, OWN_KEY, async |world| {
        let outcomes = timeout(Duration::from_secs(240), audience(&world)).await;
        assert_eq!(outcomes, Ok(vec![Ok(()); VIEWERS]), "seed {seed}");
        sleep(Duration::from_secs(120)).await;
        world
    })
}

#[test]
fn without_faults_each_output_is_made_once_and_no_record_is_left() {
    for seed in 0..20 {
        let world = serve_everyone(seed, Faults::default());
        assert_eq!(world.state().times_made.values().max(), Some(&1), "seed {seed}");
        assert_eq!(world.stores.record_keys(), [], "seed {seed}");
    }
}

#[test]
fn a_job_delivered_twice_late_or_never_does_no_harm() {
    for seed in 0..40 {
        let world = serve_everyone(seed, Faults { never: 0.25, twice: 0.4, late: 0.25, ..Faults::default() });
        assert_eq!(world.state().times_made.values().max(), Some(&1), "seed {seed}");
    }
}

#[test]
fn no_waiter_is_lost_to_delays_duplicates_crashes_and_throttling() {
    let faults = Faults { throttle: 0.04, lost_reply: 0.02, never: 0.1, twice: 0.2, late: 0.1, crash: 0.1, hang: 0.02 };
    let crashes: u32 = (0..100).map(|seed| serve_everyone(seed, faults).state().crashes).sum();
    assert!(crashes > 100, "there were only {crashes} crashes");
}

#[test]
fn workers_that_always_hang_are_tried_ever_less_often_and_leave_no_verdict() {
    simulate(1, Faults { hang: 1.0, ..Faults::default() }, OWN_KEY, async |world| {
        let mend = async {
            sleep(Duration::from_secs(600)).await;
            let mut state = world.state();
            // After the first few attempts, each takes the 15 s of a stall and a pause of 30 s.
            assert!(state.crashes <= SEGMENTS * QUALITIES * (5 + 600 / 45), "{} workers hung", state.crashes);
            state.faults = Faults::default();
        };
        let (outcomes, ()) = tokio::join!(biased; audience(&world), mend);
        assert_eq!(outcomes, vec![Ok(()); VIEWERS]);
    });
}

#[test]
fn every_waiter_learns_that_its_source_was_replaced() {
    let replaced: Make = |_, _, _| async { Err(StoreError::Gone("a.mp4".into()).into()) }.boxed();
    let outcomes = simulate(1, Faults::default(), replaced, async |world| audience(&world).await);
    assert!(outcomes.into_iter().all(|outcome| outcome.unwrap_err().kind == FailureKind::Gone));
}
