//! The record of one data signature, and every change that may be made to it. Time and names are passed in.

use braidcast_media::Output;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_OUTPUTS_PER_JOB, QUIET_ATTEMPTS};
use crate::setback::Setback;
use crate::{Data, Failure, Forecast, Planner, Timing};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobId(pub u32);

/// One run of a worker. It lets a worker know its own claim when the store's answer to it was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerId(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Want {
    pub output: Output,
    /// When someone needs it. `None` for speculation.
    pub due: Option<WallTime>,
    /// How many following segments to make the same output of.
    pub read_ahead: u32,
}

/// Where a want stands once it has been asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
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
    hold: Hold,
    members: Vec<Member>,
    /// A retry, which takes no companions.
    alone: bool,
    forecast: Option<Forecast>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Hold {
    Starting { generation: u8, deadline: WallTime },
    Leased { worker: WorkerId, until: WallTime },
    Abandoned { failure: Failure, at: WallTime },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Member {
    want: Want,
    running: bool,
    failed_attempts: u8,
}

/// What asking did, for the caller to act on once the batch is stored.
#[derive(Debug, Default)]
pub struct Asked {
    /// One for each want.
    pub standings: Vec<Standing>,
    pub to_launch: Vec<JobId>,
    /// Jobs that were launched as speculation, and that someone now waits for.
    pub to_hurry: Vec<JobId>,
    /// Why each job that had to be recovered was.
    pub recoveries: Vec<&'static str>,
}

/// All that asking depends on beside the batch.
pub struct Asker<'a> {
    pub data: &'a Data,
    pub timing: &'a Timing,
    pub planner: &'a dyn Planner,
    pub now: WallTime,
    pub new_job: &'a mut dyn FnMut() -> JobId,
}

impl Asker<'_> {
    fn starting(&self, generation: u8) -> Hold {
        Hold::Starting { generation, deadline: self.now + self.timing.start_deadline_of(generation) }
    }
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.setbacks.is_empty()
    }

    /// Lists each want, merging it into a job where it can. Joining a listed task changes nothing, unless it asks
    /// for more than was asked before.
    pub fn ask(&mut self, wants: &[Want], asker: &mut Asker) -> Asked {
        let mut asked = Asked::default();
        self.recover(asker, &mut asked);
        let awaited_before: Vec<JobId> = self.awaited_starts().collect();
        let mut grown = Vec::new();
        for want in wants {
            let standing = self.join(want, asker.now).unwrap_or_else(|| {
                let member = Member { want: *want, running: false, failed_attempts: self.take_setback(want) };
                grown.push(self.place(member, asker, &mut asked));
                Standing::Added
            });
            asked.standings.push(standing);
        }
        for job in self.jobs.iter_mut().filter(|job| grown.contains(&job.id)) {
            let outputs: Vec<Output> = job.members.iter().map(|member| member.want.output).collect();
            job.forecast = asker.planner.forecast(&outputs).or(job.forecast.take());
        }
        asked.to_hurry = self
            .awaited_starts()
            .filter(|job| !awaited_before.contains(job) && !asked.to_launch.contains(job))
            .collect();
        asked
    }

    /// Returns `None` if the task is neither in a job nor pausing after a failure.
    fn join(&mut self, want: &Want, now: WallTime) -> Option<Standing> {
        if let Some(setback) = self.setbacks.iter().find(|each| each.output == want.output && now < each.retry_at) {
            return Some(setback.reported.clone().map_or(Standing::Joined, Standing::Failed));
        }
        let mut members = self.jobs.iter_mut().flat_map(|job| &mut job.members);
        let member = members.find(|member| member.want.output == want.output)?;
        member.want.due = member.want.due.or(want.due);
        member.want.read_ahead = member.want.read_ahead.max(want.read_ahead);
        Some(Standing::Joined)
    }

    /// Returns how often the task has failed.
    fn take_setback(&mut self, want: &Want) -> u8 {
        let taken = self.setbacks.extract_if(.., |setback| setback.output == want.output);
        taken.last().map_or(0, |setback| setback.failed_attempts)
    }

    fn awaited_starts(&self) -> impl Iterator<Item = JobId> {
        let awaited = |job: &&Job| job.members.iter().any(|member| member.want.due.is_some());
        self.jobs.iter().filter(|job| matches!(job.hold, Hold::Starting { .. })).filter(awaited).map(|job| job.id)
    }

    /// Into a job with room that the planner lets it join, by preference one that already makes the same pictures.
    fn place(&mut self, member: Member, asker: &mut Asker, asked: &mut Asked) -> JobId {
        let alone = member.failed_attempts > 0;
        let operation = |member: &Member| asker.data.operation_signature(&member.want.output);
        let wants = |job: &Job| job.members.iter().map(|member| member.want).collect::<Vec<_>>();
        let open = self.jobs.iter_mut().filter(|job| !alone && !job.alone && job.members.len() < MAX_OUTPUTS_PER_JOB);
        let welcoming = open.filter(|job| asker.planner.merges(&wants(job), &member.want, asker.now));
        let job =
            match welcoming.max_by_key(|job| job.members.iter().any(|other| operation(other) == operation(&member))) {
                Some(job) => job,
                None => {
                    let id = (asker.new_job)();
                    asked.to_launch.push(id);
                    self.jobs.push_mut(Job { id, hold: asker.starting(0), members: Vec::new(), alone, forecast: None })
                }
            };
        job.members.push(member);
        job.id
    }

    fn recover(&mut self, asker: &mut Asker, asked: &mut Asked) {
        let now = asker.now;
        self.setbacks.retain(|setback| !setback.is_forgotten(now));
        let mut failed = Vec::new();
        for mut job in std::mem::take(&mut self.jobs) {
            match job.hold {
                // The job keeps its name, so that a ticket that is only late still counts, and keeps its place.
                Hold::Starting { generation, deadline } if deadline <= now => {
                    job.hold = asker.starting(generation.saturating_add(1));
                    asked.to_launch.push(job.id);
                    asked.recoveries.push("late");
                    self.jobs.push(job);
                }
                Hold::Leased { until, .. } if until <= now => failed.push((job.members, Failure::worker_died(), until)),
                Hold::Abandoned { failure, at } => failed.push((job.members, failure, at)),
                _ => self.jobs.push(job),
            }
        }
        for (members, failure, at) in failed {
            asked.recoveries.push("failed");
            self.set_back(members, &failure, at, asked);
        }
    }

    /// Whoever still wants one of a failed job's tasks lists it again, once its pause is over.
    fn set_back(&mut self, members: Vec<Member>, failure: &Failure, at: WallTime, asked: &mut Asked) {
        // A job that failed before its first round failed at the fetch, which was for all of them.
        let was_in_round = members.iter().any(|member| member.running);
        for member in members.into_iter().filter(|member| member.running || !was_in_round) {
            let setback = Setback::after(member.want.output, member.failed_attempts.saturating_add(1), failure, at);
            if setback.reported.is_some() && setback.failed_attempts <= QUIET_ATTEMPTS {
                asked.recoveries.push("given_up");
            }
            self.setbacks.push(setback);
        }
    }

    fn job(&mut self, id: JobId) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.id == id)
    }

    fn held(&mut self, id: JobId, by: WorkerId) -> Option<&mut Job> {
        self.job(id).filter(|job| matches!(job.hold, Hold::Leased { worker, .. } if worker == by))
    }

    /// Takes or renews the lease. False if the job is someone else's, or over.
    pub fn claim(&mut self, id: JobId, worker: WorkerId, until: WallTime) -> bool {
        let mine = self.held(id, worker).is_some();
        let job = self.job(id).filter(|job| mine || matches!(job.hold, Hold::Starting { .. }));
        job.map(|job| job.hold = Hold::Leased { worker, until }).is_some()
    }

    /// Strikes off what is `done` and starts all that waits, the awaited first. With nothing left, the job is over.
    pub fn next_round(&mut self, id: JobId, worker: WorkerId, done: &[Output]) -> Vec<Want> {
        let Some(job) = self.held(id, worker) else { return Vec::new() };
        job.members.retain(|member| !done.contains(&member.want.output));
        job.members.sort_by_key(|member| member.want.due.is_none());
        job.members.iter_mut().for_each(|member| member.running = true);
        let round = job.members.iter().map(|member| member.want).collect();
        self.jobs.retain(|job| !job.members.is_empty());
        round
    }

    /// What the job's running members ask of the next segment.
    pub fn read_ahead(&mut self, id: JobId) -> Vec<Want> {
        let running = self.job(id).into_iter().flat_map(|job| &job.members).filter(|member| member.running);
        let further = |want: Want| Some(Want { due: None, read_ahead: want.read_ahead.checked_sub(1)?, ..want });
        running.filter_map(|member| further(member.want)).collect()
    }

    pub fn forecast(&mut self, id: JobId) -> Option<Forecast> {
        self.job(id)?.forecast.clone()
    }

    /// Leaves what is not `done` for the next waiter to retry. `worker` is `None` when its death is being reported.
    pub fn abandon(&mut self, id: JobId, worker: Option<WorkerId>, done: &[Output], failure: &Failure, now: WallTime) {
        let job = match worker {
            Some(worker) => self.held(id, worker),
            None => self.job(id).filter(|job| !matches!(job.hold, Hold::Abandoned { .. })),
        };
        if let Some(job) = job {
            job.members.retain(|member| !done.contains(&member.want.output));
            job.hold = Hold::Abandoned { failure: failure.clone(), at: now };
        }
    }

    /// Makes the next waiter launch a job again, because the attempt to launch it failed.
    pub fn expire_start(&mut self, id: JobId, now: WallTime) {
        if let Some(Job { hold: Hold::Starting { deadline, .. }, .. }) = self.job(id) {
            *deadline = now;
        }
    }
}

#[cfg(test)]
mod tests;
