//! Blobs in an S3 bucket, or in a store that is compatible with S3.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::config::{RequestChecksumCalculation, ResponseChecksumValidation};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::get_object::GetObjectOutput;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::presigning::PresigningConfig;
use braidcast_storage::{BlobInfo, BlobReader, Blobs, Created, Page, Result, StoreError};
use bytes::Bytes;
use tokio::sync::Semaphore;

const DOWNLOAD_URL_LIFETIME: Duration = Duration::from_secs(3600);
/// S3 answers 409 while another conditional write of the key is in flight, and asks for another try.
const MAX_CREATE_CONFLICTS: u32 = 5;
const MAX_KEYS_PER_PAGE: usize = 1000;

/// Limits how many whole blobs are read at once. Otherwise a burst of requests would hold all their blobs in memory
/// before any was answered.
static WHOLE_READS: Semaphore = Semaphore::const_new(64);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct S3Location {
    pub bucket: String,
    /// This is empty or ends in a slash.
    pub prefix: String,
}

impl FromStr for S3Location {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let path = text.strip_prefix("s3://").filter(|path| !path.is_empty() && !path.starts_with('/'));
        let path = path.ok_or("an S3 address looks like s3://BUCKET/PREFIX")?;
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        let slash = if prefix.is_empty() || prefix.ends_with('/') { "" } else { "/" };
        Ok(Self { bucket: bucket.into(), prefix: format!("{prefix}{slash}") })
    }
}

pub struct S3 {
    client: Client,
    location: S3Location,
}

impl S3 {
    pub fn new(config: &SdkConfig, location: S3Location) -> Self {
        // S3-compatible stores seldom have a DNS name for each bucket, or support the newest checksums.
        let compatible = config.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
        let config = aws_sdk_s3::config::Builder::from(config)
            .force_path_style(compatible)
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        Self { client: Client::from_conf(config.build()), location }
    }

    fn key(&self, key: &str) -> String {
        format!("{}{key}", self.location.prefix)
    }
}

fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

fn unavailable(error: impl std::error::Error) -> StoreError {
    crate::unavailable("S3", error)
}

fn denied(key: &str) -> StoreError {
    StoreError::Refused { key: key.into(), reason: "may not be read with the service's credentials" }
}

async fn body(object: GetObjectOutput) -> Result<Bytes> {
    Ok(object.body.collect().await.map_err(unavailable)?.into_bytes())
}

#[async_trait]
impl BlobReader for S3 {
    async fn head(&self, key: &str) -> Result<Option<BlobInfo>> {
        match self.client.head_object().bucket(&self.location.bucket).key(self.key(key)).send().await {
            Ok(object) => {
                let size = object.content_length.unwrap_or_default() as u64;
                Ok(Some(BlobInfo { size, version: object.e_tag.unwrap_or_default() }))
            }
            Err(error) if status(&error) == Some(404) => Ok(None),
            // An answer to HEAD has no body, so there is no error code to check.
            Err(error) if status(&error) == Some(403) => Err(denied(key)),
            Err(error) => Err(unavailable(error)),
        }
    }

    async fn read(&self, key: &str, version: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        // An HTTP range cannot be empty, so an empty range asks for one byte.
        let header = format!("bytes={}-{}", range.start, range.end.saturating_sub(1).max(range.start));
        let get = self.client.get_object().bucket(&self.location.bucket).key(self.key(key));
        match get.range(header).set_if_match(version.map(Into::into)).send().await {
            Ok(_) if range.is_empty() => Ok(Bytes::new()),
            Ok(object) => body(object).await,
            Err(error) => match status(&error) {
                Some(416) => Ok(Bytes::new()),
                Some(404 | 412) => Err(StoreError::Gone(key.into())),
                _ if error.code() == Some("AccessDenied") => Err(denied(key)),
                _ if error.code() == Some("InvalidObjectState") => Err(StoreError::Refused {
                    key: key.into(),
                    reason: "is archived, and must be restored before it can be read",
                }),
                _ => Err(unavailable(error)),
            },
        }
    }

    async fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Page<String>> {
        let list = self.client.list_objects_v2().bucket(&self.location.bucket).prefix(self.key(prefix));
        let list =
            list.set_start_after(after.map(|after| self.key(after))).max_keys(limit.min(MAX_KEYS_PER_PAGE) as i32);
        // A page that held only delete markers comes back empty. It has no key to continue from, so it is skipped.
        let mut pages = list.into_paginator().send();
        let page = loop {
            match pages.try_next().await.map_err(unavailable)? {
                Some(page) if page.contents().is_empty() => {}
                page => break page.unwrap_or_else(|| ListObjectsV2Output::builder().build()),
            }
        };
        let keys = page.contents().iter().filter_map(|object| object.key()?.strip_prefix(&self.location.prefix));
        let items: Vec<String> = keys.map(Into::into).collect();
        let next = if page.is_truncated == Some(true) { items.last().cloned() } else { None };
        Ok(Page { items, next })
    }
}

#[async_trait]
impl Blobs for S3 {
    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let _permit = WHOLE_READS.acquire().await;
        match self.client.get_object().bucket(&self.location.bucket).key(self.key(key)).send().await {
            Ok(object) => body(object).await.map(Some),
            Err(error) if error.code() == Some("NoSuchKey") => Ok(None),
            Err(error) => Err(unavailable(error)),
        }
    }

    async fn create(&self, key: &str, bytes: Bytes) -> Result<Created> {
        let mut conflicts = 0;
        loop {
            let put = self.client.put_object().bucket(&self.location.bucket).key(self.key(key));
            match put.if_none_match("*").body(bytes.clone().into()).send().await {
                Ok(_) => return Ok(Created::Now),
                Err(error) if status(&error) == Some(412) => return Ok(Created::Earlier),
                Err(error) if status(&error) == Some(409) && conflicts < MAX_CREATE_CONFLICTS => conflicts += 1,
                Err(error) => return Err(unavailable(error)),
            }
            tokio::time::sleep(Duration::from_millis(25) * conflicts).await;
        }
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let delete = self.client.delete_object().bucket(&self.location.bucket).key(self.key(key));
        delete.send().await.map(drop).map_err(unavailable)
    }

    async fn download_url(&self, key: &str) -> Result<Option<String>> {
        let lifetime = PresigningConfig::expires_in(DOWNLOAD_URL_LIFETIME).expect("it is under a week");
        let get = self.client.get_object().bucket(&self.location.bucket).key(self.key(key));
        let get = get.response_content_type("video/mp4");
        Ok(Some(get.presigned(lifetime).await.map_err(unavailable)?.uri().into()))
    }
}
