//! Answers a request for a video or audio segment of a file, in any of the three ways.

use std::ops::Range;

use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Redirect, Response};
use braidcast_http::{Explain, Problem};
use braidcast_jobs::{CacheStatus, JobInput};
use braidcast_media::{Output, Rendition, SegmentIndex, Way};
use braidcast_telemetry::metrics::Metric;
use futures::future::try_join_all;
use tokio::time::Instant;

use super::file::File;
use super::path::check_segment;
use crate::front::{Front, Served};
use crate::library::Video;
use crate::transit::Delivery;

/// A skimmed file is scanned whole once a viewer has got this far. Any sooner, the scan would slow their start.
const SCAN_FROM_SEGMENT: u32 = 3;
/// This is for a redirect, whose signed URL stays valid for longer, and for a stand-in, which a best segment replaces.
const KEEP_A_WHILE: HeaderValue = HeaderValue::from_static("public, max-age=300");
/// A request that a CDN answered could not be counted.
const KEEP_IN_THE_BROWSER: HeaderValue = HeaderValue::from_static("private, max-age=300");

pub struct SegmentRequest<'a> {
    pub front: &'a Front,
    pub video: &'a Video,
    /// It is an original or a fast rendition. Best segments lie in the folder of their fast one.
    pub rendition: &'a Rendition,
    pub is_counted: bool,
    pub headers: &'a HeaderMap,
    pub deadline: Instant,
}

impl SegmentRequest<'_> {
    pub async fn own(&self, number: u64) -> Result<Response, Problem> {
        let Self { front, video: Video { source, description }, rendition, deadline, .. } = *self;
        let segment = SegmentIndex(check_segment(&rendition.cuts, number)?);
        let answer = async {
            if let Way::Original(original) = &rendition.way {
                let delivery = front.originals.segment(source, original, segment, deadline).await?;
                self.note_served(segment, false, None);
                return Ok(self.deliver(delivery));
            }
            let output = rendition.output().expect("it is encoded");
            let fetched = front.scheduler.segment(source, description, output, segment.0, deadline).await?;
            self.note_served(segment, false, Some(fetched.cache_status));
            if description.is_provisional && segment.0 >= SCAN_FROM_SEGMENT {
                front.scheduler.scan_whole(source).await;
            }
            Ok(File { model: fetched.model, ..File::of(rendition, fetched.bytes) }.answer(self.headers))
        };
        self.counting(rendition.cuts.slots(segment), answer).await
    }

    /// A viewer never waits for a best segment to be made.
    pub async fn best(&self, output: Output, number: u64) -> Result<Response, Problem> {
        let Self { front, video: Video { source, description }, .. } = *self;
        let segment = SegmentIndex(check_segment(&description.long_cuts, number)?);
        let slots = description.long_cuts.slots(segment);
        let input = JobInput::of(source, &output, segment.0);
        let answer = async {
            let key = input.blob_key(&output);
            let Some(bytes) = front.jobs.blobs.get(&key).await.explain(source.video())? else {
                return self.stand_in(&input, output, segment).await;
            };
            Metric::Segments.record("best", 1.0);
            self.note_served(segment, true, Some(CacheStatus::Cached));
            if segment.0 + 1 < description.long_cuts.segment_count() {
                self.look_ahead(output, segment.0 + 1).await;
            }
            Ok(self.deliver(front.transit.deliver_blob(&key, bytes).await?))
        };
        self.counting(slots.clone(), answer).await
    }

    /// If the next best segment is missing, the viewer will need the fast ones there, so the first of those is started.
    async fn look_ahead(&self, best: Output, next: u32) {
        let Self { front, video: Video { source, description }, rendition, .. } = *self;
        let next_key = JobInput::of(source, &best, next).blob_key(&best);
        if let (Ok(None), Some(fast)) = (front.jobs.blobs.head(&next_key).await, rendition.output()) {
            let first = description.grid.segments_from(description.long_cuts.slots(SegmentIndex(next))).start;
            front.scheduler.look_ahead(source, description, fast, first).await;
        }
    }

    /// Joins the fast segments that cover the same slots. They fit the same init segment.
    async fn stand_in(&self, input: &JobInput, best: Output, segment: SegmentIndex) -> Result<Response, Problem> {
        let Self { front, video, rendition, deadline, .. } = *self;
        let Video { source, description } = video;
        let fast = rendition.output().expect("it is encoded");
        let fetch = async |number| {
            let fetched = front.scheduler.segment(source, description, fast, number, deadline).await?;
            self.note_served(SegmentIndex(number), false, Some(fetched.cache_status));
            Ok::<_, Problem>(fetched.bytes)
        };
        let pieces = try_join_all(description.grid.segments_from(description.long_cuts.slots(segment)).map(fetch));
        let codec = best.encoding().expect("it is video").codec;
        let (pieces, ()) = tokio::join!(pieces, front.best.note_missing_segment(video, codec, segment));
        let delivery = front.transit.deliver(source, input.task_signature(&best), pieces?.concat().into()).await?;
        let mut response = self.deliver(delivery);
        response.headers_mut().insert(header::CACHE_CONTROL, KEEP_A_WHILE);
        Ok(response)
    }

    /// The count is made while the segment is fetched, so that it adds no wait.
    async fn counting(
        &self,
        slots: Range<u32>,
        answer: impl Future<Output = Result<Response, Problem>>,
    ) -> Result<Response, Problem> {
        if !self.is_counted || self.rendition.is_audio() {
            return answer.await;
        }
        let (answer, ()) = tokio::join!(answer, self.front.best.count_segment(self.video, self.rendition, slots));
        let mut response = answer?;
        response.headers_mut().insert(header::CACHE_CONTROL, KEEP_IN_THE_BROWSER);
        Ok(response)
    }

    fn note_served(&self, segment: SegmentIndex, is_best: bool, cache_status: Option<CacheStatus>) {
        (self.front.on_served)(Served { video: self.video, rendition: self.rendition, is_best, segment, cache_status });
    }

    fn deliver(&self, delivery: Delivery) -> Response {
        match delivery {
            Delivery::Bytes(bytes) => File::of(self.rendition, bytes).answer(self.headers),
            Delivery::At(url) => ([(header::CACHE_CONTROL, KEEP_A_WHILE)], Redirect::temporary(&url)).into_response(),
        }
    }
}
