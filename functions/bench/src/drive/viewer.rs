//! An HTTP client that plays HLS, for benchmarks and tests.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use braidcast_http::{Access, AccessSettings};
use m3u8_rs::{AlternativeMedia, MasterPlaylist, VariantStream};
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};

/// The query of a player that decodes everything, on a screen without HDR.
pub const EVERY_CODEC: &str = "?codecs=hevc,vp9,av1,ac3,eac3,opus,flac";
/// The query of a player that takes no original.
pub const ONLY_ENCODED: &str = "?original=false";

/// A player retries a 503 for about this long.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Viewer {
    http: Client,
    pub base: Url,
    pub api_key: Option<String>,
    /// This query, such as [`ONLY_ENCODED`], is added to the URL of every master playlist.
    pub master_query: &'static str,
}

pub struct Rendition {
    pub name: String,
    pub url: Url,
    /// The master playlist lists a rendition either as a variant or as an alternative track.
    pub variant: Option<VariantStream>,
    pub alternative: Option<AlternativeMedia>,
}

pub struct Playlist {
    pub init: Url,
    /// Each segment's URL, and its duration in seconds.
    pub segments: Vec<(Url, f64)>,
}

/// This client loads no certificates, and so is quick to make.
pub fn loopback_client() -> Client {
    braidcast_aws::https_client().tls_certs_only([]).no_proxy().build().expect("it has nothing to load")
}

impl Viewer {
    pub fn new(base: &str) -> Result<Self> {
        Ok(Self { http: loopback_client(), base: base.parse()?, api_key: None, master_query: "" })
    }

    pub fn with_query(&self, master_query: &'static str) -> Self {
        Self { master_query, ..self.clone() }
    }

    /// `target` is a path or a whole URL.
    pub fn request(&self, method: Method, target: &str) -> RequestBuilder {
        let request = self.http.request(method, self.base.join(target).expect("the caller gave a valid target"));
        match &self.api_key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    pub async fn get(&self, target: impl AsRef<str>) -> Result<Vec<u8>> {
        let began = Instant::now();
        loop {
            let response = self.request(Method::GET, target.as_ref()).send().await?;
            match response.status() {
                StatusCode::OK => return Ok(response.bytes().await?.into()),
                StatusCode::SERVICE_UNAVAILABLE if began.elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(200)).await
                }
                status => bail!("{} answered {status}: {}", target.as_ref(), response.text().await?),
            }
        }
    }

    pub fn master_path(key: &str) -> String {
        braidcast_merge::master_path(
            &Access::new(&AccessSettings::default()).expect("the defaults are valid"),
            key,
            None,
        )
    }

    pub async fn master(&self, key: &str) -> Result<MasterPlaylist> {
        let text = self.get(Self::master_path(key) + self.master_query).await?;
        m3u8_rs::parse_master_playlist_res(&text).map_err(|error| anyhow!("a bad master playlist: {error}"))
    }

    /// Lists any original video, the qualities from the largest down, then the audio, and then any subtitles.
    pub async fn renditions(&self, key: &str) -> Result<Vec<Rendition>> {
        let MasterPlaylist { mut variants, alternatives, .. } = self.master(key).await?;
        let pixels = |variant: &VariantStream| variant.resolution.map(|size| size.width * size.height);
        variants.sort_by_key(|variant| Reverse((variant.uri.contains("/original/"), pixels(variant))));
        let variants = variants.into_iter().map(|variant| (variant.uri.clone(), Some(variant), None));
        let alternatives = alternatives.into_iter().filter_map(|track| Some((track.uri.clone()?, None, Some(track))));
        let mut renditions: Vec<Rendition> = Vec::new();
        for (uri, variant, alternative) in variants.chain(alternatives) {
            let name = uri.rsplit('/').nth(1).context("a playlist lies in its rendition's folder")?;
            // A variant is listed once for each audio group.
            if variant.is_none() || renditions.iter().all(|listed| listed.name != name) {
                renditions.push(Rendition { name: name.into(), url: self.base.join(&uri)?, variant, alternative });
            }
        }
        Ok(renditions)
    }

    pub async fn text(&self, target: impl AsRef<str>) -> Result<String> {
        Ok(String::from_utf8(self.get(target).await?)?)
    }

    pub async fn playlist(&self, rendition: &Rendition) -> Result<Playlist> {
        let text = self.get(&rendition.url).await?;
        let listed = m3u8_rs::parse_media_playlist_res(&text).map_err(|error| anyhow!("a bad playlist: {error}"))?;
        let init = listed.segments.iter().find_map(|segment| segment.map.as_ref()).context("it has no init segment")?;
        let segments = listed.segments.iter().map(|each| Ok((rendition.url.join(&each.uri)?, each.duration.into())));
        Ok(Playlist { init: rendition.url.join(&init.uri)?, segments: segments.collect::<Result<_>>()? })
    }

    /// Fetches a whole rendition in order, and returns it as one MP4.
    pub async fn watch(&self, rendition: &Rendition) -> Result<Vec<u8>> {
        let playlist = self.playlist(rendition).await?;
        let mut whole = self.get(&playlist.init).await?;
        for (segment, _) in &playlist.segments {
            whole.extend(self.get(segment).await?);
        }
        Ok(whole)
    }

    /// Measures the seconds from asking for a video to holding one segment of it. `choose` is given the number of
    /// segments, and returns the index of that one.
    pub async fn time_to_segment(
        &self,
        key: &str,
        rendition: usize,
        choose: impl FnOnce(usize) -> usize,
    ) -> Result<f64> {
        let began = Instant::now();
        let playlist = self.playlist(&self.renditions(key).await?[rendition]).await?;
        self.get(&playlist.init).await?;
        self.get(&playlist.segments[choose(playlist.segments.len())].0).await?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// Adds up the lines of `/metrics` that start with `braidcast_` and then `series`.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        let text = self.text("metrics").await?;
        let lines =
            text.lines().filter(|line| line.strip_prefix("braidcast_").is_some_and(|rest| rest.starts_with(series)));
        Ok(lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }
}

impl Rendition {
    pub fn is_original(&self) -> bool {
        self.name.ends_with("original")
    }

    /// Returns a video rendition's size, such as `640x360`.
    pub fn resolution(&self) -> Option<String> {
        Some(self.variant.as_ref()?.resolution?.to_string())
    }
}
