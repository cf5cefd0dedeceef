//! Gets segments to viewers that are too large for a Lambda function's answer.

use braidcast_jobs::{Dispatcher, Signature, Source};
use braidcast_storage::Result;
use bytes::Bytes;

/// The template deletes what lies under this prefix after a day.
pub const TRANSIT_PREFIX: &str = "transit/";
const MILLISECONDS_PER_DAY: i64 = 86_400_000;

pub enum Delivery {
    Bytes(Bytes),
    /// It can be fetched from the store at this URL.
    At(String),
}

#[derive(Clone)]
pub struct Transit {
    pub jobs: Dispatcher,
    pub max_answer_bytes: Option<u64>,
}

/// The folder for a video's segments on their way to viewers.
pub fn transit_folder(video: &str) -> String {
    format!("{TRANSIT_PREFIX}{}/", Signature::of(&video).short())
}

impl Transit {
    pub fn is_too_large(&self, bytes: u64) -> bool {
        self.max_answer_bytes.is_some_and(|most| bytes > most)
    }

    /// Each day has keys of its own, so a blob that is found is not about to expire.
    fn key(&self, source: &Source, name: Signature) -> String {
        let day = self.jobs.batches.now().0 / MILLISECONDS_PER_DAY;
        format!("{}{}", transit_folder(source.video()), Signature::of(&(source.signature(), name, day)).short())
    }

    /// Finds what [`Self::deliver`] has put into the store under this `name` today.
    pub async fn find(&self, source: &Source, name: Signature) -> Result<Option<Delivery>> {
        let key = self.key(source, name);
        if self.jobs.blobs.head(&key).await?.is_none() {
            return Ok(None);
        }
        Ok(self.jobs.blobs.download_url(&key).await?.map(Delivery::At))
    }

    /// Delivers bytes that are in no blob.
    pub async fn deliver(&self, source: &Source, name: Signature, bytes: Bytes) -> Result<Delivery> {
        if !self.is_too_large(bytes.len() as u64) {
            return Ok(Delivery::Bytes(bytes));
        }
        let key = self.key(source, name);
        let delivery = self.deliver_blob(&key, bytes.clone()).await?;
        if matches!(delivery, Delivery::At(_)) {
            self.jobs.blobs.create(&key, bytes).await?;
        }
        Ok(delivery)
    }

    /// Delivers the `bytes` of the blob `key`.
    pub async fn deliver_blob(&self, key: &str, bytes: Bytes) -> Result<Delivery> {
        let url = if self.is_too_large(bytes.len() as u64) { self.jobs.blobs.download_url(key).await? } else { None };
        Ok(url.map_or(Delivery::Bytes(bytes), Delivery::At))
    }
}
