//! The record that lists the jobs on one input, and every change that may be made to it. The caller passes in the time
//! and any new ids.

use braidcast_media::Output;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_OUTPUTS_PER_JOB, QUIET_ATTEMPTS};
use crate::setback::Setback;
use crate::{Failure, Forecast, JobId, JobInput, Planner, Task, Timing};

/// Identifies one run of a worker, so that the worker recognizes its own claim if the store's reply was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerId(pub u64);

/// What happened to a task that was asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TaskStatus {
    Added,
    Joined,
    Failed(Failure),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    jobs: Vec<Job>,
    setbacks: Vec<Setback>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Job {
    id: JobId,
    state: JobState,
    members: Vec<Member>,
    /// The job is a retry, so no other task may join it.
    alone: bool,
    forecast: Option<Forecast>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
enum JobState {
    Starting { generation: u8, deadline: WallTime },
    Leased { worker: WorkerId, until: WallTime },
    Abandoned { failure: Failure, at: WallTime },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Member {
    task: Task,
    running: bool,
    failed_attempts: u8,
}

/// The result of [`Batch::ask`]. The caller acts on it once the batch is stored.
#[derive(Debug, Default)]
pub struct Listed {
    /// One status for each task, in order.
    pub statuses: Vec<TaskStatus>,
    pub to_launch: Vec<JobId>,
    /// Jobs that were launched as speculation, and that someone now waits for.
    pub to_hurry: Vec<JobId>,
    /// The cause of each recovery, as a label for the metrics.
    pub recoveries: Vec<&'static str>,
}

/// The inputs of [`Batch::ask`], apart from the batch and the tasks.
pub struct ListingContext<'a> {
    pub input: &'a JobInput,
    pub timing: &'a Timing,
    pub planner: &'a dyn Planner,
    pub now: WallTime,
    pub new_job: &'a mut dyn FnMut() -> JobId,
}

impl ListingContext<'_> {
    fn starting(&self, generation: u8) -> JobState {
        JobState::Starting { generation, deadline: self.now + self.timing.start_deadline_of(generation) }
    }
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.setbacks.is_empty()
    }

    pub fn task_count(&self) -> usize {
        self.jobs.iter().map(|job| job.members.len()).sum()
    }

    /// Lists each task, and merges it into an existing job where it can. A task that is already listed can only gain a
    /// due time or a longer read-ahead.
    pub fn ask(&mut self, tasks: &[Task], context: &mut ListingContext) -> Listed {
        let mut listed = Listed::default();
        self.recover(context, &mut listed);
        let awaited_before: Vec<JobId> = self.awaited_starts().collect();
        let mut grown = Vec::new();
        for task in tasks {
            let status = self.join(task, context.now).unwrap_or_else(|| {
                let member = Member { task: *task, running: false, failed_attempts: self.take_setback(task) };
                grown.push(self.place(member, context, &mut listed));
                TaskStatus::Added
            });
            listed.statuses.push(status);
        }
        for job in self.jobs.iter_mut().filter(|job| grown.contains(&job.id)) {
            let outputs: Vec<Output> = job.members.iter().map(|member| member.task.output).collect();
            job.forecast = context.planner.forecast(&outputs).or(job.forecast.take());
        }
        listed.to_hurry = self
            .awaited_starts()
            .filter(|job| !awaited_before.contains(job) && !listed.to_launch.contains(job))
            .collect();
        listed
    }

    /// Returns `None` if the task is neither in a job nor pausing after a failure.
    fn join(&mut self, task: &Task, now: WallTime) -> Option<TaskStatus> {
        if let Some(setback) = self.setbacks.iter().find(|each| each.output == task.output && now < each.retry_at) {
            return Some(setback.reported.clone().map_or(TaskStatus::Joined, TaskStatus::Failed));
        }
        let mut members = self.jobs.iter_mut().flat_map(|job| &mut job.members);
        let member = members.find(|member| member.task.output == task.output)?;
        member.task.due = member.task.due.or(task.due);
        member.task.read_ahead = member.task.read_ahead.max(task.read_ahead);
        Some(TaskStatus::Joined)
    }

    /// Removes the task's setback, and returns how often the task has failed.
    fn take_setback(&mut self, task: &Task) -> u8 {
        let taken = self.setbacks.extract_if(.., |setback| setback.output == task.output);
        taken.last().map_or(0, |setback| setback.failed_attempts)
    }

    fn awaited_starts(&self) -> impl Iterator<Item = JobId> {
        let awaited = |job: &&Job| job.members.iter().any(|member| member.task.due.is_some());
        self.jobs.iter().filter(|job| matches!(job.state, JobState::Starting { .. })).filter(awaited).map(|job| job.id)
    }

    /// Puts the member into a job that the planner lets it join, or else into a new one. It prefers a job that already
    /// scales frames to the same size and rate.
    fn place(&mut self, member: Member, context: &mut ListingContext, listed: &mut Listed) -> JobId {
        // Every restart interrupts a best job. Apart, its members would never share a decode again.
        let forgiven = u8::from(matches!(member.task.output, Output::Best(_)));
        let alone = member.failed_attempts > forgiven;
        let operation = |member: &Member| context.input.operation_signature(&member.task.output);
        let tasks = |job: &Job| job.members.iter().map(|member| member.task).collect::<Vec<_>>();
        let open = self.jobs.iter_mut().filter(|job| !alone && !job.alone && job.members.len() < MAX_OUTPUTS_PER_JOB);
        let welcoming = open.filter(|job| context.planner.merges(&tasks(job), &member.task, context.now));
        let job = match welcoming
            .max_by_key(|job| job.members.iter().any(|other| operation(other) == operation(&member)))
        {
            Some(job) => job,
            None => {
                let id = (context.new_job)();
                listed.to_launch.push(id);
                self.jobs.push_mut(Job { id, state: context.starting(0), members: Vec::new(), alone, forecast: None })
            }
        };
        job.members.push(member);
        job.id
    }

    fn recover(&mut self, context: &mut ListingContext, listed: &mut Listed) {
        let now = context.now;
        self.setbacks.retain(|setback| !setback.is_forgotten(now));
        let mut failed = Vec::new();
        for mut job in std::mem::take(&mut self.jobs) {
            match job.state {
                // The job keeps its id, so a ticket that is merely late stays valid and keeps its place in the queue.
                JobState::Starting { generation, deadline } if deadline <= now => {
                    job.state = context.starting(generation.saturating_add(1));
                    listed.to_launch.push(job.id);
                    listed.recoveries.push("late");
                    self.jobs.push(job);
                }
                JobState::Leased { until, .. } if until <= now => {
                    failed.push((job.members, Failure::worker_died(), until))
                }
                JobState::Abandoned { failure, at } => failed.push((job.members, failure, at)),
                _ => self.jobs.push(job),
            }
        }
        for (members, failure, at) in failed {
            listed.recoveries.push("failed");
            self.set_back(members, &failure, at, listed);
        }
    }

    /// Records a setback for each task that failed. A waiter lists the task again once its pause is over.
    fn set_back(&mut self, members: Vec<Member>, failure: &Failure, at: WallTime, listed: &mut Listed) {
        // A job that failed before its first round failed to fetch the input, which counts against every member.
        let was_in_round = members.iter().any(|member| member.running);
        for member in members.into_iter().filter(|member| member.running || !was_in_round) {
            let setback = Setback::after(member.task.output, member.failed_attempts.saturating_add(1), failure, at);
            if setback.reported.is_some() && setback.failed_attempts <= QUIET_ATTEMPTS {
                listed.recoveries.push("given_up");
            }
            self.setbacks.push(setback);
        }
    }

    fn job(&mut self, id: JobId) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.id == id)
    }

    fn held(&mut self, id: JobId, by: WorkerId) -> Option<&mut Job> {
        self.job(id).filter(|job| matches!(job.state, JobState::Leased { worker, .. } if worker == by))
    }

    /// Takes or renews the lease. Returns false if another worker holds the job, or if the job is over.
    pub fn claim(&mut self, id: JobId, worker: WorkerId, until: WallTime) -> bool {
        let mine = self.held(id, worker).is_some();
        let job = self.job(id).filter(|job| mine || matches!(job.state, JobState::Starting { .. }));
        job.map(|job| job.state = JobState::Leased { worker, until }).is_some()
    }

    /// Removes the `done` tasks and returns the rest as the next round, awaited ones first. A job with no tasks left is
    /// removed.
    pub fn next_round(&mut self, id: JobId, worker: WorkerId, done: &[Output]) -> Vec<Task> {
        let Some(job) = self.held(id, worker) else { return Vec::new() };
        job.members.retain(|member| !done.contains(&member.task.output));
        job.members.sort_by_key(|member| member.task.due.is_none());
        job.members.iter_mut().for_each(|member| member.running = true);
        let round = job.members.iter().map(|member| member.task).collect();
        self.jobs.retain(|job| !job.members.is_empty());
        round
    }

    /// Returns the tasks that the job's running members read ahead on the next segment.
    pub fn read_ahead(&mut self, id: JobId) -> Vec<Task> {
        let running = self.job(id).into_iter().flat_map(|job| &job.members).filter(|member| member.running);
        let further = |task: Task| Some(Task { due: None, read_ahead: task.read_ahead.checked_sub(1)?, ..task });
        running.filter_map(|member| further(member.task)).collect()
    }

    pub fn forecast(&mut self, id: JobId) -> Option<Forecast> {
        self.job(id)?.forecast.clone()
    }

    /// Leaves the unfinished tasks for the next waiter to retry. `worker` is `None` when the pool reports a dead
    /// worker.
    pub fn abandon(&mut self, id: JobId, worker: Option<WorkerId>, done: &[Output], failure: &Failure, now: WallTime) {
        let job = match worker {
            Some(worker) => self.held(id, worker),
            None => self.job(id).filter(|job| !matches!(job.state, JobState::Abandoned { .. })),
        };
        if let Some(job) = job {
            job.members.retain(|member| !done.contains(&member.task.output));
            job.state = JobState::Abandoned { failure: failure.clone(), at: now };
        }
    }

    /// Makes the next waiter launch a job again, because the attempt to launch it failed.
    pub fn expire_start(&mut self, id: JobId, now: WallTime) {
        if let Some(Job { state: JobState::Starting { deadline, .. }, .. }) = self.job(id) {
            *deadline = now;
        }
    }
}

#[cfg(test)]
mod tests;
