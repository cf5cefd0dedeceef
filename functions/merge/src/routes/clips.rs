//! `POST /v1/transcode`: any outputs of one segment, each an MP4 that plays alone.

use std::fmt::Display;
use std::ops::RangeInclusive;

use axum::Json;
use axum::extract::State;
use braidcast_http::{Body, Explain, Operator, Problem};
use braidcast_jobs::{JobInput, Part};
use braidcast_media::limits::{OUTPUT_FPS, OUTPUT_KBPS, OUTPUT_SIDE};
use braidcast_media::{Codec, Encoding, FrameRate, Kbps, Output, RateControl, Rung, SegmentIndex, Size, VideoTrack};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::app::App;
use super::play::check_segment;
use crate::front::Front;
use crate::library::{Video, explain_probe};
use crate::limits::{API_PATIENCE, MAX_OUTPUTS_PER_REQUEST};
use crate::paths::{CLIPS, Edition};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TranscodeRequest {
    video: String,
    /// Counted from 0.
    segment: u64,
    outputs: Vec<Change>,
}

/// How one output differs from the source. Fields can be combined, and whatever is not given stays as in the source.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    /// If only one of `height` and `width` is given, the other follows from the aspect ratio.
    height: Option<u32>,
    width: Option<u32>,
    fps: Option<f64>,
    /// If omitted, the clip is encoded at constant quality.
    bitrate_kbps: Option<u32>,
    /// The default is the source's codec if that is one of these, and otherwise H.264.
    codec: Option<Codec>,
}

#[derive(Serialize, ToSchema)]
pub struct Transcoded {
    outputs: Vec<Clip>,
    /// The version of the model that scheduled them, or `simple-rule`.
    model: String,
}

#[derive(Serialize, ToSchema)]
struct Clip {
    url: String,
}

fn within<T: PartialOrd + Display>(name: &str, value: T, range: RangeInclusive<T>) -> Result<T, String> {
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(format!("`{name}` is {value}, and must be from {} to {}", range.start(), range.end()))
    }
}

impl Change {
    /// Returns the encoding in canonical form, so that equivalent requests share one task.
    fn apply(&self, source: &VideoTrack, source_rate: FrameRate) -> Result<Encoding, String> {
        let side = |name, given: Option<u32>| match given.map(|side| within(name, side, OUTPUT_SIDE)).transpose()? {
            Some(odd) if odd % 2 == 1 => Err(format!("`{name}` is {odd}, and must be even")),
            side => Ok(side),
        };
        let width = side("width", self.width)?;
        let height = side("height", self.height)?;
        let factor = |given: Option<u32>, own: u32| given.map(|given| f64::from(given) / f64::from(own));
        let scaled =
            source.size.scaled(factor(height, source.size.height).or(factor(width, source.size.width)).unwrap_or(1.0));
        let size = Size {
            width: within("width", width.unwrap_or(scaled.width), OUTPUT_SIDE)?,
            height: within("height", height.unwrap_or(scaled.height), OUTPUT_SIDE)?,
        };
        let rate = self
            .fps
            .map(|fps| within("fps", fps, OUTPUT_FPS))
            .transpose()?
            .map_or(source_rate, |fps| FrameRate::near(fps, 0.0002));
        let rate_control = match self.bitrate_kbps {
            Some(kbps) => RateControl::Average(Kbps(within("bitrate_kbps", kbps, OUTPUT_KBPS)?)),
            None => RateControl::Capped(Rung::usual_cap(size, rate)),
        };

        Ok(Encoding {
            size,
            rate,
            rate_control,
            codec: self.codec.or(Codec::named(&source.codec)).unwrap_or(Codec::H264),
        })
    }
}

/// Make outputs of one segment
///
/// Answers once all outputs are made. After 25 s it answers 503 and the work goes on. Repeat the request to rejoin it.
#[utoipa::path(post, path = "/v1/transcode", request_body = TranscodeRequest, responses((status = 200, body = Transcoded)))]
pub async fn transcode(
    State(App(front)): State<App>,
    operator: Operator,
    Body(request): Body<TranscodeRequest>,
) -> Result<Json<Transcoded>, Problem> {
    let deadline = Instant::now() + API_PATIENCE;
    let key = &request.video;
    if !(1..=MAX_OUTPUTS_PER_REQUEST).contains(&request.outputs.len()) {
        return Err(Problem::bad_request(format_args!("`outputs` must hold from 1 to {MAX_OUTPUTS_PER_REQUEST}")));
    }
    // A segment's number must mean the same in every request, so a provisional description will not do.
    let found = explain_probe(front.library.final_of(front.library.source(key).await?, deadline).await, key)?;
    let edition = Edition::of_file(&found);
    let Video { source, description } = found;
    let video = description.video.as_ref().ok_or_else(|| Problem::bad_request(format_args!("{key:?} has no video")))?;
    let input =
        JobInput { source, part: Part::Video(SegmentIndex(check_segment(&description.grid, request.segment)?)) };
    let output = |(at, change): (usize, &Change)| match change.apply(video, description.grid.rate) {
        Ok(encoding) => Ok(Output::Clip(encoding)),
        Err(fault) => Err(Problem::bad_request(format_args!("outputs[{at}]: {fault}"))),
    };
    let outputs = request.outputs.iter().enumerate().map(output).collect::<Result<Vec<_>, _>>()?;
    let model = front.scheduler.make_clips(&input, &description, &outputs, deadline).await?;

    let prefix = edition.prefix(&front.access, &front.access.grant(&operator, key), key);
    let outputs = try_join_all(outputs.iter().map(|output| clip_url(&front, &input, output, &prefix))).await?;
    Ok(Json(Transcoded { outputs, model }))
}

/// Returns our own URL for the clip or, if the clip is too large for a response, a URL straight to the store.
async fn clip_url(front: &Front, input: &JobInput, output: &Output, prefix: &str) -> Result<Clip, Problem> {
    let blobs = &front.jobs.blobs;
    let blob = input.blob_key(output);
    let video = input.source.video();
    if let Some(most) = front.ladder.max_segment_bytes
        && blobs.head(&blob).await.explain(video)?.is_some_and(|clip| clip.size > most)
        && let Some(url) = blobs.download_url(&blob).await.explain(video)?
    {
        return Ok(Clip { url });
    }
    Ok(Clip { url: format!("{prefix}/{CLIPS}/{}.mp4", input.task_signature(output)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(change: Change) -> Result<Encoding, String> {
        let size = Size { width: 1280, height: 720 };
        let source = VideoTrack {
            codec: "hevc".into(),
            size,
            hdr: None,
            rate: None,
            weights: vec![],
            original: Err(String::new()),
            gop_starts: vec![],
        };
        change.apply(&source, FrameRate::new(30000, 1001))
    }

    #[test]
    fn spelling_out_the_defaults_gives_the_same_task() {
        let spelt_out = Change {
            width: Some(640),
            height: Some(360),
            fps: Some(29.97),
            codec: Some(Codec::Hevc),
            bitrate_kbps: None,
        };
        assert_eq!(apply(spelt_out).unwrap(), apply(Change { height: Some(360), ..Change::default() }).unwrap());
    }
}
