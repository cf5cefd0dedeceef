//! Does the work that has fallen due in a stream. On Lambda nothing runs between requests, so any request may do it.

use std::time::Duration;

use braidcast_http::Problem;
use braidcast_storage::WallTime;
use futures::{StreamExt, stream};

use crate::deletion::sweep;
use crate::examination::examine_backlog;
use crate::limits::{EXAMINATION_WAIT, MAX_STREAMS_PER_PAGE};
use crate::model::{Recording, Stream};
use crate::store::no_such_stream;
use crate::{StreamName, Streams};

const TENDED_AT_ONCE: usize = 8;

/// Returns the stream, brought up to date, or `None` if there is no such stream.
pub async fn current(streams: &Streams, name: &StreamName) -> Result<Option<Stream>, Problem> {
    tracing::Span::current().record("video", name.video_key());
    match streams.store.get(name).await? {
        Some(stored) if !stored.is_deleted => Ok(Some(catch_up(streams, name, stored).await?)),
        _ => Ok(None),
    }
}

/// Returns the recording with this id, or the latest if no id is given. Returns `None` if the stream has not begun.
pub async fn recording_to_play(
    streams: &Streams,
    name: &StreamName,
    id: Option<WallTime>,
) -> Result<Option<Recording>, Problem> {
    let stream = current(streams, name).await?.ok_or_else(|| no_such_stream(name))?;
    match (id, stream.recording()) {
        (Some(id), _) => streams.store.recording(name, &stream, id).await.map(Some),
        (None, Some(latest)) => Ok(Some(latest.clone())),
        (None, None) => Ok(streams.store.recordings(name, &stream).await?.pop()),
    }
}

/// Writes only if something is due, so that a large audience causes only reads.
async fn catch_up(streams: &Streams, name: &StreamName, stored: Stream) -> Result<Stream, Problem> {
    if let Some(changed) = examine_backlog(streams, name, &stored, Duration::ZERO).await? {
        return Ok(changed);
    }
    let mut advanced = stored.clone();
    advanced.advance(streams.now(), streams.reconnect_window);
    if advanced == stored { Ok(stored) } else { Ok(streams.change(name, |_| ()).await?.0) }
}

/// Finishes what requests have left undone in any stream: uploads that wait, and deletes.
pub async fn tend_all(streams: &Streams) -> Result<(), Problem> {
    let mut after = None;
    loop {
        let page = streams.store.names(after.as_deref(), MAX_STREAMS_PER_PAGE).await?;
        tend_each(streams, page.items).await;
        after = page.next;
        if after.is_none() {
            return Ok(());
        }
    }
}

/// Like `tend_all`, but only for streams in which this front has seen pending work. It is cheap enough to call often.
pub async fn tend_unsettled(streams: &Streams) {
    tend_each(streams, streams.take_unsettled().into_iter().collect()).await;
}

async fn tend_each(streams: &Streams, names: Vec<StreamName>) {
    let tend_or_retry = async |name: StreamName| {
        if let Err(error) = tend(streams, &name).await {
            tracing::warn!(video = name.video_key(), %error, "could not tend a stream");
            streams.note_unsettled(&name);
        }
    };
    stream::iter(names).for_each_concurrent(TENDED_AT_ONCE, tend_or_retry).await;
}

async fn tend(streams: &Streams, name: &StreamName) -> Result<(), Problem> {
    let Some(mut stream) = streams.store.get(name).await? else { return Ok(()) };
    if !stream.is_unsettled() && !stream.is_on_air() {
        return Ok(());
    }
    while let Some(changed) = examine_backlog(streams, name, &stream, EXAMINATION_WAIT).await? {
        stream = changed;
    }
    streams.change(name, |_| ()).await?;
    sweep(streams, name).await
}
