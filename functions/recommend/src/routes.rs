//! The HTTP routes for recommendations, viewings and announcements.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRef, State};
use axum::routing::{delete, post};
use axum::{Extension, Json, Router};
use braidcast_channels::{Channel, OnAir};
use braidcast_http::{
    Access, Body, BodyLimit, Caller, Operator, PathParams, Problem, check_name, check_range, compute,
};
use braidcast_models::{Current, Registry};
use braidcast_storage::{Blobs, Records, WallTime};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use crate::channels::Channels;
use crate::limits::{
    DEFAULT_ITEMS, DEFAULT_ON_AIR_SECONDS, MAX_BATCH, MAX_BODY_BYTES, MAX_ITEMS, MAX_ON_AIR_SECONDS, MAX_TAGS,
};
use crate::recommend::{Item, Offered, Request, Watched};
use crate::time::{Time, Written};
use crate::viewings::Viewings;
use crate::{DAY, Recommender, SCHEMA, WatchEvent};

#[derive(Clone, FromRef)]
pub struct Recommend {
    access: Access,
    model: Arc<Current<Recommender>>,
    viewings: Viewings,
    channels: Arc<Channels>,
}

impl Recommend {
    pub fn new(access: Access, blobs: Arc<dyn Blobs>, records: Arc<dyn Records>) -> Self {
        let model = Arc::new(Current::new(Registry { schema: &SCHEMA, blobs, records: records.clone() }));
        Self { access, model, viewings: Viewings(records.clone()), channels: Arc::new(Channels::new(OnAir(records))) }
    }
}

pub fn routes(state: Recommend) -> Router {
    Router::new()
        .route("/v1/recommend", post(recommend))
        .route("/v1/watches", post(record))
        .route("/v1/channels", post(announce).get(on_air))
        .route("/v1/users/{*user}", delete(erase))
        .layer(Extension(BodyLimit(MAX_BODY_BYTES)))
        .with_state(state)
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(recommend, record, announce, on_air, erase))]
    struct Api;
    Api::openapi()
}

fn seconds_now() -> i64 {
    WallTime::now().0 / 1000
}

#[derive(Serialize, ToSchema)]
struct Recommendations {
    items: Vec<Item>,
    /// The version of the model that ranked the items.
    model: String,
}

/// Recommend live channels
#[utoipa::path(post, path = "/v1/recommend", request_body = Request, responses((status = 200, body = Recommendations)))]
async fn recommend(
    State(state): State<Recommend>,
    caller: Caller,
    Body(mut request): Body<Request>,
) -> Result<Json<Recommendations>, Problem> {
    let now = request.now.map_or_else(seconds_now, |now| now.0);
    let limit = request.limit.unwrap_or(DEFAULT_ITEMS);
    caller.may_act_for(request.user.as_deref())?;
    check_range("`limit`", limit, 1..=MAX_ITEMS)?;
    check_range("the number of `tags`", request.tags.len(), 0..=MAX_TAGS)?;
    request.live.iter().flatten().try_for_each(check_channel)?;
    if let Some(user) = &request.user {
        check_name("user", user)?;
        // Without a `now` in the request, allow for a player whose clock is ahead of ours.
        let latest_start = if request.now.is_some() { now } else { now + DAY };
        let recorded = state.viewings.of(user, latest_start).await?.into_iter();
        request.history.extend(recorded.map(|event| Watched { channel: event.channel, start: Time(event.start) }));
    }
    let model = state.model.get().await.ok_or_else(|| Problem::unavailable("no recommender can be loaded"))?;
    let needs_tags = !request.tags.is_empty() || request.similar_to.is_some();
    if needs_tags && let Some(live) = &mut request.live {
        // The `similar_to` channel may be missing from `live`. It is added to get its tags, and is never recommended.
        if let Some(name) = &request.similar_to {
            live.push(Offered { channel: name.into(), viewers: None, tags: Vec::new() });
        }
        add_announced_tags(live, &state.channels.listing().await?.unwrap_or_default());
    }
    let request = Arc::new(request);
    // The cached list may hold channels that have gone off air. If the answer has one, refresh the list and try again.
    loop {
        let listing = if request.live.is_some() { None } else { state.channels.listing().await? };
        let is_from_listing = listing.is_some();
        let own_model = model.clone();
        let request = request.clone();
        let items = compute(move || {
            let offered = request.live.as_deref().or(listing.as_deref());
            crate::recommend::recommend(&own_model, &request, offered, now, limit)
        })
        .await?;
        let names: Vec<&str> = items.iter().map(|item| item.channel.as_str()).collect();
        if !is_from_listing || state.channels.on_air.missing(&names).await?.is_empty() {
            return Ok(Json(Recommendations { items, model: model.version.clone() }));
        }
        state.channels.forget().await;
    }
}

fn check_channel(Offered { channel, tags, .. }: &Offered) -> Result<(), Problem> {
    check_name("channel", channel)?;
    check_range("the number of a channel's tags", tags.len(), 0..=MAX_TAGS)?;
    tags.iter().try_for_each(|tag| check_name("tag", tag))
}

/// Gives each channel that has no tags its announced ones. `announced` must be sorted by name.
fn add_announced_tags(live: &mut [Offered], announced: &[Offered]) {
    for own in live.iter_mut().filter(|own| own.tags.is_empty()) {
        if let Ok(at) = announced.binary_search_by(|other| other.channel.cmp(&own.channel)) {
            own.tags.clone_from(&announced[at].tags);
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Watches {
    events: Vec<Watch>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Watch {
    user: String,
    channel: String,
    #[schema(value_type = Written)]
    start: Time,
    #[schema(value_type = Option<Written>)]
    stop: Option<Time>,
}

#[derive(Serialize, ToSchema)]
struct Recorded {
    /// The number of viewings that were new, or that got a later `stop`.
    recorded: usize,
}

/// Record viewings. Sending one again changes nothing, except to give it a later `stop`
#[utoipa::path(post, path = "/v1/watches", request_body = Watches, responses((status = 200, body = Recorded)))]
async fn record(
    State(state): State<Recommend>,
    caller: Caller,
    Body(batch): Body<Watches>,
) -> Result<Json<Recorded>, Problem> {
    check_range("the number of `events`", batch.events.len(), 0..=MAX_BATCH)?;
    let mut events = Vec::new();
    for (nth, Watch { user, channel, start: Time(start), stop }) in batch.events.into_iter().enumerate() {
        caller.may_act_for(Some(&user))?;
        check_name("user", &user)?;
        check_name("channel", &channel)?;
        let stop = stop.map(|stop| stop.0);
        if stop.is_some_and(|stop| stop < start) {
            return Err(Problem::bad_request(format_args!("event {nth} stops before it starts")));
        }
        if start > seconds_now() + DAY {
            return Err(Problem::bad_request(format_args!("event {nth} starts more than a day from now")));
        }
        events.push(WatchEvent { user, channel, start, stop });
    }
    let changes = state.viewings.changes(events).await?;
    if let Caller::User(user) = &caller {
        state.viewings.charge(user, changes.len()).await?;
    }
    let recorded = changes.len();
    state.viewings.record(changes).await?;
    Ok(Json(Recorded { recorded }))
}

#[derive(Serialize, ToSchema)]
struct Erased {
    /// The number of viewings that were erased.
    erased: usize,
}

/// Erase a user's viewings, both from their history and from the log that models are trained on
#[utoipa::path(
    delete, path = "/v1/users/{user}", params(("user" = String, Path)), responses((status = 200, body = Erased))
)]
async fn erase(
    State(state): State<Recommend>,
    _: Operator,
    PathParams(user): PathParams<String>,
) -> Result<Json<Erased>, Problem> {
    check_name("user", &user)?;
    Ok(Json(Erased { erased: state.viewings.erase(&user).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Announcement {
    #[serde(default)]
    on_air: Vec<Offered>,
    #[serde(default)]
    off_air: Vec<String>,
    /// Seconds until the channels in `on_air` count as off air, unless they are announced again; 600 by default.
    expires_in: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Announced {
    on_air: usize,
    off_air: usize,
}

/// Say which channels have gone on or off air
#[utoipa::path(post, path = "/v1/channels", request_body = Announcement, responses((status = 200, body = Announced)))]
async fn announce(
    State(state): State<Recommend>,
    _: Operator,
    Body(announcement): Body<Announcement>,
) -> Result<Json<Announced>, Problem> {
    let seconds = announcement.expires_in.unwrap_or(DEFAULT_ON_AIR_SECONDS);
    let on_air = announcement.on_air.len();
    let off_air = announcement.off_air.len();
    check_range("`expires_in`", seconds, 1..=MAX_ON_AIR_SECONDS)?;
    check_range("the number of channels", on_air + off_air, 0..=MAX_BATCH)?;
    announcement.on_air.iter().try_for_each(check_channel)?;
    announcement.off_air.iter().try_for_each(|name| check_name("channel", name))?;
    let channels = announcement.on_air.into_iter().map(|Offered { channel, viewers, tags }| Channel {
        name: channel.into(),
        viewers,
        tags,
    });
    state.channels.on_air.announce(channels.collect(), Duration::from_secs(seconds)).await?;
    state.channels.on_air.withdraw(announcement.off_air).await?;
    state.channels.forget().await;
    Ok(Json(Announced { on_air, off_air }))
}

#[derive(Serialize, ToSchema)]
struct Listed {
    #[schema(value_type = Vec<Offered>)]
    on_air: Arc<[Offered]>,
}

/// List the channels on air
#[utoipa::path(get, path = "/v1/channels", responses((status = 200, body = Listed)))]
async fn on_air(State(state): State<Recommend>, _: Operator) -> Result<Json<Listed>, Problem> {
    Ok(Json(Listed { on_air: state.channels.listing().await?.unwrap_or_default() }))
}
