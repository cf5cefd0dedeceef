//! HTTP on a socket. `axum::serve` would do, but that it waits for ever on a client that says nothing.

use std::time::Duration;

use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::serve::Listener;
use axum::{Extension, Router};
use braidcast_http::Problem;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tower_layer::Layer;

use crate::signals::Stop;

/// For a request's head, and between requests. Longer than proxies keep a connection, so that they close first.
const IDLE: Duration = Duration::from_secs(75);
/// No route waits nearly so long, so this ends only a body that has stalled.
const LONGEST_REQUEST: Duration = Duration::from_secs(300);
/// How long requests get to finish after a signal, unless a second one comes.
const DRAIN: Duration = Duration::from_secs(10);

async fn in_time(request: Request, next: Next) -> Result<Response, Problem> {
    let too_slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the request took more than five minutes");
    tokio::time::timeout(LONGEST_REQUEST, next.run(request)).await.map_err(too_slow)
}

/// Until a signal, and then until the open requests are answered.
pub async fn serve(mut listener: TcpListener, service: Router, mut signals: Stop) {
    // The usual 1,024 files are fewer than one event's viewers.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
    let service = service.layer(from_fn(in_time));
    let stopping = watch::Sender::new(());
    loop {
        let (socket, address) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = signals.asked() => break,
        };
        socket.set_nodelay(true).ok();
        let (service, mut stop) = (Extension(ConnectInfo(address)).layer(service.clone()), stopping.subscribe());
        let mut http = http1::Builder::new();
        let connection = http
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(service));
        tokio::spawn(async move {
            let mut connection = std::pin::pin!(connection.with_upgrades());
            tokio::select! {
                _ = &mut connection => return,
                _ = stop.changed() => connection.as_mut().graceful_shutdown(),
            }
            connection.await.ok();
        });
    }
    drop(listener);
    stopping.send_replace(());
    tokio::select! { () = stopping.closed() => (), _ = tokio::time::timeout(DRAIN, signals.asked()) => () }
}
