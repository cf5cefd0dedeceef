//! Signed calls to AWS without an SDK. We need only one operation from each of these services, and their SDKs take
//! minutes to build.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;

pub const JSON: (&str, &str) = ("content-type", "application/x-amz-json-1.1");

pub struct SignedPost<'a> {
    pub service: &'a str,
    pub region: &'a str,
    pub url: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: String,
    pub timeout: Duration,
}

pub fn region_of(config: &SdkConfig) -> Result<&str> {
    Ok(config.region().context("there is no region")?.as_ref())
}

impl SignedPost<'_> {
    /// Returns the body of a successful answer.
    pub async fn send(self, config: &SdkConfig) -> Result<String> {
        let Self { service, region, url, headers, body, timeout } = self;
        let provider = config.credentials_provider().context("there are no credentials")?;
        let identity = provider.provide_credentials().await?.into();
        let signing = SigningParams::builder().identity(&identity).region(region).name(service).time(SystemTime::now());
        let signing = signing.settings(SigningSettings::default()).build()?;
        let signable =
            SignableRequest::new("POST", url, headers.iter().copied(), SignableBody::Bytes(body.as_bytes()))?;
        let (signature, _) = sign(signable, &signing.into())?.into_parts();

        let mut post = crate::https_client().timeout(timeout).build()?.post(url).body(body);
        for (name, value) in headers.iter().copied().chain(signature.headers()) {
            post = post.header(name, value);
        }
        let answer = post.send().await.with_context(|| format!("cannot reach {service}"))?;
        let status = answer.status();
        let text = answer.text().await?;
        ensure!(status.is_success(), "{service} answered {status}: {text}");
        Ok(text)
    }
}
