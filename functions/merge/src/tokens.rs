//! Signs viewer tokens, for the API and for `braidcast sign`.

use std::time::Duration;

use braidcast_http::{Access, Problem, Scope, check_name};
use serde::Serialize;
use utoipa::ToSchema;

use crate::library::check_key;
use crate::limits::MAX_TOKEN_SECONDS;
use crate::paths::master_path;

/// A signed token. A server without a secret needs no token, and returns none.
#[derive(Serialize, ToSchema)]
pub struct Signed {
    /// The path of the master playlist, with the token, if there is a video.
    pub url: Option<String>,
    pub token: Option<String>,
    /// Unix seconds.
    expires: Option<u64>,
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
