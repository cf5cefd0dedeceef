//! Everything below the master playlist. A viewer can reach only the ladder's qualities from here.

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use braidcast_http::play_path::{NO_TOKEN, decode_name};
use braidcast_http::{PathParams, Problem};
use braidcast_jobs::{How, Signature, Source};
use braidcast_media::{Description, Output, Rendition};
use braidcast_storage::StoreError;
use braidcast_telemetry::metrics::Metric;
use bytes::Bytes;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use utoipa::IntoParams;

use crate::file::File;
use crate::limits::PLAYBACK_PATIENCE;
use crate::routes::App;
use crate::{Front, Served, paths, playlist, subtitles};
use braidcast_http::Explain;
use braidcast_jobs::Data;
use braidcast_live::StreamName;

/// Where the CDN puts the token that it takes out of the cache key.
const TOKEN_HEADER: &str = "x-braidcast-token";
const STORE_GRACE: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PlayPath {
    /// A viewer token, or `-`.
    token: String,
    /// The video's key in unpadded base64url.
    video: String,
    pub(crate) edition: String,
    /// The name of a quality, of a track of sound or subtitles, or `clips`.
    pub(crate) rendition: String,
    pub(crate) file: String,
}

/// Fetch a media playlist, a segment or a clip
///
/// Follow the URLs that the master playlist and `/v1/transcode` give; do not build them.
#[utoipa::path(get, path = "/v1/play/{token}/{video}/{edition}/{rendition}/{file}", params(PlayPath), security(()), responses((status = 200)))]
pub async fn play(
    State(App(front)): State<App>,
    PathParams(path): PathParams<PlayPath>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let deadline = Instant::now() + PLAYBACK_PATIENCE;
    // A cache that goes by the path alone must not pass this answer on to a request without the header.
    let vary = (path.token == NO_TOKEN && headers.contains_key(TOKEN_HEADER)).then_some([(header::VARY, TOKEN_HEADER)]);
    // Waiting for a job ends by itself; this is for a store that does not answer.
    let answer = timeout_at(deadline + STORE_GRACE, answer(&front, path, headers, deadline)).await;
    Ok((vary, answer.map_err(|_| StoreError::unavailable("it is too slow")).explain("")??).into_response())
}

async fn answer(front: &Front, path: PlayPath, headers: HeaderMap, deadline: Instant) -> Result<Response, Problem> {
    let key = decode_name(&path.video).ok_or_else(|| Problem::not_found("the path does not name a video"))?;
    let token = Some(path.token.as_str()).filter(|token| *token != NO_TOKEN);
    // With no headers to look at: an answer that any cache may keep must not depend on `Authorization`.
    front.access.viewer(token.or_else(|| headers.get(TOKEN_HEADER)?.to_str().ok()), &HeaderMap::new(), &key)?;
    let file = match StreamName::of_key(&key) {
        Some(name) => front.live_file(&name, &path, deadline).await?,
        None => front.library_file(&key, &path, deadline).await?,
    };
    Ok(file.answer(&headers))
}

pub fn no_such_file(file: &str) -> Problem {
    Problem::not_found(format_args!("there is no file {file:?}"))
}

pub fn numbered(file: &str, suffix: &str) -> Result<u64, Problem> {
    file.strip_suffix(suffix).and_then(|number| number.parse().ok()).ok_or_else(|| no_such_file(file))
}

pub fn check_segment(description: &Description, segment: u64) -> Result<u32, Problem> {
    let count = description.grid.segment_count();
    let past_the_end =
        || Problem::not_found(format_args!("segment {segment} is past the end: there are {count}, counted from 0"));
    u32::try_from(segment).ok().filter(|segment| *segment < count).ok_or_else(past_the_end)
}

pub fn find_rendition<'a>(
    description: &'a Description,
    key: &str,
    name: &str,
) -> Result<(Output, &'a Rendition), Problem> {
    let found = description.renditions().find(|(_, rendition)| rendition.name == name);
    found.ok_or_else(|| Problem::not_found(format_args!("{key:?} has no rendition {name:?}")))
}

impl Front {
    async fn library_file(&self, key: &str, path: &PlayPath, deadline: Instant) -> Result<File, Problem> {
        let source = self.find(key).await?.filter(|source| source.edition().short() == path.edition);
        let source = source.ok_or_else(|| Problem::gone(key))?;
        if path.rendition == paths::CLIPS {
            return Ok(File::new("video/mp4", self.clip(&source, &path.file).await?));
        }
        let description = self.describe(&source, deadline).await?;
        if path.rendition.starts_with(subtitles::PREFIX) {
            return self.subtitle_file(&source, &description, path, deadline).await;
        }
        let (output, rendition) = find_rendition(&description, key, &path.rendition)?;
        match path.file.as_str() {
            playlist::MEDIA_PLAYLIST => Ok(File::playlist(playlist::media(&description, &output))),
            playlist::INIT_SEGMENT => Ok(File::of(output, rendition.init.clone().into())),
            file => {
                let segment = check_segment(&description, numbered(file, playlist::SEGMENT_SUFFIX)?)?;
                self.segment_file(&source, &description, output, segment, deadline).await
            }
        }
    }

    pub(crate) async fn segment_file(
        &self,
        source: &Source,
        description: &Description,
        output: Output,
        segment: u32,
        deadline: Instant,
    ) -> Result<File, Problem> {
        let (bytes, model) = self.segment(source, description, output, segment, deadline).await?;
        Ok(File { model, ..File::of(output, bytes) })
    }

    /// A segment of a rendition and, unless it was in the cache, the version of the model that scheduled it.
    pub async fn segment(
        &self,
        source: &Source,
        description: &Description,
        output: Output,
        segment: u32,
        deadline: Instant,
    ) -> Result<(Bytes, Option<String>), Problem> {
        let data = Data::of(source, &output, segment);
        let ((bytes, how), model) = match self.jobs.blobs.get(&data.blob_key(&output)).await.explain(&source.key)? {
            Some(bytes) => {
                // Before answering, because Lambda freezes a function that has answered.
                self.top_up(source, description, output, segment + 1).await;
                ((bytes, How::Cached), None)
            }
            None => {
                let plan = self.plan(&data, description).await;
                let wants = self.wants(&plan, source, description, output, segment).await;
                (
                    self.jobs.fetch(&data, &wants, plan.planner(), deadline).await.explain(&source.key)?,
                    Some(plan.name()),
                )
            }
        };
        Metric::Segments.record(["started", "joined", "cached"][how as usize], 1.0);
        (self.on_served)(Served { data: &data, output, how });
        Ok((bytes, model))
    }

    async fn clip(&self, source: &Source, file: &str) -> Result<Bytes, Problem> {
        let missing =
            || Problem::not_found("there is no such clip, or the cache has dropped it: ask /v1/transcode again");
        let task: Signature = file.strip_suffix(".mp4").and_then(|name| name.parse().ok()).ok_or_else(missing)?;
        self.jobs.blobs.get(&source.blob_key(task)).await.explain(&source.key)?.ok_or_else(missing)
    }
}
