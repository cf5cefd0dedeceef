//! What every HTTP function has in common: errors, access, and the handling around each request.

mod access;
mod compute;
pub mod limits;
mod loopback;
mod problem;
mod service;
mod text;
mod token;

pub use access::{Access, AccessSettings, Caller, Operator, Pass};
pub use compute::compute;
pub use problem::{Body, Params, PathParams, Problem};
pub use service::service;
pub use text::{check_name, check_range, escape_path, random_secret};
pub use token::{DEFAULT_TOKEN_LIFETIME, Keys, Scope, Token};
