//! Decides what a request may do, from its API key or token.

use std::sync::Arc;

use axum::extract::{FromRef, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use url::{Url, form_urlencoded};

use crate::limits::MIN_SECRET_BYTES;
use crate::{DEFAULT_TOKEN_LIFETIME, Problem, Scope, Secrets};

/// This does not derive `Debug`, so that the secrets cannot reach a log.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Access")]
pub struct AccessSettings {
    /// The API key, which also signs viewer tokens: 16 bytes or more. Without one, only this machine is served
    #[arg(long, env = "BRAIDCAST_SECRET", hide_env_values = true, value_name = "TEXT")]
    pub secret: Option<String>,

    /// The secret that was in use before a rotation. Its tokens stay valid until they expire
    #[arg(long, env = "BRAIDCAST_PREVIOUS_SECRET", hide_env_values = true, value_name = "TEXT")]
    pub previous_secret: Option<String>,

    /// Let anyone who knows a video's key play it without a token
    #[arg(long, env = "BRAIDCAST_PUBLIC_PLAYBACK", value_parser = clap::builder::BoolishValueParser::new())]
    pub public_playback: bool,

    /// The address that viewers use behind a proxy, with any sub-path
    #[arg(long, env = "BRAIDCAST_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<Url>,
}

#[derive(Clone)]
pub struct Access {
    keys: Option<Arc<Secrets>>,
    public_playback: bool,
    base_path: Arc<str>,
    public_origin: Option<Arc<str>>,
}

/// Proof that a request may play a video. It holds the token to put in that video's URLs, if they need one.
pub struct ViewerPass(pub Option<String>);

/// Proof that a request holds the API key, or that the server has no secret.
pub struct Operator;

impl Access {
    pub fn new(settings: &AccessSettings) -> Result<Self, &'static str> {
        // The AWS template sets the variable empty when there is no previous secret. An empty key must never be
        // accepted.
        let previous = settings.previous_secret.as_deref().filter(|secret| !secret.is_empty());
        if previous.is_some_and(|secret| secret.len() < MIN_SECRET_BYTES) {
            return Err("the previous secret is under 16 bytes, so anyone could forge its tokens: leave it out");
        }
        let keys = match settings.secret.as_deref() {
            Some(secret) if secret.len() < MIN_SECRET_BYTES => {
                return Err("the secret is under 16 bytes, and could be guessed: make one with `openssl rand -hex 32`");
            }
            Some(secret) if secret.trim() != secret => return Err("the secret starts or ends with white space"),
            Some(secret) => Some(Arc::new(Secrets::new(secret, previous))),
            None if settings.public_url.is_some() => {
                return Err("--public-url needs --secret: a proxy opens the server to others");
            }
            None => None,
        };
        let base_path = match &settings.public_url {
            Some(url) if !url.scheme().starts_with("http") => {
                return Err("--public-url must start with http:// or https://");
            }
            Some(url) => url.path().trim_end_matches('/'),
            None => "",
        };
        let public_origin = settings.public_url.as_ref().map(|url| url.origin().ascii_serialization().into());
        Ok(Self { keys, public_playback: settings.public_playback, base_path: base_path.into(), public_origin })
    }

    pub fn keys(&self) -> Option<&Secrets> {
        self.keys.as_deref()
    }

    /// What goes before `/v1/…` in the paths that are handed out.
    pub fn base_path(&self) -> &str {
        &self.base_path
    }

    /// The scheme and host of `--public-url`.
    pub fn public_origin(&self) -> Option<&str> {
        self.public_origin.as_deref()
    }

    pub fn operator(&self, headers: &HeaderMap) -> Result<Operator, Problem> {
        match self.keys() {
            Some(keys) if !bearer(headers).is_some_and(|offered| keys.is_api_key(offered)) => {
                Err(Problem::new(StatusCode::UNAUTHORIZED, "this needs the API key, as a bearer token"))
            }
            _ => Ok(Operator),
        }
    }

    /// Returns a name for the holder of the request's credential, wherever in the request the credential is. All
    /// requests without a valid one get the same name.
    pub(crate) fn holder(&self, request: &Parts) -> String {
        let Some(keys) = self.keys() else { return String::new() };
        if self.operator(&request.headers).is_ok() {
            return "the operator".into();
        }
        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let in_query = query.filter(|(name, _)| name == "token").map(|(_, token)| token).next();
        let mut tokens = bearer(&request.headers).into_iter().chain(in_query.as_deref());
        let scope = tokens.find_map(|token| keys.scope(token).ok());
        match scope.unwrap_or_default() {
            Scope { user: Some(user), .. } => format!("the user {user}"),
            Scope { video: Some(video), .. } => format!("the viewers of {video}"),
            _ => String::new(),
        }
    }

    /// Issues a pass for a video at the operator's request.
    pub fn grant(&self, _: &Operator, video: &str) -> ViewerPass {
        ViewerPass(self.keys().map(|keys| keys.sign(Scope::video(video), DEFAULT_TOKEN_LIFETIME).jwt))
    }

    /// Admits a request that carries a token for `video`, in its URL or as a bearer token, or else the API key.
    pub fn viewer(&self, token: Option<&str>, headers: &HeaderMap, video: &str) -> Result<ViewerPass, Problem> {
        let keys = match self.keys() {
            Some(keys) if !self.public_playback => keys,
            _ => return Ok(ViewerPass(None)),
        };
        if token.is_none()
            && let Ok(operator) = self.operator(headers)
        {
            return Ok(self.grant(&operator, video));
        }
        let token = token.or_else(|| bearer(headers));
        let token = token.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "this needs a token for the video"))?;
        keys.check(token, video)?;
        Ok(ViewerPass(Some(token.into())))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, credential) = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credential.trim())
}

impl<S: Sync> FromRequestParts<S> for Operator
where
    Access: FromRef<S>,
{
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Problem> {
        Access::from_ref(state).operator(&request.headers)
    }
}

/// The holder of the API key, or of a bearer token that names a user.
pub enum Caller {
    Operator,
    User(String),
}

impl Caller {
    /// A `user` of `None` means data that belongs to no single user, which only the operator may touch.
    pub fn may_act_for(&self, user: Option<&str>) -> Result<(), Problem> {
        match self {
            Self::User(own) if user != Some(own) => {
                Err(Problem::forbidden("the token is only for the user that it names"))
            }
            _ => Ok(()),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Caller
where
    Access: FromRef<S>,
{
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Problem> {
        let access = Access::from_ref(state);
        let headers = &request.headers;
        if access.operator(headers).is_ok() {
            return Ok(Self::Operator);
        }
        let keys = access.keys().expect("without a secret, everyone is the operator");
        let user = bearer(headers).map(|token| keys.scope(token)).transpose()?.and_then(|scope| scope.user);
        let refusal =
            || Problem::new(StatusCode::UNAUTHORIZED, "this needs the API key or a user's token, as a bearer token");
        user.map(Self::User).ok_or_else(refusal)
    }
}
