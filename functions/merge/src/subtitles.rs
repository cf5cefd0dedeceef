//! A video's subtitles: the tracks inside it, and the files beside it.

use std::sync::Arc;

use braidcast_http::{Explain, Problem};
use braidcast_jobs::Signature;
use braidcast_media::limits::MAX_TRACKS;
use braidcast_media::text::{self, Cue, FILE_EXTENSIONS};
use braidcast_media::{Description, Label};
use braidcast_storage::{BlobInfo, BlobReader, StoreError};
use futures::{StreamExt, TryStreamExt, stream};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::library::is_listed;
use crate::limits::{MAX_SUBTITLE_FILE_BYTES, MAX_VIDEOS_PER_PAGE};

/// The name of every subtitle rendition starts with this.
pub const PREFIX: &str = "text-";

const REMEMBERED_FILES: usize = 1024;
const REMEMBERED_CUE_BYTES: u64 = 4 * MAX_SUBTITLE_FILE_BYTES;
/// Each file may be as large as the limit, and parsing it takes several times that much memory.
const READS_AT_ONCE: usize = 4;

/// Reads the subtitle files beside videos, and caches what it finds.
pub struct SubtitleFiles {
    library: Arc<dyn BlobReader>,
    /// The key is the video's key and the rendition's name.
    files: Cache<(String, String), Subtitles>,
    /// The key is the rendition's name.
    cues: Cache<String, Arc<[Cue]>, ByBytes>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, Arc<[Cue]>> for ByBytes {
    fn weight(&self, _: &String, cues: &Arc<[Cue]>) -> u64 {
        cues.iter().map(Cue::bytes).sum::<usize>() as u64
    }
}

#[derive(Clone)]
pub struct Subtitles {
    pub rendition: String,
    pub label: Label,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    Inside(u8),
    Beside { key: String, file: BlobInfo, fault: Option<String> },
}

impl Subtitles {
    pub fn fault(&self) -> Option<&String> {
        if let Origin::Beside { fault, .. } = &self.origin { fault.as_ref() } else { None }
    }
}

fn inside(description: &Description) -> impl Iterator<Item = Subtitles> {
    (0..).zip(&description.text).map(|(number, track)| Subtitles {
        rendition: format!("{PREFIX}{}", number + 1),
        label: track.label.clone(),
        origin: Origin::Inside(number),
    })
}

/// The name includes the file's version, so that the URLs under it never change their meaning.
fn rendition_of(key: &str, file: &BlobInfo) -> String {
    format!("{PREFIX}{}", Signature::of(&(key, &file.version)).short())
}

/// Returns `key` without its extension, but with the dot.
fn stem(key: &str) -> &str {
    key.rfind('.').filter(|dot| !key[*dot..].contains('/')).map_or(key, |dot| &key[..=dot])
}

/// If `file` holds subtitles for `video`, returns what its name adds to the video's, such as `en.forced.`. `neighbours`
/// are the keys that start with the video's stem.
fn addition<'a>(video: &str, file: &'a str, neighbours: &[String]) -> Option<&'a str> {
    let extension = &file[stem(file).len()..];
    // `film.2.en.srt` is not for `film.mkv` if there is a `film.2.mkv`.
    let shared = |video: &str| [video, stem(video)].into_iter().find(|start| file.starts_with(start)).map(str::len);
    let is_another_videos = neighbours.iter().any(|other| shared(other) > shared(video) && is_listed(other));
    let addition = stem(file).strip_prefix(video).or(stem(file).strip_prefix(stem(video)))?;
    let is_text = FILE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension));
    (is_text && !is_another_videos && !addition.contains('/')).then_some(addition)
}

impl SubtitleFiles {
    pub fn new(library: Arc<dyn BlobReader>) -> Self {
        // Expecting few items keeps the cache in one shard, which is large enough for the largest file.
        let cues = Cache::with_weighter(16, REMEMBERED_CUE_BYTES, ByBytes);
        Self { library, files: Cache::new(REMEMBERED_FILES), cues }
    }

    /// Lists the tracks inside the video, and then the files beside it.
    pub async fn all_of(&self, video: &str, description: &Description) -> Result<Vec<Subtitles>, Problem> {
        Ok(inside(description).chain(self.beside(video).await?).collect())
    }

    /// The library is listed only if the rendition is not known yet.
    pub async fn named(&self, video: &str, description: &Description, rendition: &str) -> Result<Subtitles, Problem> {
        let is_wanted = |subtitles: &Subtitles| subtitles.rendition == rendition;
        match inside(description).find(is_wanted).or_else(|| self.files.get(&(video.into(), rendition.into()))) {
            Some(known) => Ok(known),
            None => self.beside(video).await?.into_iter().find(is_wanted).ok_or_else(|| Problem::gone(video)),
        }
    }

    async fn beside(&self, video: &str) -> Result<Vec<Subtitles>, Problem> {
        let prefix = format!("{}.", stem(video).trim_end_matches('.'));
        let neighbours = self.library.list(&prefix, None, MAX_VIDEOS_PER_PAGE).await.explain(video)?.items;
        let files = neighbours.iter().filter_map(|file| Some((file, addition(video, file, &neighbours)?)));
        let reads: Vec<_> =
            files.take(MAX_TRACKS).map(|(file, addition)| self.read_beside(video, file, addition)).collect();
        let found: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await.explain(video)?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Returns `None` if the file has just been deleted or replaced.
    async fn read_beside(&self, video: &str, key: &str, addition: &str) -> Result<Option<Subtitles>, StoreError> {
        let label = Label::of_file_name(addition);
        match self.examine_file(video, key, &label).await {
            // A refusal is not cached, because the owner can fix the permissions without changing the file.
            Err(StoreError::Refused { reason, .. }) => {
                let file = BlobInfo { size: 0, version: String::new() };
                let rendition = rendition_of(key, &file);
                let origin = Origin::Beside { key: key.into(), file, fault: Some(format!("it {reason}")) };
                Ok(Some(Subtitles { rendition, label, origin }))
            }
            Err(StoreError::Gone(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    async fn examine_file(&self, video: &str, key: &str, label: &Label) -> Result<Subtitles, StoreError> {
        let file = self.library.head(key).await?.ok_or_else(|| StoreError::Gone(key.into()))?;
        let rendition = rendition_of(key, &file);
        let remembered_as = (video.to_owned(), rendition.clone());
        if let Some(known) = self.files.get(&remembered_as) {
            return Ok(known);
        }
        let fault = self.cues(&rendition, key, &file).await?.err();
        if let Some(fault) = &fault {
            tracing::warn!(file = key, fault, "subtitles are left out");
        }
        let origin = Origin::Beside { key: key.into(), file, fault };
        let subtitles = Subtitles { rendition, label: label.clone(), origin };
        self.files.insert(remembered_as, subtitles.clone());
        Ok(subtitles)
    }

    /// Returns the file's cues. The inner error says what is wrong with the file.
    pub async fn cues(
        &self,
        rendition: &str,
        key: &str,
        file: &BlobInfo,
    ) -> Result<Result<Arc<[Cue]>, String>, StoreError> {
        if let Some(cues) = self.cues.get(rendition) {
            return Ok(Ok(cues));
        }
        if file.size > MAX_SUBTITLE_FILE_BYTES {
            return Ok(Err(format!("it is larger than {MAX_SUBTITLE_FILE_BYTES} bytes")));
        }
        let bytes = self.library.read(key, Some(&file.version), 0..file.size).await?;
        let cues =
            tokio::task::spawn_blocking(move || text::read_file(&bytes)).await.map_err(StoreError::unavailable)?;
        Ok(cues.map(Arc::from).inspect(|cues| self.cues.insert(rendition.into(), Arc::clone(cues))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_belongs_to_the_video_whose_name_it_shares_most_of() {
        let files = "a/f.2.en.srt a/f.2.mkv a/f.SRT a/f.en.forced.ass a/f.extras/b.srt a/f.mkv a/f.mkv.de.vtt a/f.mp4 a/f.mp4.srt a/f.nfo";
        let files: Vec<String> = files.split(' ').map(Into::into).collect();
        let additions = |video| files.iter().filter_map(|file| addition(video, file, &files)).collect::<Vec<_>>();
        assert_eq!(additions("a/f.mkv"), ["", "en.forced.", ".de."]);
        assert_eq!(additions("a/f.2.mkv"), ["en."]);
    }
}
