//! What every HTTP function has in common: errors, access, and the handling around each request.

mod access;
mod loopback;
mod problem;
mod service;
mod text;
mod token;

pub use access::{Access, AccessSettings, Operator, Pass};
pub use problem::{Body, Params, PathParams, Problem};
pub use service::{compute, service};
pub use text::{MAX_NAME_BYTES, check_name, check_range, escape_path, random_secret};
pub use token::{DEFAULT_TOKEN_LIFETIME, Keys, Scope, Token};
