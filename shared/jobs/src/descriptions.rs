//! What the probe found in each source, fetched once and then remembered.

use std::sync::Arc;

use braidcast_media::{Description, Output, Probed};
use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::limits::PLAYBACK_DEADLINE;
use crate::{Dispatcher, Failure, JobInput, MergeAll, Part, Signature, Source, WaitError};

/// A film's description is some 40 kB.
const REMEMBERED: usize = 512;

pub struct Descriptions {
    jobs: Dispatcher,
    remembered: Cache<Signature, Arc<Description>>,
}

impl Descriptions {
    pub fn new(jobs: Dispatcher) -> Self {
        Self { jobs, remembered: Cache::new(REMEMBERED) }
    }

    /// Has the source probed if it has not been yet.
    pub async fn get(&self, source: &Source, deadline: Instant) -> Result<Arc<Description>, WaitError> {
        let signature = source.signature();
        if let Some(description) = self.remembered.get(&signature) {
            return Ok(description);
        }
        match self.probe(source, deadline).await? {
            Probed::Playable(description) => {
                self.remembered.insert(signature, description.clone());
                Ok(description)
            }
            // A verdict is kept only in the cache, so that a purge clears it for every front.
            Probed::Unplayable(reason) => Err(WaitError::Failed(Failure::unplayable(reason))),
        }
    }

    async fn probe(&self, source: &Source, deadline: Instant) -> Result<Probed, WaitError> {
        let input = JobInput { source: source.clone(), part: Part::Index };
        let task = self.jobs.awaited(Output::Description, PLAYBACK_DEADLINE, 0);
        let key = input.blob_key(&task.output);
        let mut stored = self.jobs.blobs.get(&key).await?;
        loop {
            if let Some(bytes) = stored {
                match Probed::from_bytes(&bytes) {
                    Some(probed) => return Ok(probed),
                    None => self.jobs.blobs.delete(&key).await?,
                }
            }
            stored = Some(self.jobs.fetch(&input, &[task], &MergeAll, deadline).await?.0);
        }
    }
}
