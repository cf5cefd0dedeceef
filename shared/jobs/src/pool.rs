//! The embedded [`Launcher`]: a bounded pool of long-lived worker processes. A decoder's crash kills only its worker.
//!
//! A worker reads one [`Ticket`] per line from its standard input, and answers with lines of [`WorkerMessage`]. It
//! exits when its input closes, so it never outlives the server.

use std::collections::VecDeque;
use std::io;
use std::mem::discriminant;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use braidcast_telemetry::metrics::Metric;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::broadcast;

use crate::limits::{MAX_QUEUE_WAIT, MAX_QUEUED_PER_WORKER};
use crate::{BatchStore, Failure, JobInput, Launcher, NotLaunched, Round, Signature, Ticket, WorkerMessage};

/// Two workers cover the first viewer's video and audio. The rest start when they are needed.
const STARTED_AT_ONCE: usize = 2;
/// Read-ahead leaves this many workers idle, so that preparing a film does not hold up a viewer.
const KEPT_FOR_VIEWERS: usize = 1;
/// The list is bounded because, in a cluster, a hurried ticket may belong to another server and never arrive here.
const REMEMBERED_HURRIES: usize = 256;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    on_round: Box<dyn Fn(Round) + Send + Sync>,
    batches: BatchStore,
    size: usize,
    /// The labels of the metrics for its running jobs and its waiting ones.
    labels: [&'static str; 2],
    news: broadcast::Sender<Signature>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The process that has been idle longest comes first.
    idle: Vec<Process>,
    busy: usize,
    queue: VecDeque<Ticket>,
    /// Read-ahead that nobody waits for yet. It runs when the queue is empty.
    speculation: VecDeque<Ticket>,
    /// Read-ahead that a viewer has joined, but whose ticket is still with the worker that listed it.
    hurried: VecDeque<Ticket>,
    /// A running mean of how long a job holds its worker. Samples are capped, so one slow job cannot skew it.
    usual_job: Duration,
}

impl State {
    fn hurry(&mut self, ticket: &Ticket) {
        if let Some(at) = self.speculation.iter().position(|queued| queued == ticket) {
            self.queue.extend(self.speculation.remove(at));
            return;
        }
        if self.hurried.len() == REMEMBERED_HURRIES {
            self.hurried.pop_front();
        }
        self.hurried.push_back(ticket.clone());
    }

    fn take_successor(&mut self, ticket: Ticket) {
        if self.hurried.contains(&ticket) {
            self.queue.push_back(ticket);
        } else {
            self.speculation.push_back(ticket);
        }
    }

    /// Each worker may always have one job waiting, however slow jobs are.
    fn is_overloaded(&self, workers: usize) -> bool {
        let turns = self.queue.len() / workers;
        turns >= MAX_QUEUED_PER_WORKER || (turns > 0 && self.usual_job * (turns as u32 + 1) > MAX_QUEUE_WAIT)
    }
}

struct Process {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    last: Option<JobInput>,
}

impl Process {
    fn start(mut command: Command) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, input, output: BufReader::new(output).lines(), last: None })
    }

    /// Ranks this process for `input`; lower is better. A worker keeps its last source open, and its decoder stays
    /// where it stopped.
    fn distance_to(&self, input: &JobInput) -> (u8, u32) {
        match &self.last {
            None => (2, 0),
            Some(last) if last.source != input.source => (3, 0),
            Some(last) => match last.part.segment().zip(input.part.segment()) {
                Some((from, to)) if discriminant(&last.part) == discriminant(&input.part) => {
                    (0, to.0.wrapping_sub(from.0))
                }
                Some(_) => (2, 1),
                None => (1, 0),
            },
        }
    }
}

impl Pool {
    pub fn start(
        size: usize,
        batches: BatchStore,
        command: impl Fn() -> Command + Send + Sync + 'static,
        on_round: impl Fn(Round) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let idle = (0..size.min(STARTED_AT_ONCE)).map(|_| Process::start(command())).collect::<io::Result<_>>()?;
        let pool = Self::new(size, ["running", "waiting"], batches, Box::new(command), Box::new(on_round));
        pool.state().idle = idle;
        Ok(pool)
    }

    /// A pool for the jobs that make best renditions, so that those never hold a worker that a viewer needs. It has one
    /// process, which starts with the first job.
    pub fn for_best_jobs(
        batches: BatchStore,
        command: impl Fn() -> Command + Send + Sync + 'static,
        on_round: impl Fn(Round) + Send + Sync + 'static,
    ) -> Self {
        Self::new(1, ["best_running", "best_waiting"], batches, Box::new(command), Box::new(on_round))
    }

    fn new(
        size: usize,
        labels: [&'static str; 2],
        batches: BatchStore,
        command: Box<dyn Fn() -> Command + Send + Sync>,
        on_round: Box<dyn Fn(Round) + Send + Sync>,
    ) -> Self {
        let news = broadcast::Sender::new(256);
        Self(Arc::new(Shared { command, on_round, batches, size, labels, news, state: Mutex::default() }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("nothing panics while holding the pool")
    }

    fn speculation_may_fill(&self) -> usize {
        self.0.size.saturating_sub(KEPT_FOR_VIEWERS).max(1)
    }

    /// Hands each queued ticket to the idle worker that suits it best, until the pool is full.
    fn dispatch(&self, state: &mut State) {
        state.idle.retain_mut(|process| matches!(process.child.try_wait(), Ok(None)));

        while state.busy < self.0.size
            && let Some(ticket) = state
                .queue
                .pop_front()
                .or_else(|| state.speculation.pop_front_if(|_| state.busy < self.speculation_may_fill()))
        {
            let nearest = (0..state.idle.len()).min_by_key(|&at| state.idle[at].distance_to(&ticket.input));
            state.busy += 1;
            tokio::spawn(self.clone().drive(nearest.map(|at| state.idle.remove(at)), ticket));
        }
        let [running, waiting] = self.0.labels;
        Metric::Jobs.record(running, state.busy as f64);
        Metric::Jobs.record(waiting, (state.queue.len() + state.speculation.len()) as f64);
    }

    async fn drive(self, process: Option<Process>, ticket: Ticket) {
        let began = Instant::now();
        let finished = match process.map_or_else(|| Process::start((self.0.command)()), Ok) {
            Ok(process) => self.converse(process, &ticket).await.ok_or_else(Failure::worker_died),
            Err(cause) => Err(Failure::internal(NotLaunched(cause.to_string()))),
        };
        if let Err(failure) = &finished {
            tracing::warn!(video = ticket.input.source.video(), part = ?ticket.input.part, %failure, "lost a worker");
            // Waiters would also see the lease expire, but only seconds later.
            self.0
                .batches
                .update(&ticket.input, |batch, now| batch.abandon(ticket.job, None, &[], failure, now))
                .await
                .ok();
            self.0.news.send(ticket.input.signature()).ok();
        }
        let mut state = self.state();
        state.busy -= 1;
        state.usual_job = (state.usual_job * 7 + began.elapsed().min(MAX_QUEUE_WAIT)) / 8;
        if let Ok((process, successors)) = finished {
            state.idle.push(process);
            successors.into_iter().for_each(|ticket| state.take_successor(ticket));
        }
        self.dispatch(&mut state);
    }

    /// Sends the ticket, and relays the worker's messages until the job ends. Returns `None` if the process died.
    async fn converse(&self, mut process: Process, ticket: &Ticket) -> Option<(Process, Vec<Ticket>)> {
        let line = serde_json::to_string(ticket).expect("plain data serializes") + "\n";
        process.input.write_all(line.as_bytes()).await.ok()?;
        process.last = Some(ticket.input.clone());
        loop {
            match serde_json::from_str(&process.output.next_line().await.ok()??).ok()? {
                WorkerMessage::News(signature) => _ = self.0.news.send(signature),
                WorkerMessage::Round(round) => (self.0.on_round)(round),
                WorkerMessage::Finished(successors) => return Some((process, successors)),
            }
        }
    }
}

#[async_trait]
impl Launcher for Pool {
    async fn launch(&self, ticket: &Ticket) -> Result<(), NotLaunched> {
        let mut state = self.state();
        if !state.queue.contains(ticket) {
            if state.is_overloaded(self.0.size) {
                return Err(NotLaunched("all are busy and the queue is full".into()));
            }
            state.speculation.retain(|queued| queued != ticket);
            state.queue.push_back(ticket.clone());
        }
        self.dispatch(&mut state);
        Ok(())
    }

    fn hurry(&self, ticket: &Ticket) {
        let mut state = self.state();
        state.hurry(ticket);
        self.dispatch(&mut state);
    }

    fn has_room(&self) -> bool {
        self.state().busy < self.speculation_may_fill()
    }

    fn news(&self) -> Option<broadcast::Receiver<Signature>> {
        Some(self.0.news.subscribe())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::JobId;
    use crate::input::tests::input;

    #[test]
    fn a_viewer_who_joins_read_ahead_is_served_first_whether_or_not_the_pool_has_its_ticket() {
        let [early, late, unwatched] = [1, 2, 3].map(|id| Ticket { input: input(), job: JobId(id) });
        let mut state = State::default();
        state.hurry(&early);
        [&early, &late, &unwatched].into_iter().for_each(|ticket| state.take_successor(ticket.clone()));
        state.hurry(&late);
        assert_eq!(state.queue, [early, late]);
        assert_eq!(state.speculation, [unwatched]);
    }
}
