//! Viewer tokens. `docs/access.md` gives the format, and `infra/edge/check-token.js` checks the same at the CDN.

use std::time::Duration;

use axum::http::StatusCode;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::Problem;

/// This outlasts any film, even with pauses.
pub const DEFAULT_TOKEN_LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// A token's `kid` is this many bytes of the secret's SHA-256, in hex.
const KEY_ID_BYTES: usize = 4;
const NEEDS_CLAIMS: &str = "needs the claims `video` and `exp`";

/// What a token covers.
#[derive(Default, Serialize, Deserialize)]
pub struct Scope {
    /// The key of the one video that the token may play. It also admits to that video's swarm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video: Option<String>,
    /// The one user whose viewings it may record, and whose recommendations it may read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

impl Scope {
    pub fn video(key: &str) -> Self {
        Self { video: Some(key.into()), user: None }
    }
}

#[derive(Serialize, Deserialize)]
struct Claims {
    #[serde(flatten)]
    scope: Scope,
    /// A JSON number, which some libraries write with a fraction.
    exp: serde_json::Number,
}

pub struct Token {
    pub jwt: String,
    /// When the token expires, in Unix seconds.
    pub expires: u64,
}

struct Key {
    id: String,
    digest: [u8; 32],
    signing: EncodingKey,
    checking: DecodingKey,
}

/// The current secret, followed during a rotation by the previous one.
pub struct Secrets(Vec<Key>);

fn refuse(why: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, format_args!("the token {why}"))
}

impl Secrets {
    pub(crate) fn new(secret: &str, previous: Option<&str>) -> Self {
        let key = |secret: &str| {
            let digest: [u8; 32] = Sha256::digest(secret).into();
            let signing = EncodingKey::from_secret(secret.as_bytes()).expect("the secret is not empty");
            let checking = DecodingKey::from_secret(secret.as_bytes()).expect("the secret is not empty");
            Key { id: hex::encode(&digest[..KEY_ID_BYTES]), digest, signing, checking }
        };
        Self([secret].into_iter().chain(previous).map(key).collect())
    }

    pub fn sign(&self, scope: Scope, lifetime: Duration) -> Token {
        let key = &self.0[0];
        let expires = jsonwebtoken::get_current_timestamp().saturating_add(lifetime.as_secs());
        let header = Header { kid: Some(key.id.clone()), ..Header::new(Algorithm::HS256) };
        let claims = Claims { scope, exp: expires.into() };
        let jwt = jsonwebtoken::encode(&header, &claims, &key.signing);
        Token { jwt: jwt.expect("HMAC takes any key"), expires }
    }

    /// Only the current secret is the API key, so that a rotation locks out a leaked key at once.
    pub(crate) fn is_api_key(&self, offered: &str) -> bool {
        Sha256::digest(offered)[..].ct_eq(&self.0[0].digest).into()
    }

    pub fn check(&self, jwt: &str, video: &str) -> Result<(), Problem> {
        match self.scope(jwt)?.video {
            Some(own) if own == video => Ok(()),
            Some(_) => Err(Problem::forbidden("the token is for another video")),
            None => Err(refuse(NEEDS_CLAIMS)),
        }
    }

    pub(crate) fn scope(&self, jwt: &str) -> Result<Scope, Problem> {
        let header = jsonwebtoken::decode_header(jwt).map_err(|_| refuse("is not a JWT"))?;
        let key = self.0.iter().find(|key| header.kid.as_ref().is_none_or(|id| *id == key.id));
        let key = key.ok_or_else(|| refuse("names a key that this server does not have"))?;
        let mut rules = Validation::new(Algorithm::HS256);
        rules.leeway = 0;
        rules.validate_nbf = true;
        rules.validate_aud = false;
        let token = jsonwebtoken::decode::<Claims>(jwt, &key.checking, &rules);
        let token = token.map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => refuse("has expired"),
            ErrorKind::ImmatureSignature => refuse("is not valid yet"),
            ErrorKind::Json(_) | ErrorKind::MissingRequiredClaim(_) => refuse(NEEDS_CLAIMS),
            _ => refuse("is not signed with this server's secret and HS256"),
        })?;
        Ok(token.claims.scope)
    }
}
