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
use crate::limits::{MAX_BATCH, MAX_BODY_BYTES, MAX_ITEMS, MAX_ON_AIR_SECONDS, MAX_TAGS, USUAL_ON_AIR_SECONDS};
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
    /// The version that ranked them.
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
    let limit = request.limit.unwrap_or(10);
    caller.may_act_for(request.user.as_deref())?;
    check_range("`limit`", limit, 1..=MAX_ITEMS)?;
    check_range("the number of `tags`", request.tags.len(), 0..=MAX_TAGS)?;
    request.live.iter().flatten().try_for_each(check_channel)?;
    if let Some(user) = &request.user {
        check_name("user", user)?;
        // A player's clock may be ahead of ours.
        let recorded = state.viewings.of(user, request.now.map_or(now + DAY, |_| now)).await?.into_iter();
        request.history.extend(recorded.map(|event| Watched { channel: event.channel, start: Time(event.start) }));
    }
    let model = state.model.get().await.ok_or_else(|| Problem::unavailable("no recommender can be loaded"))?;
    if let Some(live) = request.live.as_mut().filter(|_| !request.tags.is_empty() || request.similar_to.is_some()) {
        // The channel to resemble may be off air. It is listed for its tags, and never recommended.
        live.extend(request.similar_to.iter().map(|name| Offered {
            channel: name.into(),
            viewers: None,
            tags: Vec::new(),
        }));
        add_announced_tags(live, &state.channels.listing().await?.unwrap_or_default());
    }
    let request = Arc::new(request);
    loop {
        let listing = if request.live.is_some() { None } else { state.channels.listing().await? };
        let is_from_listing = listing.is_some();
        let own_model = model.clone();
        let request = request.clone();
        let items = compute(move || {
            crate::recommend::recommend(
                &own_model,
                &request,
                request.live.as_deref().or(listing.as_deref()),
                now,
                limit,
            )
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
    /// Those that were not known before.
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
    let checked =
        batch.events.into_iter().enumerate().map(|(nth, Watch { user, channel, start: Time(start), stop })| {
            caller.may_act_for(Some(&user))?;
            check_name("user", &user)?;
            check_name("channel", &channel)?;
            let stop = stop.map(|stop| stop.0);
            let refuse = |fault| Problem::bad_request(format_args!("event {nth} {fault}"));
            match stop {
                Some(stop) if stop < start => Err(refuse("stops before it starts")),
                _ if start > seconds_now() + DAY => Err(refuse("starts more than a day from now")),
                _ => Ok(WatchEvent { user, channel, start, stop }),
            }
        });
    let news = state.viewings.news(checked.collect::<Result<_, _>>()?).await?;
    if let Caller::User(user) = &caller {
        state.viewings.charge(user, news.len()).await?;
    }
    let recorded = news.len();
    state.viewings.record(news).await?;
    Ok(Json(Recorded { recorded }))
}

#[derive(Serialize, ToSchema)]
struct Erased {
    /// Viewings.
    erased: usize,
}

/// Erase a user's viewings, from their history and from what models are trained on
#[utoipa::path(delete, path = "/v1/users/{user}", params(("user" = String, Path)), responses((status = 200, body = Erased)))]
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
    /// Seconds until those in `on_air` count as off air, unless they are announced again; 600 unless given.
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
    Body(news): Body<Announcement>,
) -> Result<Json<Announced>, Problem> {
    let seconds = news.expires_in.unwrap_or(USUAL_ON_AIR_SECONDS);
    let on_air = news.on_air.len();
    let off_air = news.off_air.len();
    check_range("`expires_in`", seconds, 1..=MAX_ON_AIR_SECONDS)?;
    check_range("the number of channels", on_air + off_air, 0..=MAX_BATCH)?;
    news.on_air.iter().try_for_each(check_channel)?;
    news.off_air.iter().try_for_each(|name| check_name("channel", name))?;
    let channels = news.on_air.into_iter().map(|Offered { channel, viewers, tags }| Channel {
        name: channel.into(),
        viewers,
        tags,
    });
    state.channels.on_air.announce(channels.collect(), Duration::from_secs(seconds)).await?;
    state.channels.on_air.withdraw(news.off_air).await?;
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
