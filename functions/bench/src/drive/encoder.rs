//! A stand-in for a live encoder.

use anyhow::{Context, Result, ensure};
use reqwest::{Method, RequestBuilder, Url};
use serde_json::Value;

use super::Viewer;

/// This is FFmpeg's default.
const PLAYLIST_ENTRIES: usize = 5;

/// Publishes to a live stream one upload at a time, in whatever order its caller likes.
pub struct Encoder {
    /// This client has no API key, because an encoder has only the stream key.
    client: Viewer,
    pub ingest_url: Url,
    /// The stream's video key, to pass to [`Viewer::renditions`].
    pub key: String,
}

impl Encoder {
    pub async fn create(operator: &Viewer, name: &str) -> Result<Self> {
        let request = operator.request(Method::POST, &format!("v1/live/{}", braidcast_http::escape_path(name)));
        let stream: Value = request.send().await?.error_for_status()?.json().await?;
        let text = |field: &str| stream[field].as_str().context("the answer is not a stream");
        Ok(Self {
            client: Viewer::new(operator.base.as_str())?,
            ingest_url: text("ingest_url")?.parse()?,
            key: text("key")?.into(),
        })
    }

    pub fn upload(&self, file: &str, bytes: impl Into<Vec<u8>>) -> RequestBuilder {
        let url = self.ingest_url.join(file).expect("the caller gave a file's name");
        self.client.request(Method::PUT, url.as_str()).body(bytes.into())
    }

    pub async fn put(&self, file: &str, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let response = self.upload(file, bytes).send().await?;
        ensure!(response.status().is_success(), "{file} was refused: {}", response.text().await?);
        Ok(())
    }

    /// Uploads the playlist that FFmpeg would send after `index{latest}.ts`.
    pub async fn list(&self, latest: usize, is_last: bool) -> Result<()> {
        let first = latest.saturating_sub(PLAYLIST_ENTRIES - 1);
        let entries: String = (first..=latest).map(|number| format!("#EXTINF:2.0,\nindex{number}.ts\n")).collect();
        let end = if is_last { "#EXT-X-ENDLIST\n" } else { "" };
        self.put(
            "index.m3u8",
            format!("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:{first}\n{entries}{end}"),
        )
        .await
    }

    /// Uploads a segment and then its playlist.
    pub async fn publish(&self, number: usize, segment: impl Into<Vec<u8>>, is_last: bool) -> Result<()> {
        self.put(&format!("index{number}.ts"), segment).await?;
        self.list(number, is_last).await
    }
}
