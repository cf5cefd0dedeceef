//! Plays a file of the library.

use braidcast_http::{Explain, Problem};
use braidcast_jobs::{Signature, Source};
use braidcast_media::{Description, Output, Presentation, SegmentIndex, text};
use tokio::time::Instant;

use super::file::File;
use super::path::{PlayPath, check_segment};
use crate::front::Front;
use crate::paths::{CLIPS, Edition};
use crate::playlist::{self, INIT_SEGMENT, MEDIA_PLAYLIST, SEGMENT_SUFFIX, TEXT_SUFFIX};
use crate::subtitles::{self, Origin};

pub async fn file(front: &Front, key: &str, path: &PlayPath, deadline: Instant) -> Result<File, Problem> {
    let source = front.library.find(key).await?.ok_or_else(|| Problem::gone(key))?;
    let edition = Edition::of_file(&source);
    if !edition.covers(&path.edition) {
        return Err(Problem::gone(key));
    }
    if path.rendition == CLIPS {
        return clip(front, &source, &path.file).await;
    }
    let description = front.library.describe(&source, deadline).await?;
    if path.rendition.starts_with(subtitles::PREFIX) {
        return subtitle_file(front, &source, &description, path, deadline).await;
    }
    let presentation = Presentation::of(&description, &front.ladder);
    let rendition = path.rendition_in(&presentation, &edition, key)?;
    match path.file.as_str() {
        MEDIA_PLAYLIST => Ok(File::playlist(playlist::of_rendition(&presentation, rendition))),
        INIT_SEGMENT => {
            let init = rendition.output.init().ok_or_else(|| path.no_such_file())?;
            Ok(File::of(rendition, front.scheduler.single(&source, init, 0, deadline).await?))
        }
        _ => {
            let segment = check_segment(&rendition.cuts, path.number(SEGMENT_SUFFIX)?)?;
            let (bytes, model) =
                front.scheduler.segment(&source, &description, rendition.output, segment, deadline).await?;
            Ok(File { model, ..File::of(rendition, bytes) })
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
    source: &Source,
    description: &Description,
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
