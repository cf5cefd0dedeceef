//! `POST /v1/tokens`.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use braidcast_http::{Body, DEFAULT_TOKEN_LIFETIME, Operator, Problem, Scope};
use serde::Deserialize;
use utoipa::ToSchema;

use super::app::App;
use crate::tokens::Signed;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// The video that the token may play.
    video: Option<String>,
    /// The user whose viewings it may record, and whose recommendations it may read.
    user: Option<String>,
    /// The token's lifetime in seconds. The default is 12 hours.
    expires_in: Option<u64>,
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
