//! The tracker's routes as a Lambda function.

use std::sync::Arc;

use braidcast_tracker::{LambdaSettings, Tracker, api, routes};
use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), braidcast_gateway::Error> {
    braidcast_gateway::run(async {
        let settings = LambdaSettings::parse();
        let (access, state) = settings.function.open().await?;
        let tracker = Arc::new(Tracker::new(settings.tracker, state.blobs, state.records));
        Ok(braidcast_http::service(routes(tracker, access.clone()), &access, api()))
    })
    .await
}
