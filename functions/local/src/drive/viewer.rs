use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use braidcast_http::{Access, AccessSettings};
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};

/// A player retries a 503 for about this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// An HTTP client that knows just enough HLS.
#[derive(Clone)]
pub struct Viewer {
    http: Client,
    pub base: Url,
    pub api_key: Option<String>,
}

pub struct Rendition {
    pub name: String,
    pub url: Url,
    /// Its line in the master playlist.
    pub tag: String,
}

pub struct Playlist {
    pub init: Url,
    /// Each with its duration in seconds.
    pub segments: Vec<(Url, f64)>,
}

/// It loads no certificates, and so is quick to make.
pub fn loopback_client() -> Client {
    braidcast_aws::https_client().tls_certs_only([]).no_proxy().build().expect("it has nothing to load")
}

impl Viewer {
    pub fn new(base: &str) -> Result<Self> {
        Ok(Self { http: loopback_client(), base: base.parse()?, api_key: None })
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

    /// The qualities, largest first, then the sound, and then any subtitles.
    pub async fn renditions(&self, key: &str) -> Result<Vec<Rendition>> {
        let master = self.text(Self::master_path(key)).await?;
        let lines: Vec<&str> = master.lines().collect();
        let variants =
            lines.windows(2).filter(|pair| pair[0].starts_with("#EXT-X-STREAM-INF:")).map(|pair| (pair[0], pair[1]));
        let sound = lines
            .iter()
            .filter(|line| line.starts_with("#EXT-X-MEDIA:"))
            .filter_map(|line| Some((*line, attribute(line, "URI")?)));
        let rendition = |(tag, uri): (&str, &str)| {
            let name = uri.rsplit('/').nth(1).context("a playlist lies in its rendition's folder")?;
            Ok(Rendition { name: name.into(), url: self.base.join(uri)?, tag: tag.into() })
        };
        variants.chain(sound).map(rendition).collect()
    }

    pub async fn text(&self, target: impl AsRef<str>) -> Result<String> {
        Ok(String::from_utf8(self.get(target).await?)?)
    }

    pub async fn playlist(&self, rendition: &Rendition) -> Result<Playlist> {
        let text = self.text(&rendition.url).await?;
        let lines: Vec<&str> = text.lines().collect();
        let init = lines.iter().find_map(|line| attribute(line, "URI")).context("the playlist has no init segment")?;
        let segments = lines
            .windows(2)
            .filter_map(|pair| Some((pair[1], pair[0].strip_prefix("#EXTINF:")?.trim_end_matches(','))));
        let segments = segments.map(|(uri, seconds)| Ok((rendition.url.join(uri)?, seconds.parse()?)));
        Ok(Playlist { init: rendition.url.join(init)?, segments: segments.collect::<Result<_>>()? })
    }

    /// A whole rendition, fetched in order, as one MP4.
    pub async fn watch(&self, rendition: &Rendition) -> Result<Vec<u8>> {
        let playlist = self.playlist(rendition).await?;
        let mut whole = self.get(&playlist.init).await?;
        for (segment, _) in &playlist.segments {
            whole.extend(self.get(segment).await?);
        }
        Ok(whole)
    }

    /// The seconds from asking for a video to holding a segment of one rendition, which `choose` picks from
    /// their number.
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

    /// The sum of the series on `/metrics` that start with `series`, after the product's prefix.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        let text = self.text("metrics").await?;
        let lines =
            text.lines().filter(|line| line.strip_prefix("braidcast_").is_some_and(|rest| rest.starts_with(series)));
        Ok(lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }
}

impl Rendition {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        attribute(&self.tag, name)
    }
}

fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    let mut quoted = false;
    let mut pairs = tag.split_once(':')?.1.split(move |letter| {
        quoted ^= letter == '"';
        letter == ',' && !quoted
    });
    pairs.find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"')))
}
