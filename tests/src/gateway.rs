//! A stand-in for an HTTP API: the template's routes, events in payload format 2.0, and Lambda's limit on answers.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use braidcast::drive::Viewer;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::emulator::{Emulator, invocations_url};
use crate::process::serve;
use crate::template::Template;
use crate::{SECRET, root};

const MAX_ANSWER_BYTES: usize = 6 << 20;

/// A viewer, with the API key, whose requests reach the functions as events.
pub async fn viewer(emulator: &Emulator) -> Viewer {
    let (service, http) = (emulator.url.clone(), braidcast::drive::loopback_client());
    Template::read();
    let invoke = async move |request: Request| {
        let Some((function, event)) = event(request).await else { return StatusCode::NOT_FOUND.into_response() };
        let answer =
            http.post(invocations_url(&service, function)).json(&event).send().await.unwrap().bytes().await.unwrap();
        assert!(answer.len() <= MAX_ANSWER_BYTES, "Lambda would refuse an answer of {} bytes", answer.len());
        response(&serde_json::from_slice(&answer).unwrap())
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

async fn event(request: Request) -> Option<(&'static str, Value)> {
    let (head, body) = request.into_parts();
    // As API Gateway is reported to, this undoes the path's escapes before the function sees it.
    let path = percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let (function, route, rest) = Template::read().route(head.method.as_str(), &path)?;
    let mut event = sample_event("transcode");
    let query = head.uri.query().unwrap_or_default();
    event["rawPath"] = json!(path);
    event["rawQueryString"] = json!(query);
    event["queryStringParameters"] =
        reqwest::Url::parse(&format!("http://gateway/?{query}")).unwrap().query_pairs().collect();
    event["pathParameters"] = rest.map(|rest| ("path", rest)).into_iter().collect();
    event["headers"] = head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    event["body"] = json!(BASE64_STANDARD.encode(to_bytes(body, usize::MAX).await.unwrap()));
    event["isBase64Encoded"] = json!(true);
    event["routeKey"] = json!(route);
    event["requestContext"]["routeKey"] = json!(route);
    event["requestContext"]["http"]["method"] = json!(head.method.as_str());
    event["requestContext"]["http"]["path"] = json!(path);
    Some((function, event))
}

fn response(answer: &Value) -> Response {
    let Some(status) = answer["statusCode"].as_u64() else { panic!("the function failed: {answer}") };
    let text = answer["body"].as_str().unwrap_or_default();
    let body = if answer["isBase64Encoded"] == true { BASE64_STANDARD.decode(text).unwrap() } else { text.into() };
    let headers = answer["headers"].as_object().unwrap().iter();
    let response =
        headers.fold(Response::builder(), |response, (name, value)| response.header(name, value.as_str().unwrap()));
    response.status(status as u16).body(Body::from(body)).unwrap()
}
