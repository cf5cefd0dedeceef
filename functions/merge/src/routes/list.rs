//! `GET /v1/videos`.

use axum::Json;
use axum::extract::State;
use braidcast_http::{Operator, Params, Problem};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::app::App;
use crate::limits::{MAX_KEY_BYTES, MAX_VIDEOS_PER_PAGE};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Only keys that start with this.
    #[serde(default)]
    prefix: String,
    /// The `next` value of the previous page.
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
    let page = front.library.list(&query.prefix, query.after.filter(|after| !after.is_empty()), limit).await?;
    Ok(Json(Videos { videos: page.items.into_iter().map(|key| Video { key }).collect(), next: page.next }))
}
