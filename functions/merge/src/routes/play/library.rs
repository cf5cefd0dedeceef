//! Plays a file of the library.

use axum::http::HeaderMap;
use axum::response::Response;
use braidcast_http::{Explain, Problem};
use braidcast_jobs::{Signature, Source};
use braidcast_media::{Codec, Output, Presentation, SegmentIndex, Way, text};
use tokio::time::Instant;

use super::file::File;
use super::path::{PlayPath, check_segment};
use super::segment::SegmentRequest;
use crate::front::Front;
use crate::library::Video;
use crate::paths::{CLIPS, Edition};
use crate::playlist::{self, FileName, MEDIA_PLAYLIST, RenditionFile, TEXT_SUFFIX};
use crate::subtitles::{self, Origin};

pub async fn answer(
    front: &Front,
    key: &str,
    path: &PlayPath,
    request: &HeaderMap,
    deadline: Instant,
) -> Result<Response, Problem> {
    let source = front.library.find_playing(key, |source| Edition::names(&path.edition, source)).await?;
    let source = source.ok_or_else(|| Problem::gone(key))?;
    if path.rendition == CLIPS {
        return Ok(clip(front, &source, &path.file).await?.answer(request));
    }
    let video = front.library.describe(source, deadline).await?;
    if path.rendition.starts_with(subtitles::PREFIX) {
        return Ok(subtitle_file(front, &video, path, deadline).await?.answer(request));
    }
    let mut presentation = Presentation::of(&video.description, &front.ladder);
    if presentation.named(&path.rendition).is_none() {
        presentation.renditions.extend(presentation.qualities_in(Codec::Av1));
    }
    let rendition = path.rendition_in(&presentation, &Edition::of_file(&video), key)?;
    let FileName { file, is_counted } = FileName::parse(&path.file).ok_or_else(|| path.no_such_file())?;
    let description = &video.description;
    let best = || rendition.encoding().map(Output::Best).ok_or_else(|| path.no_such_file());
    let playlist = |reach| {
        let is_followed = is_counted && !rendition.is_audio();
        File::playlist(playlist::of_rendition(description, &presentation, rendition, reach, is_followed))
    };
    let init = async |output: Output| {
        let init = output.init().ok_or_else(|| path.no_such_file())?;
        Ok::<_, Problem>(File::of(rendition, front.scheduler.single(&video.source, init, 0, deadline).await?))
    };
    let segment = SegmentRequest { front, video: &video, rendition, is_counted, headers: request, deadline };
    let file = match (file, &rendition.way) {
        (RenditionFile::Playlist, _) => playlist(0),
        (RenditionFile::BestPlaylist(reach), _) => {
            let last = u64::from(reach).checked_sub(1).ok_or_else(|| path.no_such_file())?;
            playlist(check_segment(description.cuts_of(&best()?), last)? + 1)
        }
        (RenditionFile::Init, Way::Original(original)) => File::of(rendition, original.init.clone().into()),
        (RenditionFile::Init, _) => init(rendition.output().expect("it is encoded")).await?,
        (RenditionFile::BestInit, _) => init(best()?).await?,
        (RenditionFile::Segment(number), _) => return segment.own(number).await,
        (RenditionFile::BestSegment(number), _) => return segment.best(best()?, number).await,
    };
    Ok(file.answer(request))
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
