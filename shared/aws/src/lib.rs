//! Blobs on S3, records on DynamoDB and jobs on Lambda, and the few calls that we make to CloudFront and SageMaker.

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

/// The SDK's usual settings, from the environment and the profile files, with timeouts that suit a waiting viewer.
pub fn config_loader() -> aws_config::ConfigLoader {
    let timeouts =
        TimeoutConfig::builder().connect_timeout(Duration::from_secs(2)).read_timeout(Duration::from_secs(5));
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(
            aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https(),
        )
        .region(RegionProviderChain::default_provider().or_else("us-east-1"))
        // With all its retries a call ends before a worker takes itself to be hung.
        .timeout_config(timeouts.operation_timeout(Duration::from_secs(10)).build())
}

/// Loaded on first use, so that a server on a folder never looks for AWS.
pub async fn config() -> &'static SdkConfig {
    static CONFIG: tokio::sync::OnceCell<SdkConfig> = tokio::sync::OnceCell::const_new();
    CONFIG.get_or_init(|| config_loader().load()).await
}

/// The whole error goes to the log. Callers, who may be strangers, learn only which service it was.
fn unavailable(service: &'static str, error: impl std::error::Error) -> StoreError {
    tracing::warn!(service, error = %DisplayErrorContext(&error), "a call to AWS failed");
    StoreError::unavailable(format_args!("a call to {service} failed; the log has the cause"))
}
