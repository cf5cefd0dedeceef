//! Runs an HTTP function on Lambda, behind API Gateway.

use axum::Router;
use braidcast_http::{Access, AccessSettings, escape_path};
use braidcast_stores::{Location, State};
use braidcast_telemetry::{LogFormat, metrics, start_logs};
pub use lambda_http::Error;
use lambda_http::request::RequestContext;
use lambda_http::tower::ServiceExt;
use lambda_http::{Request, RequestExt};

/// The request's path as the client sent it. `infra/edge/pass-request.js` sets this header.
const PATH_HEADER: &str = "x-braidcast-path";

/// The settings of a function that needs no library.
#[derive(clap::Parser)]
pub struct FunctionSettings {
    /// Where everything is written: a folder, or s3://BUCKET/PREFIX
    #[arg(long, env = "BRAIDCAST_STATE")]
    state: Location,
    /// The DynamoDB table that goes with a state on S3
    #[arg(long, env = "BRAIDCAST_TABLE")]
    table: Option<String>,
    #[command(flatten)]
    access: AccessSettings,
}

impl FunctionSettings {
    pub async fn open(&self) -> anyhow::Result<(Access, State)> {
        Ok((access(&self.access)?, State::open(&self.state, self.table.as_deref()).await?))
    }
}

pub fn access(settings: &AccessSettings) -> anyhow::Result<Access> {
    anyhow::ensure!(settings.secret.is_some(), "a function is open to the world, so BRAIDCAST_SECRET must be set");
    Access::new(settings).map_err(anyhow::Error::msg)
}

/// Answers events until Lambda ends the instance.
pub async fn run(service: impl Future<Output = anyhow::Result<Router>>) -> Result<(), Error> {
    start_logs(LogFormat::Json);
    metrics::embed_in_logs();
    lambda_http::run(service.await?.map_request(restore_path)).await
}

/// Makes an event's request look like the one that the client sent.
///
/// API Gateway decodes the escapes in a path, which changes the meaning of a `%`, `#` or `?` in a video's key. So the
/// CDN passes the original path in a header. Without the CDN, the path is rebuilt from the route's parameter.
fn restore_path(mut request: Request) -> Request {
    let Some(RequestContext::ApiGatewayV2(context)) = request.request_context_ref().cloned() else { return request };
    // Use the gateway's request id, because that is the one that its logs and the client know.
    if let Some(id) = context.request_id.and_then(|id| id.parse().ok()) {
        request.headers_mut().insert("x-request-id", id);
    }
    let route_prefix = context.route_key.as_deref().and_then(|route| route.split_once(' ')?.1.strip_suffix("{proxy+}"));
    if let Some((route_prefix, rest)) = route_prefix.zip(request.path_parameters().first("proxy")) {
        let as_sent = request.headers().get(PATH_HEADER).and_then(|path| path.to_str().ok());
        // Anyone can send the header, so it must not lead out of the route that the gateway chose.
        let path = match as_sent.filter(|path| path.starts_with(route_prefix)) {
            Some(path) => path.to_owned(),
            None => format!("{route_prefix}{}", escape_path(rest)),
        };
        if let Ok(uri) = format!("{path}?{}", request.query_string_parameters().to_query_string()).parse() {
            *request.uri_mut() = uri;
        }
    }
    request
}
