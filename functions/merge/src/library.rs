//! Lists the library's videos, and finds their descriptions.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use braidcast_http::{Explain, Problem};
use braidcast_jobs::{Descriptions, Source, WaitError};
use braidcast_media::{Description, NOT_SCANNED_YET, Player, PlayerCodec};
use braidcast_storage::{BlobReader, Page};
use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::limits::{MAX_AWAITED_SCAN_BYTES, MAX_KEY_BYTES, MAX_VIDEOS_PER_PAGE, SCAN_PATIENCE};

/// Extensions decide only which files are listed. A file's content decides whether it plays.
const EXTENSIONS: &str = "3g2 3gp aac ac3 aif aiff asf avi caf divx dv f4v flac flv ivf m2t m2ts m4a m4b m4v mka mkv mod mov \
    mp2 mp3 mp4 mpeg mpg mts mxf oga ogg ogv opus qt rm rmvb tod ts vob wav webm wma wmv";

/// Folders that file servers and Windows hide, although their names have no leading dot.
const HOUSEKEEPING: [&str; 5] = ["@eaDir", "#recycle", "#snapshot", "$RECYCLE.BIN", "System Volume Information"];

/// One listing reads at most this many pages from the store, even if that leaves its own page short.
const MAX_STORE_PAGES: usize = 10;

const REMEMBERED_VERSIONS: usize = 1024;

/// Fails for a malformed key. Returns false for a hidden file, which is treated as missing.
pub fn check_key(key: &str) -> Result<bool, Problem> {
    let fault = if key.len() > MAX_KEY_BYTES {
        format!("is longer than {MAX_KEY_BYTES} bytes")
    } else if key.split('/').any(|name| ["", ".", ".."].contains(&name)) {
        "must be a path inside the library, without `..`, `.` or an empty part".into()
    } else if key.contains('\0') {
        "holds a null character".into()
    } else {
        return Ok(!key.split('/').any(|name| name.starts_with('.') || HOUSEKEEPING.contains(&name)));
    };
    Err(Problem::bad_request(format_args!("a video's key {fault}")))
}

pub fn is_listed(key: &str) -> bool {
    let known = |(_, extension): (&str, &str)| EXTENSIONS.split(' ').any(|known| known.eq_ignore_ascii_case(extension));
    key.rsplit_once('.').is_some_and(known) && check_key(key).unwrap_or(false)
}

/// A source, and what the probe found in it.
pub struct Video {
    pub source: Source,
    pub description: Arc<Description>,
}

#[derive(Clone)]
pub struct Library {
    pub(crate) files: Arc<dyn BlobReader>,
    descriptions: Arc<Descriptions>,
    /// For this long after it has been checked, a file's version is taken to be unchanged during playback.
    trusted_for: Duration,
    checked: Arc<Cache<String, (Source, Instant)>>,
}

impl Library {
    pub(crate) fn new(files: Arc<dyn BlobReader>, descriptions: Arc<Descriptions>, trusted_for: Duration) -> Self {
        Self { files, descriptions, trusted_for, checked: Arc::new(Cache::new(REMEMBERED_VERSIONS)) }
    }

    /// Finds the form of a file's current version that `is_wanted`, which may be the one for a whole scan.
    pub(crate) async fn find_playing(
        &self,
        key: &str,
        is_wanted: impl Fn(&Source) -> bool,
    ) -> Result<Option<Source>, Problem> {
        tracing::Span::current().record("video", key);
        let wanted = |current: Source| [current.scanned_whole(), current].into_iter().rfind(&is_wanted);
        let trusted = self.checked.get(key).filter(|(_, at)| at.elapsed() < self.trusted_for);
        if let Some(source) = trusted.and_then(|(current, _)| wanted(current)) {
            return Ok(Some(source));
        }
        let Some(current) = self.find(key).await? else { return Ok(None) };
        self.checked.insert(key.into(), (current.clone(), Instant::now()));
        Ok(wanted(current))
    }

    /// The current version of a file, if there is one.
    pub(crate) async fn find(&self, key: &str) -> Result<Option<Source>, Problem> {
        tracing::Span::current().record("video", key);
        let found = if check_key(key)? { self.files.head(key).await.explain(key)? } else { None };
        Ok(found.map(|file| Source::file(key, file.version, file.size)))
    }

    pub async fn source(&self, key: &str) -> Result<Source, Problem> {
        self.find(key).await?.ok_or_else(|| Problem::not_found(format_args!("the library has no file {key:?}")))
    }

    /// The source is probed if it has not been yet.
    pub async fn describe(&self, source: Source, deadline: Instant) -> Result<Video, Problem> {
        let description = explain_probe(self.descriptions.get(&source, deadline).await, source.video())?;
        Ok(Video { source, description })
    }

    /// Returns the best description of a file that is available quickly. It may be provisional.
    pub async fn open(&self, key: &str, player: &Player, deadline: Instant) -> Result<Video, Problem> {
        explain_probe(self.best_of(self.source(key).await?, player, deadline).await, key)
    }

    pub(crate) async fn best_of(&self, source: Source, player: &Player, deadline: Instant) -> Result<Video, WaitError> {
        let description = self.descriptions.get(&source, deadline).await?;
        if description.is_provisional {
            let whole = source.scanned_whole();
            let scanned = if is_scan_worth_waiting_for(&source, &description, player) {
                self.descriptions.get(&whole, deadline.min(Instant::now() + SCAN_PATIENCE)).await.map(Some)
            } else {
                self.descriptions.stored(&whole).await
            };
            // Whatever has gone wrong with the scan, the provisional description still plays.
            if let Ok(Some(description)) = scanned {
                return Ok(Video { source: whole, description });
            }
        }
        Ok(Video { source, description })
    }

    /// Returns the description that will not change any more. That may mean waiting for a whole scan.
    pub(crate) async fn final_of(&self, source: Source, deadline: Instant) -> Result<Video, WaitError> {
        let description = self.descriptions.get(&source, deadline).await?;
        if !description.is_provisional {
            return Ok(Video { source, description });
        }
        let source = source.scanned_whole();
        Ok(Video { description: self.descriptions.get(&source, deadline).await?, source })
    }

    /// A page of the videos' keys. It may be short without being the last.
    pub async fn list(&self, prefix: &str, after: Option<String>, limit: usize) -> Result<Page<String>, Problem> {
        let mut listed = Page { items: Vec::new(), next: after };
        for _ in 0..MAX_STORE_PAGES {
            let page = self.files.list(prefix, listed.next.as_deref(), MAX_VIDEOS_PER_PAGE).await.explain(prefix)?;
            listed.items.extend(page.items.into_iter().filter(|key| is_listed(key)));
            listed.next = page.next;
            if listed.items.len() > limit {
                listed.items.truncate(limit);
                listed.next = listed.items.last().cloned();
            }
            if listed.items.len() == limit || listed.next.is_none() {
                break;
            }
        }
        Ok(listed)
    }

    pub async fn list_all(&self) -> Result<Vec<String>, Problem> {
        let mut keys = self.files.list_all("").await.explain("")?;
        keys.retain(|key| is_listed(key));
        Ok(keys)
    }
}

fn is_scan_worth_waiting_for(source: &Source, description: &Description, player: &Player) -> bool {
    let may_have_original = description.video.as_ref().is_some_and(|video| {
        let is_decoded = PlayerCodec::named(&video.codec).is_some_and(|codec| player.codecs.contains(&codec));
        is_decoded && video.original.as_ref().is_err_and(|reason| reason == NOT_SCANNED_YET)
    });
    player.takes_originals() && may_have_original && source.size() <= MAX_AWAITED_SCAN_BYTES
}

pub fn explain_probe<T>(probed: Result<T, WaitError>, key: &str) -> Result<T, Problem> {
    match probed {
        Err(WaitError::NotYet) => {
            Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, format_args!("{key:?} is still being indexed")))
        }
        probed => probed.explain(key),
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use super::*;
    use braidcast_http::play_path::{decode_name, encode_name};
    use braidcast_live::StreamName;

    #[test]
    fn a_key_that_passes_stays_in_the_library_names_no_stream_and_survives_a_url() {
        let mut random = fastrand::Rng::with_seed(12);
        let parts = ["/", ".", "..", "a", "東", "\0", "%2F", ".live/", " ", "?"];
        for _ in 0..5000 {
            let key: String = (0..random.u8(..6)).map(|_| random.choice(parts).unwrap()).collect();
            assert_eq!(decode_name(&encode_name(&key)).as_ref(), Some(&key));
            if check_key(&key).unwrap_or(false) {
                assert!(Path::new(&key).components().all(|part| matches!(part, Component::Normal(_))), "{key:?}");
                assert!(!key.is_empty() && StreamName::of_video_key(&key).is_none(), "{key:?}");
            }
            if let Ok(name) = StreamName::new(&key) {
                assert!(
                    !check_key(&name.video_key()).unwrap() && StreamName::of_video_key(&name.video_key()) == Some(name)
                );
            }
        }
    }
}
