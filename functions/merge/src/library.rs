//! Which files of the library count, and the list of them.

use axum::Json;
use axum::extract::State;
use braidcast_http::{Operator, Params, Problem};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Front;
use crate::limits::{MAX_KEY_BYTES, MAX_VIDEOS_PER_PAGE};
use crate::routes::App;
use braidcast_http::Explain;

/// These decide only what is listed. Whether a file plays is decided by what is in it.
const EXTENSIONS: &str = "3g2 3gp aac ac3 aif aiff asf avi caf divx dv f4v flac flv ivf m2t m2ts m4a m4b m4v mka mkv mod mov \
    mp2 mp3 mp4 mpeg mpg mts mxf oga ogg ogv opus qt rm rmvb tod ts vob wav webm wma wmv";

/// What file servers and Windows hide without a dot.
const HOUSEKEEPING: [&str; 5] = ["@eaDir", "#recycle", "#snapshot", "$RECYCLE.BIN", "System Volume Information"];

/// A page of the answer may come short rather than take longer than this many pages of the store.
const MAX_STORE_PAGES: usize = 10;

/// Whether the key may name a file. A hidden one does not exist, as far as anyone can tell.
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

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Only keys that start with this.
    #[serde(default)]
    prefix: String,
    /// The `next` of the page before.
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Videos {
    pub videos: Vec<Video>,
    /// Pass it as `after` for more. A page may be short without being the last.
    pub next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Video {
    pub key: String,
}

impl Front {
    pub async fn videos(&self, prefix: &str, after: Option<String>, limit: usize) -> Result<Videos, Problem> {
        let mut list = Videos { videos: Vec::new(), next: after };
        for _ in 0..MAX_STORE_PAGES {
            let page = self.library.list(prefix, list.next.as_deref(), MAX_VIDEOS_PER_PAGE).await.explain(prefix)?;
            list.videos.extend(page.items.into_iter().filter(|key| is_listed(key)).map(|key| Video { key }));
            list.next = page.next;
            if list.videos.len() > limit {
                list.videos.truncate(limit);
                list.next = list.videos.last().map(|video| video.key.clone());
            }
            if list.videos.len() == limit || list.next.is_none() {
                break;
            }
        }
        Ok(list)
    }
}

/// List the library
#[utoipa::path(get, path = "/v1/videos", params(ListQuery), responses((status = 200, body = Videos)))]
pub async fn list(
    State(App(front)): State<App>,
    _: Operator,
    Params(query): Params<ListQuery>,
) -> Result<Json<Videos>, Problem> {
    let limit = query.limit.unwrap_or(MAX_VIDEOS_PER_PAGE);
    if !(1..=MAX_VIDEOS_PER_PAGE).contains(&limit) {
        return Err(Problem::bad_request(format_args!("`limit` must be from 1 to {MAX_VIDEOS_PER_PAGE}")));
    }
    if query.prefix.len().max(query.after.as_ref().map_or(0, String::len)) > MAX_KEY_BYTES {
        return Err(Problem::bad_request(format_args!("`prefix` and `after` are at most {MAX_KEY_BYTES} bytes")));
    }
    front.videos(&query.prefix, query.after.filter(|after| !after.is_empty()), limit).await.map(Json)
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
                assert!(!key.is_empty() && StreamName::of_key(&key).is_none(), "{key:?}");
            }
            if let Ok(name) = StreamName::new(&key) {
                assert!(!check_key(&name.key()).unwrap() && StreamName::of_key(&name.key()) == Some(name));
            }
        }
    }
}
