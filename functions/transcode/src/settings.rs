//! What a worker is started with, on Lambda and in a pool alike.

use std::sync::Arc;

use braidcast_jobs::{BatchStore, Timing, Worker, WorkerMessage};
use braidcast_stores::StoreSettings;

use crate::jobs::Transcoder;

#[derive(clap::Parser)]
pub struct WorkerSettings {
    #[command(flatten)]
    pub stores: StoreSettings,
    #[command(flatten)]
    pub timing: Timing,
}

impl WorkerSettings {
    pub async fn open(self, tell: fn(WorkerMessage)) -> anyhow::Result<(Worker, Transcoder)> {
        let stores = self.stores.open().await?;
        let transcoder = Transcoder::new(stores.library, stores.blobs.clone());
        let batches = BatchStore::new(stores.records, self.timing);
        let maker = Arc::new(transcoder.clone());
        Ok((Worker { batches, blobs: stores.blobs, maker, tell: Box::new(tell) }, transcoder))
    }
}
