//! The front as a Lambda function.

use std::sync::Arc;

use axum::Router;
use braidcast_aws::{Invoker, StoreSettings};
use braidcast_http::{AccessSettings, service};
use braidcast_jobs::{Board, Dispatcher, Timing};
use braidcast_media::Ladder;
use braidcast_models::{Current, Registry};

use crate::limits::MAX_LAMBDA_ANSWER_BYTES;
use crate::predictor::{Capacity, SCHEMA};
use crate::{Front, FrontSettings, Policy, api, routes};

const MEGABYTES_PER_CORE: usize = 1769;

#[derive(clap::Parser)]
pub struct LambdaSettings {
    #[command(flatten)]
    stores: StoreSettings,
    #[command(flatten)]
    front: FrontSettings,
    #[command(flatten)]
    access: AccessSettings,
    #[command(flatten)]
    timing: Timing,
    #[arg(long, env = "BRAIDCAST_WORKER_FUNCTION")]
    worker_function: String,
    /// The worker's memory, which on Lambda decides its cores
    #[arg(long, env = "BRAIDCAST_WORKER_MEGABYTES", default_value = "3538")]
    worker_megabytes: usize,
}

impl LambdaSettings {
    pub async fn service(self) -> anyhow::Result<Router> {
        let (access, stores) = (braidcast_gateway::access(&self.access)?, self.stores.open().await?);
        let launcher = Arc::new(Invoker::new(braidcast_aws::config().await, self.worker_function));
        let registry = Registry { schema: &SCHEMA, blobs: stores.blobs.clone(), records: stores.records.clone() };
        let policy = Policy::Predicted(
            Current::new(registry),
            Capacity::elastic((self.worker_megabytes / MEGABYTES_PER_CORE).max(1)),
        );
        let jobs = Dispatcher { board: Board::new(stores.records, self.timing), blobs: stores.blobs, launcher };
        let mut ladder: Ladder = self.front.ladder;
        ladder.max_segment_bytes = Some(MAX_LAMBDA_ANSWER_BYTES);
        let front = Front::new(stores.library, jobs, access.clone(), ladder).scheduled_by(policy);
        Ok(service(routes(Arc::new(front.with_reconnect_window(*self.front.reconnect_window))), &access, api()))
    }
}
