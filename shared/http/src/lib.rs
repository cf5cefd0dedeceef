//! What every HTTP function has in common: errors, access, and the handling around each request.

mod access;
mod body;
mod compute;
mod json;
pub mod limits;
mod loopback;
pub mod play_path;
mod problem;
mod quota;
mod service;
mod status;
mod text;
mod token;

pub use access::{Access, AccessSettings, Caller, Operator, ViewerPass};
pub use body::{BodyBudget, discard};
pub use compute::compute;
pub use json::{Body, BodyLimit};
pub use problem::{Params, PathParams, Problem};
pub use quota::{Quota, Usage};
pub use service::{Health, service};
pub use status::Explain;
pub use text::{check_name, check_range, escape_path, random_secret};
pub use token::{DEFAULT_TOKEN_LIFETIME, Scope, Secrets, Token};
