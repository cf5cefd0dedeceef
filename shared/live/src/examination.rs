//! Has workers look into the uploads that wait, so that they can take their turn.

use std::time::Duration;

use braidcast_http::Problem;
use braidcast_jobs::limits::PLAYBACK_DEADLINE;
use braidcast_jobs::{JobInput, MergeAll, Part, Role, Source, TaskStatus, WaitError};
use braidcast_media::Output;
use braidcast_media::live::Examination;
use futures::future::join_all;
use tokio::time::Instant;

use crate::limits::EXAMINATION_PATIENCE;
use crate::model::{Arrival, Finding, Stream};
use crate::{StreamName, Streams};

/// Enough for a backlog to shrink quickly, and few enough to leave workers for viewers.
const EXAMINED_AT_ONCE: usize = 8;

/// Examines the first few uploads whose own requests have stopped waiting. Returns the stream if that changed it.
///
/// With no `patience` it only starts the jobs and collects what earlier ones have found.
pub async fn examine_backlog(
    streams: &Streams,
    name: &StreamName,
    stream: &Stream,
    patience: Duration,
) -> Result<Option<Stream>, Problem> {
    let now = streams.now();
    let backlog = stream.inbox.unexamined().filter(|arrival| arrival.at + EXAMINATION_PATIENCE <= now);
    let backlog: Vec<&Arrival> = backlog.take(EXAMINED_AT_ONCE).collect();
    let findings = join_all(backlog.iter().map(|arrival| find(streams, name, arrival, patience))).await;
    let found: Vec<(&Arrival, Finding)> =
        backlog.into_iter().zip(findings).filter_map(|(arrival, finding)| Some((arrival, finding?))).collect();
    if found.is_empty() {
        return Ok(None);
    }
    let changed = note(streams, name, &found).await?;
    Ok(Some(changed).filter(|changed| changed != stream))
}

/// Returns `None` if no worker has an answer yet. The upload then waits, and a later request asks again.
pub async fn examine(streams: &Streams, name: &StreamName, arrival: &Arrival, patience: Duration) -> Option<Finding> {
    let finding = find(streams, name, arrival, patience).await?;
    note(streams, name, &[(arrival, finding.clone())]).await.ok()?;
    Some(finding)
}

async fn note(streams: &Streams, name: &StreamName, found: &[(&Arrival, Finding)]) -> Result<Stream, Problem> {
    let note_all = |stream: &mut Stream| {
        for (arrival, finding) in found {
            stream.note_finding(arrival, finding, streams.now(), streams.reconnect_window);
        }
    };
    Ok(streams.change(name, note_all).await?.0)
}

async fn find(streams: &Streams, name: &StreamName, arrival: &Arrival, patience: Duration) -> Option<Finding> {
    match ask_a_worker(streams, name, arrival, patience).await {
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
    patience: Duration,
) -> Result<Examination, WaitError> {
    let jobs = &streams.jobs;
    let uploads = arrival.uploads().expect("only uploads with their init segment are examined");
    let source = Source::live(name.video_key(), uploads, Role::Arrival);
    let input = JobInput { source, part: Part::Index };
    let tasks = [jobs.awaited(Output::Examination, PLAYBACK_DEADLINE, 0)];
    let key = input.blob_key(&Output::Examination);
    let bytes = if !patience.is_zero() {
        jobs.fetch(&input, &tasks, &MergeAll, Instant::now() + patience).await?.0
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
