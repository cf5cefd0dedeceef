//! Runs jobs on Lambda.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_lambda::Client;
use aws_sdk_lambda::primitives::Blob;
use aws_sdk_lambda::types::InvocationType;
use braidcast_jobs::{Launcher, NotLaunched, Ticket};

/// Starts a job by invoking the worker function, without waiting for it.
pub struct Invoker {
    client: Client,
    function: String,
}

impl Invoker {
    pub fn new(config: &SdkConfig, function: String) -> Self {
        Self { client: Client::new(config), function }
    }
}

#[async_trait]
impl Launcher for Invoker {
    async fn launch(&self, ticket: &Ticket) -> Result<(), NotLaunched> {
        let event = Blob::new(serde_json::to_vec(ticket).expect("plain data serializes"));
        let invoke =
            self.client.invoke().function_name(&self.function).invocation_type(InvocationType::Event).payload(event);
        invoke.send().await.map(drop).map_err(|error| NotLaunched(crate::unavailable("Lambda", error).to_string()))
    }
}
