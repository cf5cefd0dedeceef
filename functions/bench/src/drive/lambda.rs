//! Runs the Lambda binaries behind a stand-in for API Gateway and Lambda's runtime API. The stand-in does so little
//! that timings through it measure the functions themselves.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{DefaultBodyLimit, Path as Parts, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::Viewer;

const SECRET: &str = "a secret for benchmarks alone";
/// Each function's name, number of instances and path prefixes. The first match wins, so the front comes last.
const FUNCTIONS: [(&str, usize, &[&str]); 5] = [
    ("braidcast-fec", 1, &["/v1/fec/"]),
    ("braidcast-recommend", 1, &["/v1/recommend", "/v1/watches", "/v1/channels", "/v1/users/"]),
    ("braidcast-tracker", 1, &["/v1/swarm"]),
    ("braidcast-transcode", 3, &[]),
    ("braidcast-merge", 1, &["/"]),
];

/// Converts a request to an HTTP API event in payload format 2.0. `route` maps a method and a path to the route's key
/// and its `{proxy+}` parameter, if any.
pub async fn gateway_event(
    request: Request,
    route: impl FnOnce(&str, &str) -> Option<(String, Option<String>)>,
) -> Option<Value> {
    let (mut head, body) = request.into_parts();
    // The CDN does this, in `infra/edge/pass-request.js`.
    head.headers.insert("x-braidcast-path", head.uri.path().parse().ok()?);
    let path = head.uri.path().replace("%3F", "_");
    // API Gateway is reported to decode the path before the function sees it, so this does too.
    let path = percent_decode_str(&path).decode_utf8_lossy();
    let query = head.uri.query().unwrap_or_default();
    let (route, rest) = route(head.method.as_str(), &path)?;
    let mut event: Value = serde_json::from_str(include_str!("../../../../infra/events/transcode.json")).ok()?;
    event["rawPath"] = json!(path);
    event["rawQueryString"] = json!(query);
    event["queryStringParameters"] = url::form_urlencoded::parse(query.as_bytes()).collect();
    event["pathParameters"] = rest.map(|rest| ("proxy", rest)).into_iter().collect();
    event["headers"] = head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().ok())).collect();
    event["body"] = json!(BASE64_STANDARD.encode(to_bytes(body, usize::MAX).await.ok()?));
    event["isBase64Encoded"] = json!(true);
    event["routeKey"] = json!(route);
    event["requestContext"]["routeKey"] = json!(route);
    event["requestContext"]["http"]["method"] = json!(head.method.as_str());
    event["requestContext"]["http"]["path"] = json!(path);
    Some(event)
}

/// Converts a function's result to a response. Returns `None` if the function failed.
pub fn gateway_response(answer: &Value) -> Option<Response> {
    let text = answer["body"].as_str().unwrap_or_default();
    let body = if answer["isBase64Encoded"] == true { BASE64_STANDARD.decode(text).ok()? } else { text.into() };
    let mut response = Response::builder().status(answer["statusCode"].as_u64()? as u16);
    for (name, value) in answer["headers"].as_object()? {
        response = response.header(name, value.as_str()?);
    }
    response.body(Body::from(body)).ok()
}

/// An event, and the channel for its result.
type Invocation = (Bytes, oneshot::Sender<Bytes>);

struct Queue {
    sender: mpsc::UnboundedSender<Invocation>,
    receiver: tokio::sync::Mutex<mpsc::UnboundedReceiver<Invocation>>,
}

struct Service {
    queues: HashMap<&'static str, Queue>,
    running: Mutex<HashMap<u64, oneshot::Sender<Bytes>>>,
}

impl Service {
    fn invoke(&self, function: &str, event: Bytes) -> oneshot::Receiver<Bytes> {
        let (answer, answered) = oneshot::channel();
        self.queues[function].sender.send((event, answer)).expect("the service holds both ends");
        answered
    }
}

async fn next_invocation(State(service): State<Arc<Service>>, Parts(function): Parts<String>) -> impl IntoResponse {
    let (event, answer) =
        service.queues[function.as_str()].receiver.lock().await.recv().await.expect("the service holds both ends");
    let id = fastrand::u64(..);
    service.running.lock().expect("it is only a map").insert(id, answer);
    ([("lambda-runtime-aws-request-id", id.to_string()), ("lambda-runtime-deadline-ms", "0".into())], event)
}

async fn finish_invocation(
    State(service): State<Arc<Service>>,
    Parts((_, id, _)): Parts<(String, u64, String)>,
    answer: Bytes,
) -> StatusCode {
    let waiter = service.running.lock().expect("it is only a map").remove(&id);
    if let Some(waiter) = waiter {
        waiter.send(answer).ok();
    }
    StatusCode::ACCEPTED
}

async fn invoke_async(State(service): State<Arc<Service>>, Parts(function): Parts<String>, event: Bytes) -> StatusCode {
    drop(service.invoke(&function, event));
    StatusCode::ACCEPTED
}

async fn gateway(State(service): State<Arc<Service>>, request: Request) -> Response {
    let respond = async {
        let path = request.uri().path();
        let (function, ..) =
            FUNCTIONS.iter().find(|(_, _, prefixes)| prefixes.iter().any(|start| path.starts_with(start)))?;
        let event = gateway_event(request, |_, _| Some(("$default".into(), None))).await?;
        let answer = service.invoke(function, event.to_string().into()).await.ok()?;
        gateway_response(&serde_json::from_slice(&answer).ok()?)
    };
    respond.await.unwrap_or_else(|| StatusCode::BAD_GATEWAY.into_response())
}

/// The running functions. Dropping this stops them all.
pub struct Functions {
    pub viewer: Viewer,
    _running: (Vec<Child>, JoinSet<std::io::Result<()>>, TempDir),
}

impl Functions {
    /// Starts the binaries in `folder`, with an empty state in a temporary folder.
    pub async fn start(folder: &Path, library: &Path) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let state = TempDir::new()?;
        let mut serving = JoinSet::new();
        let queue = |(name, ..): (&'static str, _, _)| {
            let (sender, receiver) = mpsc::unbounded_channel();
            (name, Queue { sender, receiver: receiver.into() })
        };
        let routes = Router::new()
            .route("/{function}/2018-06-01/runtime/invocation/next", get(next_invocation))
            .route("/{function}/2018-06-01/runtime/invocation/{id}/{outcome}", post(finish_invocation))
            .route("/2015-03-31/functions/{function}/invocations", post(invoke_async))
            .fallback(gateway)
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::new(Service { queues: FUNCTIONS.map(queue).into(), running: Mutex::default() }));
        let url = format!("http://{}", listener.local_addr()?);
        serving.spawn(axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), routes).into_future());

        let start = |function: &str| {
            let mut command = Command::new(folder.join(function));
            command.env_clear().env("BRAIDCAST_LIBRARY", library).env("BRAIDCAST_STATE", state.path());
            command.envs([("BRAIDCAST_SECRET", SECRET), ("BRAIDCAST_WORKER_FUNCTION", "braidcast-transcode")]);
            command.envs([
                ("AWS_LAMBDA_FUNCTION_NAME", function),
                ("AWS_LAMBDA_RUNTIME_API", &format!("{url}/{function}")),
            ]);
            command.envs([("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "3538"), ("AWS_LAMBDA_FUNCTION_VERSION", "1")]);
            command.envs([
                ("AWS_ACCESS_KEY_ID", "dummy"),
                ("AWS_SECRET_ACCESS_KEY", "dummy"),
                ("AWS_REGION", "us-east-1"),
            ]);
            command.envs([("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_ENDPOINT_URL", &url)]);
            let child = command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn();
            child.with_context(|| format!("{function} is not in {}: `make bench` builds it", folder.display()))
        };
        let instances = FUNCTIONS.iter().flat_map(|(function, count, _)| (0..*count).map(|_| start(function)));
        let instances = instances.collect::<Result<_>>()?;
        let mut viewer = Viewer::new(&url)?;
        viewer.api_key = Some(SECRET.into());
        Ok(Self { viewer, _running: (instances, serving, state) })
    }
}
