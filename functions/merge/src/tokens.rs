use std::time::Duration;

use axum::Json;
use axum::extract::State;
use braidcast_http::{Access, Body, DEFAULT_TOKEN_LIFETIME, Operator, Problem, Scope, check_name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::library::check_key;
use crate::limits::MAX_TOKEN_SECONDS;
use crate::master_path;
use crate::routes::App;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// The video that it opens.
    video: Option<String>,
    /// The user whose viewings it may record, and whose recommendations it may read.
    user: Option<String>,
    /// Seconds; 12 hours unless given.
    expires_in: Option<u64>,
}

/// A server without a secret needs no token, and gives none.
#[derive(Serialize, ToSchema)]
pub struct Signed {
    /// The path of the master playlist, with the token, if there is a video.
    pub url: Option<String>,
    pub token: Option<String>,
    /// Unix seconds.
    expires: Option<u64>,
}

/// Make a viewer token
#[utoipa::path(post, path = "/v1/tokens", request_body = TokenRequest, responses((status = 200, body = Signed)))]
pub async fn sign(
    State(App(front)): State<App>,
    _: Operator,
    Body(request): Body<TokenRequest>,
) -> Result<Json<Signed>, Problem> {
    let lifetime = request.expires_in.map_or(DEFAULT_TOKEN_LIFETIME, Duration::from_secs);
    Signed::new(&front.access, Scope { video: request.video, user: request.user }, lifetime).map(Json)
}

impl Signed {
    pub fn new(access: &Access, scope: Scope, lifetime: Duration) -> Result<Self, Problem> {
        if scope.video.is_none() && scope.user.is_none() {
            return Err(Problem::bad_request("a token is for a `video`, a `user` or both"));
        }
        scope.video.iter().try_for_each(|video| check_key(video).map(drop))?;
        scope.user.iter().try_for_each(|user| check_name("user", user))?;
        if !(1..=MAX_TOKEN_SECONDS).contains(&lifetime.as_secs()) {
            return Err(Problem::bad_request(format_args!("a token lasts from 1 to {MAX_TOKEN_SECONDS} seconds")));
        }
        let video = scope.video.clone();
        let (token, expires) =
            access.keys().map(|keys| keys.sign(scope, lifetime)).map(|token| (token.jwt, token.expires)).unzip();
        Ok(Self { url: video.map(|video| master_path(access, &video, token.as_deref())), token, expires })
    }
}
