use std::time::Duration;

use super::*;
use crate::task::tests::{clip, data};

const TIMING: Timing =
    Timing { start_deadline: Duration::from_secs(2), lease: Duration::from_secs(3), stall: Duration::from_secs(9) };
const WORKER: WorkerId = WorkerId(7);

fn awaited(output: Output) -> Want {
    Want { output, due: Some(WallTime(2500)), read_ahead: 0 }
}

fn ask(batch: &mut Batch, seconds: i64, wants: &[Want]) -> Asked {
    ask_at(batch, WallTime(seconds * 1000), wants)
}

fn ask_at(batch: &mut Batch, now: WallTime, wants: &[Want]) -> Asked {
    let new_job = &mut || JobId(fastrand::u32(..));
    batch.ask(wants, &mut Asker { data: &data(), timing: &TIMING, planner: &crate::MergeAll, now, new_job })
}

fn start(batch: &mut Batch, job: JobId, until_seconds: i64) -> Vec<Want> {
    assert!(batch.claim(job, WORKER, WallTime(until_seconds * 1000)));
    batch.next_round(job, WORKER, &[])
}

#[test]
fn joining_a_listed_task_writes_nothing() {
    let (mut batch, want) = (Batch::default(), awaited(clip(360, 500)));
    assert_eq!(ask(&mut batch, 0, &[want]).to_launch.len(), 1);
    let before = batch.clone();
    let again = ask(&mut batch, 1, &[want]);
    assert_eq!((again.standings, again.to_launch, batch), (vec![Standing::Joined], vec![], before));
}

#[test]
fn a_sixth_output_starts_a_second_job() {
    let wants: Vec<_> = (1..=6).map(|n| awaited(clip(360, 100 * n))).collect();
    let mut batch = Batch::default();
    let jobs = ask(&mut batch, 0, &wants).to_launch;
    assert_eq!(jobs.iter().map(|job| start(&mut batch, *job, 3).len()).collect::<Vec<_>>(), [5, 1]);
}

#[test]
fn a_task_prefers_the_job_that_makes_the_same_pictures() {
    let mut wants: Vec<_> = (1..=5).map(|n| awaited(clip(360, 100 * n))).collect();
    wants.push(awaited(clip(240, 100)));
    let mut batch = Batch::default();
    let first = ask(&mut batch, 0, &wants).to_launch[0];
    start(&mut batch, first, 3);
    batch.next_round(first, WORKER, &[wants[0].output]);
    ask(&mut batch, 1, &[awaited(clip(360, 900))]);
    assert!(batch.next_round(first, WORKER, &[]).contains(&awaited(clip(360, 900))));
}

#[test]
fn a_latecomer_gets_the_next_round_and_then_the_record_is_empty() {
    let (mut batch, first, late) = (Batch::default(), awaited(clip(360, 500)), awaited(clip(240, 300)));
    let job = ask(&mut batch, 0, &[first]).to_launch[0];
    assert_eq!(start(&mut batch, job, 3), [first]);
    assert_eq!(ask(&mut batch, 1, &[late]).to_launch, []);
    assert_eq!(batch.next_round(job, WORKER, &[first.output]), [late]);
    assert_eq!(batch.next_round(job, WORKER, &[late.output]), []);
    assert!(batch.is_empty());
}

#[test]
fn a_job_is_claimed_once_and_a_late_one_is_launched_again_with_a_longer_deadline() {
    let (mut batch, want) = (Batch::default(), awaited(clip(360, 500)));
    let job = ask(&mut batch, 0, &[want]).to_launch[0];
    let launches = [1, 2, 2, 5, 6].map(|second| ask(&mut batch, second, &[want]).to_launch.len());
    assert_eq!(launches, [0, 1, 0, 0, 1]);
    assert!(batch.claim(job, WORKER, WallTime(9000)));
    assert!(!batch.claim(job, WorkerId(8), WallTime(9000)));
}

#[test]
fn members_of_a_dead_job_are_retried_singly() {
    let mut batch = Batch::default();
    let wants = [awaited(clip(360, 500)), awaited(clip(240, 300))];
    let merged = ask(&mut batch, 0, &wants).to_launch[0];
    start(&mut batch, merged, 3);
    let retries = ask(&mut batch, 4, &wants).to_launch;
    assert_eq!(retries.iter().map(|job| start(&mut batch, *job, 7).len()).collect::<Vec<_>>(), [1, 1]);
    assert!(!batch.claim(merged, WORKER, WallTime(99_000)));
}

/// A waiter asks every 100 ms for `seconds`, and each attempt fails at once. Returns the attempts' times in
/// milliseconds, and what the waiter was last told.
fn attempts(failure: &Failure, seconds: i64) -> (Vec<i64>, Standing) {
    let mut batch = Batch::default();
    let mut times = Vec::new();
    let mut standing = Standing::Added;
    for now in (0..seconds * 1000).step_by(100).map(WallTime) {
        let mut asked = ask_at(&mut batch, now, &[awaited(clip(360, 500))]);
        standing = asked.standings.remove(0);
        for job in asked.to_launch {
            batch.abandon(job, None, &[], failure, now);
            times.push(now.0);
        }
    }
    (times, standing)
}

#[test]
fn our_own_failure_backs_off_and_never_becomes_a_verdict() {
    let (times, standing) = attempts(&Failure::worker_died(), 100);
    assert_eq!(times, [0, 100, 500, 2100, 8500, 34_100, 64_100, 94_100]);
    assert_eq!(standing, Standing::Failed(Failure::worker_died()));
    assert_eq!(Failure::worker_died().kind, crate::FailureKind::Internal);
}

#[test]
fn a_verdict_on_the_source_is_confirmed_once_and_then_remembered() {
    let verdict = Failure::unplayable("it is damaged");
    assert_eq!(attempts(&verdict, 400), (vec![0, 100, 300_100], Standing::Failed(verdict)));
}

#[test]
fn read_ahead_is_the_most_that_anyone_asked_for() {
    let (mut batch, want) = (Batch::default(), awaited(clip(360, 500)));
    let job = ask(&mut batch, 0, &[want, awaited(clip(240, 300))]).to_launch[0];
    start(&mut batch, job, 3);
    ask(&mut batch, 1, &[Want { read_ahead: 3, ..want }, Want { read_ahead: 1, ..want }]);
    assert_eq!(batch.read_ahead(job), [Want { due: None, read_ahead: 2, ..want }]);
}
