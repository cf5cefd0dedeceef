//! The recommender's routes as a Lambda function.

use braidcast_gateway::FunctionSettings;
use braidcast_recommend::{Recommend, api, routes};
use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), braidcast_gateway::Error> {
    braidcast_gateway::run(async {
        let (access, state) = FunctionSettings::parse().open().await?;
        Ok(braidcast_http::service(routes(Recommend::new(access.clone(), state.blobs, state.records)), &access, api()))
    })
    .await
}
