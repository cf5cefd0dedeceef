//! Fetches each source's description, and caches it in memory.

use std::sync::Arc;

use braidcast_media::{Description, Output, Probed};
use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::limits::PLAYBACK_DEADLINE;
use crate::{Dispatcher, Failure, JobInput, MergeAll, Signature, Source, WaitError};

/// A film's description takes about 100 kB.
const REMEMBERED: usize = 512;

pub struct Descriptions {
    jobs: Dispatcher,
    remembered: Cache<Signature, Arc<Description>>,
}

impl Descriptions {
    pub fn new(jobs: Dispatcher) -> Self {
        Self { jobs, remembered: Cache::new(REMEMBERED) }
    }

    /// Returns the source's description, and starts a probe if there is none yet.
    pub async fn get(&self, source: &Source, deadline: Instant) -> Result<Arc<Description>, WaitError> {
        if let Some(description) = self.stored(source).await? {
            return Ok(description);
        }
        let task = self.jobs.awaited(Output::Description, PLAYBACK_DEADLINE, 0);
        loop {
            let (bytes, _) = self.jobs.fetch(&JobInput::whole(source), &[task], &MergeAll, deadline).await?;
            if let Some(description) = self.read(source, &bytes).await? {
                return Ok(description);
            }
        }
    }

    /// Returns `None` if the source has not been probed, and starts no job.
    pub async fn stored(&self, source: &Source) -> Result<Option<Arc<Description>>, WaitError> {
        if let Some(description) = self.remembered.get(&source.signature()) {
            return Ok(Some(description));
        }
        match self.jobs.blobs.get(&blob_key(source)).await? {
            Some(bytes) => self.read(source, &bytes).await,
            None => Ok(None),
        }
    }

    /// A blob that cannot be read is deleted, so that it is made again.
    async fn read(&self, source: &Source, bytes: &[u8]) -> Result<Option<Arc<Description>>, WaitError> {
        match Probed::from_bytes(bytes) {
            Some(Probed::Playable(description)) => {
                self.remembered.insert(source.signature(), description.clone());
                Ok(Some(description))
            }
            // This verdict is not cached in memory, so that a purge clears it for every front.
            Some(Probed::Unplayable(reason)) => Err(WaitError::Failed(Failure::unplayable(reason))),
            None => {
                self.jobs.blobs.delete(&blob_key(source)).await?;
                Ok(None)
            }
        }
    }
}

fn blob_key(source: &Source) -> String {
    JobInput::whole(source).blob_key(&Output::Description)
}
