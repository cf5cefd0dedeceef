//! Has workers examine waiting uploads. Only an examined upload can join a recording.

use std::time::Duration;

use braidcast_http::Problem;
use braidcast_jobs::limits::PLAYBACK_DEADLINE;
use braidcast_jobs::{JobInput, MergeAll, Part, Role, Source, TaskStatus, WaitError};
use braidcast_media::Output;
use braidcast_media::live::Examination;
use futures::future::join_all;
use tokio::time::Instant;

use crate::limits::EXAMINATION_WAIT;
use crate::model::{Arrival, Finding, Stream};
use crate::{StreamName, Streams};

/// This is enough to shrink a backlog quickly, and still leaves workers free for viewers.
const EXAMINED_AT_ONCE: usize = 8;

/// Examines the first few uploads whose own requests have stopped waiting. Returns the stream if that changed it.
///
/// If `max_wait` is zero, it only starts the jobs and collects the results of earlier ones.
pub async fn examine_backlog(
    streams: &Streams,
    name: &StreamName,
    stream: &Stream,
    max_wait: Duration,
) -> Result<Option<Stream>, Problem> {
    let now = streams.now();
    let backlog = stream.inbox.unexamined().filter(|arrival| arrival.at + EXAMINATION_WAIT <= now);
    let backlog: Vec<&Arrival> = backlog.take(EXAMINED_AT_ONCE).collect();
    let findings = join_all(backlog.iter().map(|arrival| get_finding(streams, name, arrival, max_wait))).await;
    let found: Vec<(&Arrival, Finding)> =
        backlog.into_iter().zip(findings).filter_map(|(arrival, finding)| Some((arrival, finding?))).collect();
    if found.is_empty() {
        return Ok(None);
    }
    let changed = store_findings(streams, name, &found).await?;
    Ok(if changed == *stream { None } else { Some(changed) })
}

/// Returns `None` if no worker has an answer yet. The upload then waits, and a later request asks again.
pub async fn examine(streams: &Streams, name: &StreamName, arrival: &Arrival, max_wait: Duration) -> Option<Finding> {
    let finding = get_finding(streams, name, arrival, max_wait).await?;
    store_findings(streams, name, &[(arrival, finding.clone())]).await.ok()?;
    Some(finding)
}

async fn store_findings(
    streams: &Streams,
    name: &StreamName,
    found: &[(&Arrival, Finding)],
) -> Result<Stream, Problem> {
    let note_all = |stream: &mut Stream| {
        for (arrival, finding) in found {
            stream.note_finding(arrival, finding, streams.now(), streams.reconnect_window);
        }
    };
    Ok(streams.change(name, note_all).await?.0)
}

async fn get_finding(streams: &Streams, name: &StreamName, arrival: &Arrival, max_wait: Duration) -> Option<Finding> {
    match ask_a_worker(streams, name, arrival, max_wait).await {
        Ok(Examination(Ok(info))) => Some(Finding::Playable(info)),
        Ok(Examination(Err(reason))) => Some(Finding::Unplayable(reason)),
        Err(WaitError::Failed(_)) => Some(Finding::WorkersFailed),
        Err(WaitError::NotYet) => None,
        Err(error) => {
            tracing::warn!(%error, "could not examine an upload");
            None
        }
    }
}

async fn ask_a_worker(
    streams: &Streams,
    name: &StreamName,
    arrival: &Arrival,
    max_wait: Duration,
) -> Result<Examination, WaitError> {
    let jobs = &streams.jobs;
    let uploads = arrival.uploads().expect("only uploads with their init segment are examined");
    let source = Source::live(name.video_key(), uploads, Role::Arrival);
    let input = JobInput { source, part: Part::Index };
    let tasks = [jobs.awaited(Output::Examination, PLAYBACK_DEADLINE, 0)];
    let key = input.blob_key(&Output::Examination);
    let bytes = if !max_wait.is_zero() {
        jobs.fetch(&input, &tasks, &MergeAll, Instant::now() + max_wait).await?.0
    } else if let Some(bytes) = jobs.blobs.get(&key).await? {
        bytes
    } else {
        return match jobs.ask(&input, &tasks, &MergeAll).await?.remove(0) {
            TaskStatus::Failed(failure) => Err(WaitError::Failed(failure)),
            TaskStatus::Added | TaskStatus::Joined => Err(WaitError::NotYet),
        };
    };
    match Examination::from_bytes(&bytes) {
        Some(examined) => Ok(examined),
        None => {
            jobs.blobs.delete(&key).await?;
            Err(WaitError::NotYet)
        }
    }
}
