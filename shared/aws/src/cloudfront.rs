//! Removes paths from CloudFront's caches.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_config::SdkConfig;
use braidcast_storage::{Cdn, NoCdn};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::signed::{JSON, SignedPost, region_of};

const TIMEOUT: Duration = Duration::from_secs(10);
/// CloudFront is a global service, and accepts only requests that are signed for this region.
const SIGNING_REGION: &str = "us-east-1";

#[derive(Clone, clap::Args)]
pub struct CloudFrontSettings {
    /// The SSM parameter that holds the distribution's id. Passing the id itself would make a circular dependency in
    /// the template
    #[arg(long, env = "BRAIDCAST_DISTRIBUTION_PARAMETER")]
    distribution_parameter: Option<String>,
    #[arg(long, env = "AWS_ENDPOINT_URL_SSM")]
    ssm_endpoint: Option<String>,
    #[arg(long, env = "AWS_ENDPOINT_URL_CLOUDFRONT", default_value = "https://cloudfront.amazonaws.com")]
    cloudfront_endpoint: String,
}

impl CloudFrontSettings {
    pub fn open(self, config: &SdkConfig) -> Arc<dyn Cdn> {
        match self.distribution_parameter.clone() {
            Some(parameter) => {
                Arc::new(CloudFront { parameter, settings: self, config: config.clone(), id: OnceCell::new() })
            }
            None => Arc::new(NoCdn),
        }
    }
}

struct CloudFront {
    parameter: String,
    settings: CloudFrontSettings,
    config: SdkConfig,
    id: OnceCell<String>,
}

impl CloudFront {
    async fn read_id(&self) -> Result<String> {
        let region = region_of(&self.config)?;
        let url = self.settings.ssm_endpoint.clone().unwrap_or_else(|| format!("https://ssm.{region}.amazonaws.com/"));
        let headers = &[JSON, ("x-amz-target", "AmazonSSM.GetParameter")];
        let body = json!({ "Name": self.parameter }).to_string();
        let call = SignedPost { service: "ssm", region, url: &url, headers, body, timeout: TIMEOUT };
        let answer: Value = serde_json::from_str(&call.send(&self.config).await?)?;
        Ok(answer["Parameter"]["Value"].as_str().context("the parameter has no value")?.into())
    }

    /// Our prefixes hold only base64url and slashes, so they need no escaping.
    async fn create_invalidation(&self, prefix: &str) -> Result<()> {
        let id = self.id.get_or_try_init(|| self.read_id()).await?;
        let url = format!("{}/2020-05-31/distribution/{id}/invalidation", self.settings.cloudfront_endpoint);
        let body = format!(
            "<InvalidationBatch xmlns=\"http://cloudfront.amazonaws.com/doc/2020-05-31/\">\
             <Paths><Quantity>1</Quantity><Items><Path>{prefix}*</Path></Items></Paths>\
             <CallerReference>{:032x}</CallerReference></InvalidationBatch>",
            fastrand::u128(..)
        );
        let headers = &[("content-type", "application/xml")];
        let call =
            SignedPost { service: "cloudfront", region: SIGNING_REGION, url: &url, headers, body, timeout: TIMEOUT };
        call.send(&self.config).await.map(drop)
    }
}

#[async_trait]
impl Cdn for CloudFront {
    async fn invalidate(&self, prefix: &str) -> braidcast_storage::Result<()> {
        self.create_invalidation(prefix).await.map_err(|error| crate::unavailable("CloudFront", &*error))
    }
}
