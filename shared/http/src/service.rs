//! The middleware and common routes of every HTTP function, in a server and on Lambda alike.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use braidcast_storage::Blobs;
use braidcast_telemetry::metrics::Metric;
use tower_http::cors::{Any, CorsLayer};
use tracing::Instrument;
use utoipa::PartialSchema;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use crate::json::HeldReservation;
use crate::limits::MAX_REQUEST_ID_BYTES;
use crate::{Access, Operator, Problem, loopback};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const CORS_PREFLIGHT_LIFETIME: Duration = Duration::from_secs(2 * 3600);

/// Adds `/healthz`, `/openapi.json`, error responses, access checks, CORS, logs and metrics to a function's routes.
pub fn service(routes: Router, access: &Access, api: OpenApi) -> Router {
    let describe = get(|_: Operator| async { axum::Json(with_common_schemas(api)) }).with_state(access.clone());
    let routes = routes
        .route("/healthz", get(health))
        .route("/openapi.json", describe)
        .fallback(async || Problem::not_found("there is no such route"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route takes other methods")
        })
        .layer(middleware::from_fn_with_state(access.clone(), handle_request));
    if access.keys().is_none() {
        return routes;
    }
    // Any origin is allowed, because access depends on a token and never on a cookie or an address.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers([
            header::AUTHORIZATION,
            header::CONTENT_TYPE,
            header::RANGE,
            header::IF_RANGE,
            header::IF_NONE_MATCH,
        ])
        .expose_headers(Any)
        .vary([])
        .max_age(CORS_PREFLIGHT_LIFETIME);
    routes.layer(cors)
}

/// Add this to the service as an extension to make `/healthz` fail when the store has no room for uploads.
#[derive(Clone)]
pub struct Health(pub Arc<dyn Blobs>);

async fn health(store: Option<Extension<Health>>) -> Result<&'static str, Problem> {
    if let Some(Extension(Health(blobs))) = store {
        blobs.make_room(0).await.map_err(|error| Problem::new(StatusCode::SERVICE_UNAVAILABLE, error))?;
    }
    Ok("ready\n")
}

/// Adds what is true of every operation: the bearer token, and the form of errors.
fn with_common_schemas(mut api: OpenApi) -> OpenApi {
    let components = api.components.get_or_insert_default();
    components.add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.insert("Problem".into(), Problem::schema());
    api.security = Some(vec![SecurityRequirement::new("bearer", [""; 0])]);
    let problem = ResponseBuilder::new().description("A 4xx is the caller's to fix; a 503 is worth trying again");
    let problem =
        problem.content("application/problem+json", Content::new(Some(Ref::from_schema_name("Problem")))).build();
    let paths = api.paths.paths.values_mut();
    for operation in paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.put, &mut path.delete]).flatten() {
        operation.responses.responses.insert("default".into(), problem.clone().into());
    }
    api
}

async fn handle_request(State(access): State<Access>, mut request: Request, next: Next) -> Response {
    let began = Instant::now();
    let body_memory = HeldReservation::default();
    if request.method() == Method::POST {
        request.extensions_mut().insert(body_memory.clone());
    }
    let offered = request.headers().get(REQUEST_ID).filter(|id| id.len() <= MAX_REQUEST_ID_BYTES).cloned();
    let id = offered.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)).parse().expect("hex fits a header"));
    // Log the route's pattern and never the path, which can hold a token.
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let span = tracing::info_span!(
        "request", request_id = id.to_str().unwrap_or_default(), method = %request.method(), route, video = tracing::field::Empty
    );
    let admitted = if access.keys().is_some() || route == "/healthz" {
        Ok(())
    } else {
        loopback::check(request.version(), request.headers())
    };
    let mut response = match admitted {
        Ok(()) => next.run(request).instrument(span.clone()).await,
        Err(problem) => problem.into_response(),
    };

    let headers = response.headers_mut();
    headers.insert(REQUEST_ID, id);
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));

    let status = response.status().as_u16();
    let seconds = began.elapsed().as_secs_f64();
    let detail = response.extensions().get::<Problem>().map(|problem| problem.detail.as_str());
    span.in_scope(|| match status {
        ..400 => tracing::debug!(status, seconds, "answered"),
        400..500 => tracing::info!(status, seconds, detail, "refused"),
        _ => tracing::warn!(status, seconds, detail, "failed"),
    });
    let class = ["1xx", "2xx", "3xx", "4xx", "5xx"][usize::from(status / 100).clamp(1, 5) - 1];
    Metric::Responses.record(class, 1.0);
    Metric::ResponseSeconds.record(class, seconds);
    response
}
