//! The state that the live routes share.

use std::sync::Arc;

use axum::extract::FromRef;
use braidcast_http::Access;

use crate::Streams;

#[derive(Clone, FromRef)]
pub struct App {
    pub streams: Arc<Streams>,
    pub access: Access,
}
