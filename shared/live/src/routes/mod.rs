//! The routes for encoders and operators. The routes for viewers are in the front.

mod address;
mod app;
mod manage;
mod publish;
mod report;

use std::sync::Arc;

pub use address::master_path;
use axum::Router;
use axum::routing::{delete, get, put};
use braidcast_http::Access;
pub use report::StreamInfo;
use utoipa::OpenApi;

use crate::Streams;

pub fn routes(streams: Arc<Streams>, access: Access) -> Router {
    Router::new()
        .route("/v1/live", get(manage::list_streams))
        .route("/v1/live/{stream}", get(manage::get_stream).post(manage::create_stream).delete(manage::delete_stream))
        .route("/v1/live/{stream}/recordings/{id}", delete(manage::delete_recording))
        .route("/v1/ingest/{stream}/{key}/{file}", put(publish::ingest).post(publish::ingest).delete(publish::ingest))
        .with_state(app::App { streams, access })
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(
        manage::list_streams,
        manage::create_stream,
        manage::get_stream,
        manage::delete_stream,
        manage::delete_recording,
        publish::ingest
    ))]
    struct Api;
    Api::openapi()
}
