//! The entry point of the `Retrain` Lambda function.

use braidcast_retrain::schedule::{LambdaSettings, serve_lambda};
use braidcast_telemetry::{LogFormat, metrics, start_logs};
use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_runtime::Error> {
    start_logs(LogFormat::Json);
    metrics::embed_in_logs();
    serve_lambda(LambdaSettings::parse()).await
}
