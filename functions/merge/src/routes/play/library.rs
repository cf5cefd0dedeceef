//! Plays a file of the library.

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use braidcast_http::{Explain, Problem};
use braidcast_jobs::{Signature, Source};
use braidcast_media::{Output, Presentation, Rendition, SegmentIndex, Way, text};
use tokio::time::Instant;

use super::file::File;
use super::path::{PlayPath, check_segment};
use crate::front::{Front, Served};
use crate::library::Video;
use crate::originals::OriginalSegment;
use crate::paths::{CLIPS, Edition};
use crate::playlist::{self, INIT_SEGMENT, MEDIA_PLAYLIST, SEGMENT_SUFFIX, TEXT_SUFFIX};
use crate::subtitles::{self, Origin};

/// A skimmed file is scanned whole once a viewer has got this far. Any sooner, the scan would slow their start.
const SCAN_FROM_SEGMENT: u32 = 3;
/// The store's signed URL stays valid for longer than this, so caches may keep the redirect.
const KEEP_REDIRECT: &str = "public, max-age=300";

pub async fn answer(
    front: &Front,
    key: &str,
    path: &PlayPath,
    request: &HeaderMap,
    deadline: Instant,
) -> Result<Response, Problem> {
    let current = front.library.find(key).await?.ok_or_else(|| Problem::gone(key))?;
    let sources = [current.scanned_whole(), current];
    let source =
        sources.into_iter().rfind(|source| Edition::names(&path.edition, source)).ok_or_else(|| Problem::gone(key))?;
    if path.rendition == CLIPS {
        return Ok(clip(front, &source, &path.file).await?.answer(request));
    }
    let video = front.library.describe(source, deadline).await?;
    if path.rendition.starts_with(subtitles::PREFIX) {
        return Ok(subtitle_file(front, &video, path, deadline).await?.answer(request));
    }
    let presentation = Presentation::of(&video.description, &front.ladder);
    let rendition = path.rendition_in(&presentation, &Edition::of_file(&video), key)?;
    let file = match (path.file.as_str(), &rendition.way) {
        (MEDIA_PLAYLIST, _) => File::playlist(playlist::of_rendition(&presentation, rendition)),
        (INIT_SEGMENT, Way::Original(original)) => File::of(rendition, original.init.clone().into()),
        (INIT_SEGMENT, Way::Fast(output)) => {
            let init = output.init().ok_or_else(|| path.no_such_file())?;
            File::of(rendition, front.scheduler.single(&video.source, init, 0, deadline).await?)
        }
        _ => {
            let number = check_segment(&rendition.cuts, path.number(SEGMENT_SUFFIX)?)?;
            return segment(front, &video, rendition, SegmentIndex(number), request, deadline).await;
        }
    };
    Ok(file.answer(request))
}

async fn segment(
    front: &Front,
    video: &Video,
    rendition: &Rendition,
    segment: SegmentIndex,
    request: &HeaderMap,
    deadline: Instant,
) -> Result<Response, Problem> {
    let Video { source, description } = video;
    let served = |cache_status| (front.on_served)(Served { video, rendition, segment, cache_status });
    match &rendition.way {
        Way::Original(original) => {
            let made = front.originals.segment(source, original, segment, deadline).await?;
            served(None);
            Ok(match made {
                OriginalSegment::Bytes(bytes) => File::of(rendition, bytes).answer(request),
                OriginalSegment::At(url) => {
                    ([(header::CACHE_CONTROL, KEEP_REDIRECT)], Redirect::temporary(&url)).into_response()
                }
            })
        }
        Way::Fast(output) => {
            let fetched = front.scheduler.segment(source, description, *output, segment.0, deadline).await?;
            served(Some(fetched.cache_status));
            if description.is_provisional && segment.0 >= SCAN_FROM_SEGMENT {
                front.scheduler.scan_whole(source).await;
            }
            Ok(File { model: fetched.model, ..File::of(rendition, fetched.bytes) }.answer(request))
        }
    }
}

async fn clip(front: &Front, source: &Source, file: &str) -> Result<File, Problem> {
    let missing = || Problem::not_found("there is no such clip, or the cache has dropped it: ask /v1/transcode again");
    let task: Signature = file.strip_suffix(".mp4").and_then(|name| name.parse().ok()).ok_or_else(missing)?;
    let bytes = front.jobs.blobs.get(&source.blob_key(task)).await.explain(source.video())?;
    Ok(File::new("video/mp4", bytes.ok_or_else(missing)?))
}

async fn subtitle_file(
    front: &Front,
    Video { source, description }: &Video,
    path: &PlayPath,
    deadline: Instant,
) -> Result<File, Problem> {
    let subtitles = front.subtitle_files.named(source.video(), description, &path.rendition).await?;
    let windows = description.grid.for_text();
    if path.file == MEDIA_PLAYLIST {
        return Ok(File::playlist(playlist::of_subtitles(&windows)));
    }
    let window = check_segment(&windows, path.number(TEXT_SUFFIX)?)?;
    let body = match subtitles.origin {
        Origin::Inside(number) => front.scheduler.single(source, Output::Text(number), window, deadline).await?,
        Origin::Beside { key, fault: Some(fault), .. } => return Err(Problem::unplayable(&key, &fault)),
        Origin::Beside { key, file, .. } => {
            let cues = front.subtitle_files.cues(&path.rendition, &key, &file).await.explain(source.video())?;
            let cues = cues.map_err(|fault| Problem::unplayable(&key, &fault))?;
            text::webvtt(&cues, windows.span(SegmentIndex(window))).into()
        }
    };
    Ok(File::new("text/vtt; charset=utf-8", body))
}
