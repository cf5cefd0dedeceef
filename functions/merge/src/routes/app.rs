//! The state that every route is given.

use std::sync::Arc;

use axum::extract::FromRef;
use braidcast_http::Access;

use crate::front::Front;

#[derive(Clone)]
pub struct App(pub Arc<Front>);

impl FromRef<App> for Access {
    fn from_ref(App(front): &App) -> Self {
        front.access.clone()
    }
}
