use std::time::Duration;

use super::*;
use crate::input::tests::{clip, input};

const TIMING: Timing =
    Timing { start_deadline: Duration::from_secs(2), lease: Duration::from_secs(3), stall: Duration::from_secs(9) };
const WORKER: WorkerId = WorkerId(7);

fn awaited(output: Output) -> Task {
    Task { output, due: Some(WallTime(2500)), read_ahead: 0 }
}

fn ask(batch: &mut Batch, seconds: i64, tasks: &[Task]) -> Listed {
    ask_at(batch, WallTime(seconds * 1000), tasks)
}

fn ask_at(batch: &mut Batch, now: WallTime, tasks: &[Task]) -> Listed {
    let new_job = &mut || JobId(fastrand::u32(..));
    batch.ask(tasks, &mut ListingContext { input: &input(), timing: &TIMING, planner: &crate::MergeAll, now, new_job })
}

fn start(batch: &mut Batch, job: JobId, until_seconds: i64) -> Vec<Task> {
    assert!(batch.claim(job, WORKER, WallTime(until_seconds * 1000)));
    batch.next_round(job, WORKER, &[])
}

#[test]
fn joining_a_listed_task_writes_nothing() {
    let mut batch = Batch::default();
    let task = awaited(clip(360, 500));
    assert_eq!(ask(&mut batch, 0, &[task]).to_launch.len(), 1);
    let before = batch.clone();
    let again = ask(&mut batch, 1, &[task]);
    assert_eq!((again.statuses, again.to_launch, batch), (vec![TaskStatus::Joined], vec![], before));
}

#[test]
fn a_sixth_output_starts_a_second_job() {
    let tasks: Vec<_> = (1..=6).map(|n| awaited(clip(360, 100 * n))).collect();
    let mut batch = Batch::default();
    let jobs = ask(&mut batch, 0, &tasks).to_launch;
    assert_eq!(jobs.iter().map(|job| start(&mut batch, *job, 3).len()).collect::<Vec<_>>(), [5, 1]);
}

#[test]
fn a_task_prefers_the_job_that_makes_the_same_pictures() {
    let mut tasks: Vec<_> = (1..=5).map(|n| awaited(clip(360, 100 * n))).collect();
    tasks.push(awaited(clip(240, 100)));
    let mut batch = Batch::default();
    let first = ask(&mut batch, 0, &tasks).to_launch[0];
    start(&mut batch, first, 3);
    batch.next_round(first, WORKER, &[tasks[0].output]);
    ask(&mut batch, 1, &[awaited(clip(360, 900))]);
    assert!(batch.next_round(first, WORKER, &[]).contains(&awaited(clip(360, 900))));
}

#[test]
fn a_latecomer_gets_the_next_round_and_then_the_record_is_empty() {
    let mut batch = Batch::default();
    let first = awaited(clip(360, 500));
    let late = awaited(clip(240, 300));
    let job = ask(&mut batch, 0, &[first]).to_launch[0];
    assert_eq!(start(&mut batch, job, 3), [first]);
    assert_eq!(ask(&mut batch, 1, &[late]).to_launch, []);
    assert_eq!(batch.next_round(job, WORKER, &[first.output]), [late]);
    assert_eq!(batch.next_round(job, WORKER, &[late.output]), []);
    assert!(batch.is_empty());
}

#[test]
fn a_job_is_claimed_once_and_a_late_one_is_launched_again_with_a_longer_deadline() {
    let mut batch = Batch::default();
    let task = awaited(clip(360, 500));
    let job = ask(&mut batch, 0, &[task]).to_launch[0];
    let launches = [1, 2, 2, 5, 6].map(|second| ask(&mut batch, second, &[task]).to_launch.len());
    assert_eq!(launches, [0, 1, 0, 0, 1]);
    assert!(batch.claim(job, WORKER, WallTime(9000)));
    assert!(!batch.claim(job, WorkerId(8), WallTime(9000)));
}

#[test]
fn members_of_a_dead_job_are_retried_singly() {
    let mut batch = Batch::default();
    let tasks = [awaited(clip(360, 500)), awaited(clip(240, 300))];
    let merged = ask(&mut batch, 0, &tasks).to_launch[0];
    start(&mut batch, merged, 3);
    let retries = ask(&mut batch, 4, &tasks).to_launch;
    assert_eq!(retries.iter().map(|job| start(&mut batch, *job, 7).len()).collect::<Vec<_>>(), [1, 1]);
    assert!(!batch.claim(merged, WORKER, WallTime(99_000)));
}

/// Simulates a waiter that asks every 100 ms for `seconds`, while each attempt fails at once. Returns the times of the
/// attempts in milliseconds, and the last status that the waiter got.
fn attempts(failure: &Failure, seconds: i64) -> (Vec<i64>, TaskStatus) {
    let mut batch = Batch::default();
    let mut times = Vec::new();
    let mut status = TaskStatus::Added;
    for now in (0..seconds * 1000).step_by(100).map(WallTime) {
        let mut listed = ask_at(&mut batch, now, &[awaited(clip(360, 500))]);
        status = listed.statuses.remove(0);
        for job in listed.to_launch {
            batch.abandon(job, None, &[], failure, now);
            times.push(now.0);
        }
    }
    (times, status)
}

#[test]
fn our_own_failure_backs_off_and_never_becomes_a_verdict() {
    let (times, status) = attempts(&Failure::worker_died(), 100);
    assert_eq!(times, [0, 100, 500, 2100, 8500, 34_100, 64_100, 94_100]);
    assert_eq!(status, TaskStatus::Failed(Failure::worker_died()));
    assert_eq!(Failure::worker_died().kind, crate::FailureKind::Internal);
}

#[test]
fn a_verdict_on_the_source_is_confirmed_once_and_then_remembered() {
    let verdict = Failure::unplayable("it is damaged");
    assert_eq!(attempts(&verdict, 400), (vec![0, 100, 300_100], TaskStatus::Failed(verdict)));
}

#[test]
fn read_ahead_is_the_most_that_anyone_asked_for() {
    let mut batch = Batch::default();
    let task = awaited(clip(360, 500));
    let job = ask(&mut batch, 0, &[task, awaited(clip(240, 300))]).to_launch[0];
    start(&mut batch, job, 3);
    ask(&mut batch, 1, &[Task { read_ahead: 3, ..task }, Task { read_ahead: 1, ..task }]);
    assert_eq!(batch.read_ahead(job), [Task { due: None, read_ahead: 2, ..task }]);
}
