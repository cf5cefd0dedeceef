//! A proxy that notes each call that a function makes to AWS.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::Response;

use crate::process::serve;

#[derive(Debug, Clone)]
pub struct Call {
    /// The first word of the template's statements for this resource: `Library`, `State`, `Table`, `Worker` or `Cdn`.
    pub resource: &'static str,
    /// The IAM action that the call needs.
    pub action: String,
    pub answer_bytes: usize,
}

#[derive(Clone, Default)]
pub struct Tap(Arc<Mutex<Vec<Call>>>);

impl Tap {
    /// Starts a proxy in front of `upstream`, and returns the proxy's address.
    pub async fn before(&self, upstream: &str) -> String {
        let calls = self.0.clone();
        let note = move |request: &Parts, answer_bytes| {
            let (resource, action) = classify(request);
            calls.lock().unwrap().push(Call { resource, action, answer_bytes });
        };
        serve(forward_to(upstream, note)).await
    }

    pub fn take(&self) -> Vec<Call> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A reverse proxy that tells `note` of each request and the length of its answer.
pub fn forward_to(upstream: &str, note: impl Fn(&Parts, usize) + Clone + Send + Sync + 'static) -> Router {
    let upstream = upstream.to_owned();
    let http = braidcast_bench::drive::loopback_client();
    Router::new().fallback(async move |request: Request| {
        let (head, body) = request.into_parts();
        // The Host header goes along unchanged, so that a signature holds.
        let forward =
            http.request(head.method.clone(), format!("{upstream}{}", head.uri)).headers(head.headers.clone());
        let answer = forward.body(to_bytes(body, usize::MAX).await.unwrap()).send().await.unwrap();
        let status = answer.status();
        let headers = answer.headers().clone();
        let bytes = answer.bytes().await.unwrap();
        note(&head, bytes.len());
        let mut response = Response::new(Body::from(bytes));
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        response
    })
}

fn classify(request: &Parts) -> (&'static str, String) {
    if request.headers.get("x-amz-target").is_some_and(|target| target == "AmazonSSM.GetParameter") {
        return ("Cdn", "ssm:GetParameter".into());
    }
    if request.uri.path().ends_with("/invalidation") {
        return ("Cdn", "cloudfront:CreateInvalidation".into());
    }
    if let Some(target) = request.headers.get("x-amz-target") {
        return ("Table", target.to_str().unwrap().replace("DynamoDB_20120810.", "dynamodb:"));
    }
    if request.uri.path().ends_with("/invocations") {
        return ("Worker", "lambda:InvokeFunction".into());
    }
    let action = match request.method.as_str() {
        _ if request.uri.query().is_some_and(|query| query.contains("list-type")) => "s3:ListBucket",
        "GET" | "HEAD" => "s3:GetObject",
        "PUT" => "s3:PutObject",
        "DELETE" => "s3:DeleteObject",
        other => other,
    };
    (if request.uri.path().starts_with("/library") { "Library" } else { "State" }, action.into())
}
