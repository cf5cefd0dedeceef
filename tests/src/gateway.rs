//! A stand-in for an HTTP API: the template's routes, events in payload format 2.0, and Lambda's limit on answers.

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use braidcast_bench::drive::{Viewer, gateway_event, gateway_response};
use serde_json::Value;

use crate::emulator::{Emulator, invocations_url};
use crate::process::serve;
use crate::template::Template;
use crate::{SECRET, root};

const MAX_ANSWER_BYTES: usize = 6 << 20;

/// Returns a viewer that has the API key, and whose requests reach the functions as events.
pub async fn viewer(emulator: &Emulator) -> Viewer {
    let service = emulator.url.clone();
    let http = braidcast_bench::drive::loopback_client();
    Template::read();
    let invoke = async move |request: Request| {
        let mut function = "";
        let route = |method: &str, path: &str| {
            let (taker, route, rest) = Template::read().route(method, path)?;
            function = taker;
            Some((route, rest.map(Into::into)))
        };
        let Some(event) = gateway_event(request, route).await else { return StatusCode::NOT_FOUND.into_response() };
        let answer =
            http.post(invocations_url(&service, function)).json(&event).send().await.unwrap().bytes().await.unwrap();
        assert!(answer.len() <= MAX_ANSWER_BYTES, "Lambda would refuse an answer of {} bytes", answer.len());
        let answer = serde_json::from_slice(&answer).unwrap();
        gateway_response(&answer).unwrap_or_else(|| panic!("the function failed: {answer}"))
    };
    // A client that hangs up does not stop an invocation.
    let gateway = Router::new()
        .fallback(async move |request: Request| tokio::spawn(async move { invoke(request).await }).await.unwrap());
    let mut viewer = Viewer::new(&serve(gateway).await).unwrap();
    viewer.api_key = Some(SECRET.into());
    viewer
}

pub fn sample_event(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(root().join(format!("infra/events/{name}.json"))).unwrap()).unwrap()
}
