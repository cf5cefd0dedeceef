//! Deletes streams and recordings. One change to the stream's record hides them, and a *sweep* removes them.
//!
//! A sweep can be cut off or repeated at any point. It removes each blob before the record that names it.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use braidcast_http::Problem;
use braidcast_http::play_path::cdn_prefix;
use braidcast_jobs::{recording_cache_folder, video_cache_folder};
use braidcast_storage::WallTime;

use crate::ingest::INIT_PREFIX;
use crate::limits::SETTLING_TIME;
use crate::model::{Deletion, Garbage, LeftOut, Piece, Stream};
use crate::store::{self, decode_all, no_such_stream};
use crate::{StreamName, Streams};

/// This many pages hold about a thousand pieces.
const PAGES_AT_ONCE: usize = 64;

pub async fn delete_stream(streams: &Streams, name: &StreamName) -> Result<(), Problem> {
    let found = streams.store.get(name).await?.ok_or_else(|| no_such_stream(name))?;
    let delete = |stream: &mut Stream| {
        if !stream.is_deleted && stream.folder(name) == found.folder(name) {
            stream.delete(name, streams.now());
        }
    };
    streams.change(name, delete).await?;
    sweep_and_scrub(streams, name).await?;
    if found.is_deleted { Err(no_such_stream(name)) } else { Ok(()) }
}

pub async fn delete_recording(streams: &Streams, name: &StreamName, id: WallTime) -> Result<(), Problem> {
    // An empty change still does what is due, so it ends a stream whose encoder has vanished.
    let (stream, ()) = streams.change(name, |_| ()).await?;
    if !stream.trash.holds(id) {
        streams.store.recording(name, &stream, id).await?;
    }
    let delete = |stream: &mut Stream| {
        if stream.recording().is_some_and(|latest| latest.id == id && latest.ended.is_none()) {
            return Err(Problem::new(StatusCode::CONFLICT, "this recording is still on air: stop the encoder first"));
        }
        stream.delete_recordings(&[id], streams.now());
        Ok(())
    };
    let (_, outcome) = streams.change(name, delete).await?;
    outcome?;
    sweep_and_scrub(streams, name).await
}

async fn sweep_and_scrub(streams: &Streams, name: &StreamName) -> Result<(), Problem> {
    sweep(streams, name).await?;
    Ok(streams.store.records.scrub().await?)
}

/// Moves all of a deleted stream's recordings to its trash. A new stream of that name must wait for this.
pub async fn trash_all_recordings(streams: &Streams, name: &StreamName, deleted: &Stream) -> Result<Stream, Problem> {
    let recordings = streams.store.recordings(name, deleted).await?;
    let ids: Vec<WallTime> = recordings.iter().map(|recording| recording.id).collect();
    let trash = |stream: &mut Stream| {
        if stream.is_deleted && stream.folder(name) == deleted.folder(name) {
            stream.delete_recordings(&ids, streams.now());
        }
    };
    Ok(streams.store.update(name, trash).await?.0)
}

/// Removes the data of every listed deletion. A deletion leaves the list once its settling time has passed.
pub async fn sweep(streams: &Streams, name: &StreamName) -> Result<(), Problem> {
    let began = streams.now();
    let Some(mut stream) = streams.store.get(name).await? else { return Ok(()) };
    if stream.trash.deletions.is_empty() {
        return Ok(());
    }
    if stream.is_deleted {
        stream = trash_all_recordings(streams, name, &stream).await?;
    }
    let sweeper = Sweeper { streams, name, stream: &stream };
    for deletion in &stream.trash.deletions {
        match &deletion.garbage {
            Garbage::Folder(folder) => sweeper.remove_folder(folder).await?,
            Garbage::Recordings(ids) => sweeper.remove_recordings(ids).await?,
        }
    }
    sweeper.remove_shared_data().await?;

    let is_settled = |deletion: &Deletion| deletion.at + SETTLING_TIME <= began;
    let forget = |current: &mut Stream| {
        current.recordings.retain(|recording| !stream.trash.holds(recording.id));
        current.trash.deletions.retain(|deletion| !(is_settled(deletion) && stream.trash.deletions.contains(deletion)));
    };
    streams.store.update(name, forget).await.map(drop)
}

struct Sweeper<'a> {
    streams: &'a Streams,
    name: &'a StreamName,
    stream: &'a Stream,
}

impl Sweeper<'_> {
    async fn remove_folder(&self, folder: &str) -> Result<(), Problem> {
        self.streams.jobs.blobs.delete_under(folder).await?;
        self.streams.store.records.clear(&store::left_out_partition(folder)).await?;
        Ok(())
    }

    async fn remove_recordings(&self, ids: &[WallTime]) -> Result<(), Problem> {
        let Self { streams, name, stream } = self;
        let records = &streams.store.records;
        for &id in ids {
            loop {
                let pages = records.query_up_to(&store::pages_partition(name, id), PAGES_AT_ONCE).await?;
                if pages.is_empty() {
                    break;
                }
                self.remove_pieces(&decode_all::<Vec<Piece>>(&pages)?.concat()).await?;
                records.remove_all(&pages.into_iter().map(|page| page.key).collect::<Vec<_>>()).await?;
            }
            if let Some(recording) = streams.store.find_recording(name, stream, id).await? {
                self.remove_pieces(&recording.recent_pieces).await?;
                // Format 1 had no cache folder per recording, so the stream's whole cache must go.
                if recording.inits.is_none() {
                    streams.jobs.blobs.delete_under(&video_cache_folder(&name.video_key())).await?;
                }
                records.remove(&store::recording_key(name, id)).await?;
            }
            // The cache is deleted after the uploads, so that no new job can refill it.
            streams.jobs.blobs.delete_under(&recording_cache_folder(&name.video_key(), Some(id))).await?;
            if !stream.is_deleted {
                streams.cdn.invalidate(&format!("{}{}-", cdn_prefix(&name.video_key()), id.0)).await?;
            }
        }
        Ok(())
    }

    /// Skips the pieces of a deleted stream, because they are removed with its folder.
    async fn remove_pieces(&self, pieces: &[Piece]) -> Result<(), Problem> {
        if self.stream.is_deleted {
            return Ok(());
        }
        let keys: Vec<String> = pieces.iter().map(|piece| piece.upload.blob.clone()).collect();
        Ok(self.streams.jobs.blobs.delete_all(&keys).await?)
    }

    /// Removes the data that does not belong to a single recording.
    async fn remove_shared_data(&self) -> Result<(), Problem> {
        let Self { streams, name, stream } = self;
        if stream.is_deleted {
            streams.jobs.blobs.delete_under(&video_cache_folder(&name.video_key())).await?;
            streams.announce(name, false).await?;
            streams.refusals.forget(name).await?;
            streams.audience.forget(name).await?;
            streams.cdn.invalidate(&cdn_prefix(&name.video_key())).await?;
        } else {
            self.remove_left_out().await?;
            self.remove_unused_inits().await?;
            streams.jobs.blobs.delete_under(&recording_cache_folder(&name.video_key(), None)).await?;
        }
        Ok(())
    }

    async fn remove_left_out(&self) -> Result<(), Problem> {
        let Self { streams, name, stream } = self;
        let is_deleted = |left_out: &LeftOut| match left_out.recording {
            Some(id) => stream.trash.holds(id),
            // It was left out before its recording began, so it is matched to the recording by time.
            None => {
                let window = streams.reconnect_window;
                let began_within_window = |id: &WallTime| (left_out.at - window..=left_out.at + window).contains(id);
                let later = stream.trash.deletions.iter().filter(|deletion| left_out.at <= deletion.at);
                later.flat_map(Deletion::recordings).any(began_within_window)
            }
        };
        let mut deleted = streams.store.left_out(name, stream, usize::MAX).await?;
        deleted.retain(is_deleted);
        if deleted.is_empty() {
            return Ok(());
        }
        let blobs: Vec<String> = deleted.iter().map(|left_out| left_out.upload.blob.clone()).collect();
        let keys: Vec<_> = deleted.iter().map(|left_out| store::left_out_key(&stream.folder(name), left_out)).collect();
        streams.jobs.blobs.delete_all(&blobs).await?;
        streams.store.update(name, |stream| stream.left_out.retain(|own| !deleted.contains(own))).await?;
        Ok(streams.store.records.remove_all(&keys).await?)
    }

    /// Deletes the init segments that no record names, since nothing can use them again.
    ///
    /// A name only ever moves from the stream's record to an archived one. So no name is missed if we list the blobs
    /// first, then read the stream's record, and then the archived ones.
    async fn remove_unused_inits(&self) -> Result<(), Problem> {
        let Self { streams, name, .. } = self;
        let stored = streams.jobs.blobs.list_all(&format!("{}{INIT_PREFIX}", self.stream.folder(name))).await?;
        let mut unused = BTreeSet::from_iter(stored);
        if unused.is_empty() {
            return Ok(());
        }
        let (stream, ()) = streams.store.update(name, |stream| stream.release_init(streams.now())).await?;
        let left_out = streams.store.left_out(name, &stream, usize::MAX).await?;
        let waiting = stream.inbox.arrivals().iter().filter_map(|arrival| arrival.init.as_ref());
        let kept = left_out.iter().filter_map(|left_out| left_out.init.as_ref());
        for init in waiting.chain(kept).chain(stream.inbox.init()) {
            unused.remove(&init.blob);
        }
        unused.retain(|key| stream.reservations.iter().all(|reservation| reservation.blob != *key));
        for recording in streams.store.recordings(name, &stream).await? {
            match &recording.inits {
                Some(inits) => unused.retain(|key| !inits.contains(key)),
                None if unused.is_empty() => {}
                None => {
                    let pieces = streams.store.pieces(name, &recording, 0..recording.piece_count()).await?;
                    for init in pieces.iter().filter_map(|piece| piece.init.as_ref()) {
                        unused.remove(&init.blob);
                    }
                }
            }
        }
        Ok(streams.jobs.blobs.delete_all(&Vec::from_iter(unused)).await?)
    }
}
