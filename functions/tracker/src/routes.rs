//! The HTTP routes for reports and for a swarm's overview.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRef, FromRequest, FromRequestParts, Request, State};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use braidcast_http::{Access, Body, Operator, Params, PathParams, Problem, ViewerPass};
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi};

use crate::limits::MAX_SHOWN_PEERS;
use crate::overview::Overview;
use crate::{Advice, Report, Sender, Tracker};

#[derive(Clone, FromRef)]
struct App {
    tracker: Arc<Tracker>,
    access: Access,
}

pub fn routes(tracker: Arc<Tracker>, access: Access) -> Router {
    Router::new()
        .route("/v1/swarms/{*path}", post(report))
        .route("/v1/swarm", get(overview))
        .with_state(App { tracker, access })
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(report, overview))]
    struct Api;
    Api::openapi()
}

/// The addresses that a request came from: those in `X-Forwarded-For`, and the far end of the socket.
pub struct Addresses(pub Vec<IpAddr>);

impl<S: Sync> FromRequestParts<S> for Addresses {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let lines = request.headers.get_all("x-forwarded-for").into_iter().filter_map(|line| line.to_str().ok());
        let forwarded = lines.flat_map(|line| line.split(',')).filter_map(|address| address.trim().parse().ok());
        let far_end = request.extensions.get::<ConnectInfo<SocketAddr>>().map(|socket| socket.ip());
        Ok(Self(forwarded.chain(far_end).collect()))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ViewerToken {
    /// A viewer token for the video, unless it is sent as a bearer token.
    token: Option<String>,
}

/// Strips `action` from a path to leave the swarm's name. The router cannot do this, because the name is a video key
/// that may hold slashes, and a wildcard must come last in a route.
pub fn swarm_name_in<'a>(path: &'a str, action: &str) -> Result<&'a str, Problem> {
    path.strip_suffix(action).ok_or_else(|| Problem::not_found(format_args!("a swarm's name is followed by {action}")))
}

/// Report on playback and links, and learn which peers to connect to
#[utoipa::path(
    post, path = "/v1/swarms/{swarm}/reports", params(("swarm" = String, Path), ViewerToken),
    request_body = Report, responses((status = 200, body = Advice))
)]
async fn report(
    State(app): State<App>,
    PathParams(path): PathParams<String>,
    Params(query): Params<ViewerToken>,
    Addresses(addresses): Addresses,
    headers: HeaderMap,
    request: Request,
) -> Result<Json<Advice>, Problem> {
    let swarm = swarm_name_in(&path, "/reports")?;
    let ViewerPass(viewer_token) = app.access.viewer(query.token.as_deref(), &headers, swarm)?;
    let Body(report) = Body::<Report>::from_request(request, &app).await?;
    app.tracker.report(swarm, &report, &Sender { addresses, viewer_token }).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SwarmName {
    name: String,
}

/// Show a swarm's peers and links, its labels over time, and the bytes that peers carried
#[utoipa::path(get, path = "/v1/swarm", params(SwarmName), responses((status = 200, body = Overview)))]
async fn overview(
    State(app): State<App>,
    _: Operator,
    Params(swarm): Params<SwarmName>,
) -> Result<Json<Overview>, Problem> {
    let peers = app.tracker.swarm(&swarm.name)?.list(MAX_SHOWN_PEERS).await?;
    Ok(Json(Overview::of(&peers)))
}
