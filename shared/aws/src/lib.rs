//! Everything that talks to AWS: blobs on S3, records on DynamoDB, jobs on Lambda, and a few calls to CloudFront and
//! SageMaker.

mod cloudfront;
mod dynamodb;
mod https;
mod invoker;
mod s3;
mod sagemaker;
mod signed;

use std::time::Duration;

use aws_config::meta::region::RegionProviderChain;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_s3::error::DisplayErrorContext;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use braidcast_storage::StoreError;
pub use cloudfront::CloudFrontSettings;
pub use dynamodb::DynamoDb;
pub use https::https_client;
pub use invoker::Invoker;
pub use s3::{S3, S3Location};
pub use sagemaker::{SageMaker, SageMakerSettings, TRAINING_PREFIX};

/// Loads the SDK's usual settings from the environment and the profile files. The timeouts are short, because a viewer
/// may be waiting.
pub fn config_loader() -> aws_config::ConfigLoader {
    let timeouts =
        TimeoutConfig::builder().connect_timeout(Duration::from_secs(2)).read_timeout(Duration::from_secs(5));
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(
            aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https(),
        )
        .region(RegionProviderChain::default_provider().or_else("us-east-1"))
        // A call must end, retries included, before a worker decides that it has hung.
        .timeout_config(timeouts.operation_timeout(Duration::from_secs(10)).build())
}

/// Returns the shared configuration. It is loaded on first use, so that a server that uses only folders never looks for
/// AWS.
pub async fn config() -> &'static SdkConfig {
    static CONFIG: tokio::sync::OnceCell<SdkConfig> = tokio::sync::OnceCell::const_new();
    CONFIG.get_or_init(|| config_loader().load()).await
}

/// Logs the whole error, and returns one that names only the service, because it may reach an untrusted client.
fn unavailable(service: &'static str, error: impl std::error::Error) -> StoreError {
    tracing::warn!(service, error = %DisplayErrorContext(&error), "a call to AWS failed");
    StoreError::unavailable(format_args!("a call to {service} failed; the log has the cause"))
}
