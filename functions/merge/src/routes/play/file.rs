//! Turns a playlist or a segment into an HTTP response.

use std::ops::RangeInclusive;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use braidcast_http::Problem;
use braidcast_media::Rendition;
use bytes::Bytes;

use crate::playlist;

const MODEL_HEADER: &str = "x-braidcast-model";
const IMMUTABLE: &str = "public, max-age=31536000, immutable";
/// A CDN refetches once a second for all its viewers. Browsers keep no copy, because a stale one would delay playback.
const BRIEFLY: &str = "public, max-age=0, s-maxage=1";

pub struct File {
    pub kind: &'static str,
    pub body: Bytes,
    /// Whether this is a live playlist, the only kind of file that changes.
    pub grows: bool,
    /// The version of the model that scheduled it.
    pub model: Option<String>,
}

impl File {
    pub fn new(kind: &'static str, body: Bytes) -> Self {
        Self { kind, body, grows: false, model: None }
    }

    pub fn playlist(text: String) -> Self {
        Self::new(playlist::CONTENT_TYPE, text.into())
    }

    /// A media segment or an init segment.
    pub fn of(rendition: &Rendition, body: Bytes) -> Self {
        Self::new(if rendition.is_audio() { "audio/mp4" } else { "video/mp4" }, body)
    }

    /// A segment that is made again may have other bytes, so the tag comes from the bytes themselves.
    fn entity_tag(&self) -> String {
        format!("\"{:x}-{:08x}\"", self.body.len(), crc32fast::hash(&self.body))
    }

    /// Handles conditional and range requests as in RFC 9110. Safari plays a plain MP4 only if the server supports
    /// ranges.
    pub fn answer(self, request: &HeaderMap) -> Response {
        let tag = self.entity_tag();
        let Self { kind, body, grows, model } = self;
        let names_it = |condition, is_weak_enough: bool| {
            let tags = request.get(condition)?.to_str().unwrap_or_default().split(',').map(str::trim);
            let mut tags = tags.map(|each| if is_weak_enough { each.trim_start_matches("W/") } else { each });
            Some(tags.any(|each| each == tag || each == "*"))
        };
        if names_it(header::IF_MATCH, false) == Some(false) {
            return Problem::new(StatusCode::PRECONDITION_FAILED, "it has other bytes by now").into_response();
        }
        let keep = if grows { BRIEFLY } else { IMMUTABLE };
        let caching = [(header::CACHE_CONTROL, keep), (header::ETAG, &tag)];
        if names_it(header::IF_NONE_MATCH, true) == Some(true) {
            return (StatusCode::NOT_MODIFIED, caching).into_response();
        }
        let content = [(header::CONTENT_TYPE, kind), (header::ACCEPT_RANGES, "bytes")];
        let model = model.map(|model| [(MODEL_HEADER, model)]);
        let is_unchanged = request.get(header::IF_RANGE).is_none_or(|held| *held == tag);
        match single_range(request, body.len()) {
            Some(range) if is_unchanged => {
                let part = [(header::CONTENT_RANGE, format!("bytes {}-{}/{}", range.start(), range.end(), body.len()))];
                (StatusCode::PARTIAL_CONTENT, model, caching, content, part, body.slice(range)).into_response()
            }
            _ => (model, caching, content, body).into_response(),
        }
    }
}

/// A server may ignore a range that it cannot meet, and send everything.
fn single_range(request: &HeaderMap, length: usize) -> Option<RangeInclusive<usize>> {
    if length == 0 {
        return None;
    }
    let ranges = http_range_header::parse_range_header(request.get(header::RANGE)?.to_str().ok()?).ok()?;
    match &ranges.validate(length as u64).ok()?[..] {
        [range] => Some(*range.start() as usize..=*range.end() as usize),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn any_range_gets_the_bytes_that_its_answer_names_or_else_all() {
        let mut random = fastrand::Rng::with_seed(13);
        let parts = ["", "0", "1", "7", "19", "20", "18446744073709551615", "99999999999999999999", "x", "3,5"];
        for _ in 0..3000 {
            let body: Bytes = (0..random.choice([0, 1, 20]).unwrap()).collect();
            let range = format!("bytes={}-{}", random.choice(parts).unwrap(), random.choice(parts).unwrap());
            let request = HeaderMap::from_iter([(header::RANGE, range.parse().unwrap())]);
            let (head, sent) = File::new("video/mp4", body.clone()).answer(&request).into_parts();
            let sent = axum::body::to_bytes(sent, usize::MAX).await.unwrap();
            match head.headers.get(header::CONTENT_RANGE) {
                // Each byte is its own offset.
                Some(named) => assert_eq!(*named, format!("bytes {}-{}/{}", sent[0], sent[sent.len() - 1], body.len())),
                None => assert_eq!((head.status, sent), (StatusCode::OK, body), "{range}"),
            }
        }
    }
}
