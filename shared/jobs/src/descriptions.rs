//! What the probe found in each source, fetched once and then remembered.

use std::sync::Arc;

use braidcast_media::{Description, Output, Probed};
use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::limits::PLAYBACK_DEADLINE;
use crate::{Data, Dispatcher, Failure, MergeAll, Part, Signature, Source, WaitError};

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
        let edition = source.edition();
        if let Some(description) = self.remembered.get(&edition) {
            return Ok(description);
        }
        match self.probe(source, deadline).await? {
            Probed::Playable(description) => {
                self.remembered.insert(edition, description.clone());
                Ok(description)
            }
            // A verdict is kept only in the cache, so that a purge clears it for every front.
            Probed::Unplayable(reason) => Err(WaitError::Failed(Failure::unplayable(reason))),
        }
    }

    async fn probe(&self, source: &Source, deadline: Instant) -> Result<Probed, WaitError> {
        let data = Data { source: source.clone(), part: Part::Index };
        let want = self.jobs.awaited(Output::Description, PLAYBACK_DEADLINE, 0);
        let key = data.blob_key(&want.output);
        let mut stored = self.jobs.blobs.get(&key).await?;
        loop {
            if let Some(bytes) = stored {
                match Probed::from_bytes(&bytes) {
                    Some(probed) => return Ok(probed),
                    None => self.jobs.blobs.delete(&key).await?,
                }
            }
            stored = Some(self.jobs.fetch(&data, &[want], &MergeAll, deadline).await?.0);
        }
    }
}
