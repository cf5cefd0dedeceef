//! The front as a Lambda function.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::post;
use braidcast_aws::{CloudFrontSettings, Invoker};
use braidcast_http::{AccessSettings, service};
use braidcast_jobs::{BatchStore, Dispatcher, Timing};
use braidcast_models::{Current, Registry};
use braidcast_stores::StoreSettings;

use crate::front::{Front, FrontSettings, FrontSetup};
use crate::limits::MAX_LAMBDA_ANSWER_BYTES;
use crate::predictor::{Capacity, SCHEMA};
use crate::routes::{api, routes};
use crate::scheduling::Policy;

const MEGABYTES_PER_CORE: usize = 1769;
/// Each check of a file is a charged request, and the CDN serves a replaced file's segments for far longer anyway.
const VERSION_TRUSTED_FOR: Duration = Duration::from_secs(20);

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
    #[command(flatten)]
    cdn: CloudFrontSettings,
    #[arg(long, env = "BRAIDCAST_WORKER_FUNCTION")]
    worker_function: String,
    /// The worker's memory, which on Lambda decides its cores
    #[arg(long, env = "BRAIDCAST_WORKER_MEGABYTES", default_value = "3008")]
    worker_megabytes: usize,
}

impl LambdaSettings {
    pub async fn service(self) -> anyhow::Result<Router> {
        let access = braidcast_gateway::access(&self.access)?;
        let stores = self.stores.open().await?;
        let launcher = Arc::new(Invoker::new(braidcast_aws::config().await, self.worker_function));
        let registry = Registry { schema: &SCHEMA, blobs: stores.blobs.clone(), records: stores.records.clone() };
        let cores = ((self.worker_megabytes + MEGABYTES_PER_CORE / 2) / MEGABYTES_PER_CORE).max(1);
        let jobs = Dispatcher { batches: BatchStore::new(stores.records, self.timing), blobs: stores.blobs, launcher };
        let mut ladder = self.front.ladder();
        ladder.max_segment_bytes = Some(MAX_LAMBDA_ANSWER_BYTES);
        let front = Arc::new(Front::new(FrontSetup {
            reconnect_window: *self.front.reconnect_window,
            best: self.front.best,
            version_trusted_for: VERSION_TRUSTED_FOR,
            policy: Policy::Predicted(Arc::new(Current::new(registry)), Capacity::elastic(cores)),
            cdn: self.cdn.open(braidcast_aws::config().await),
            ..FrontSetup::new(stores.library, jobs, access.clone(), ladder)
        }));
        // Only the scheduled event in the deployment template reaches this route. API Gateway does not expose it.
        let tended = front.clone();
        let tend = post(async move || {
            let (streams, best) = tokio::join!(braidcast_live::tend_all(&tended.streams), tended.best.tend());
            best?;
            streams
        });
        Ok(service(routes(front).route("/tend", tend), &access, api()))
    }
}
