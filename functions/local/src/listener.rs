//! Serves HTTP on a socket. Unlike `axum::serve`, it limits the time and memory that a slow client can take.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::serve::Listener;
use axum::{Extension, Router};
use braidcast_http::Problem;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tower_layer::Layer;

use crate::backlog::{Backlog, HangUp};
use crate::signals::StopSignals;

/// The time allowed for a request's head, and between requests. Proxies wait less long, so they close first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// No route takes nearly this long, so only a body that trickles in can reach it.
const REQUEST_TIME_LIMIT: Duration = Duration::from_secs(300);
/// The kernel closes a connection whose client has read nothing for this long.
const UNREAD_TIMEOUT: Duration = Duration::from_secs(20);
/// The size of a connection's buffers, which must hold a request's head.
const BUFFER_BYTES: usize = 64 << 10;
/// Further clients wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 50_000;
/// How long requests get to finish after a signal, unless a second one comes.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves until a signal comes, and then until the open requests are answered.
pub async fn serve(mut listener: TcpListener, service: Router, mut signals: StopSignals) {
    // One event can have more viewers than the usual limit of 1,024 open files.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
    let service = service.layer(from_fn_with_state(Arc::new(Backlog::default()), enforce_limits));
    let connection_slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let stopping = watch::Sender::new(());
    loop {
        let accept = async {
            let slot = connection_slots.clone().acquire_owned().await;
            (slot, Listener::accept(&mut listener).await)
        };
        let (slot, (socket, address)) = tokio::select! {
            accepted = accept => accepted,
            () = signals.received() => break,
        };
        let connection = serve_client(socket, address, service.clone(), stopping.subscribe());
        tokio::spawn(async move {
            connection.await;
            drop(slot);
        });
    }
    drop(listener);
    stopping.send_replace(());
    tokio::select! { () = stopping.closed() => (), _ = timeout(DRAIN_TIMEOUT, signals.received()) => () }
}

async fn serve_client(socket: TcpStream, address: SocketAddr, service: Router, mut stop: watch::Receiver<()>) {
    socket.set_nodelay(true).ok();
    SockRef::from(&socket).set_tcp_user_timeout(Some(UNREAD_TIMEOUT)).ok();
    let hang_up = HangUp::default();
    let service = (Extension(ConnectInfo(address)), Extension(hang_up.clone())).layer(service);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(BUFFER_BYTES);
    // FFmpeg sends its last uploads back to back, and closes its side without waiting for a response.
    http.half_close(true);
    let connection = http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(service));
    let mut connection = std::pin::pin!(connection.with_upgrades());
    tokio::select! {
        _ = &mut connection => return,
        () = hang_up.notified() => return,
        _ = stop.changed() => connection.as_mut().graceful_shutdown(),
    }
    connection.await.ok();
}

async fn enforce_limits(
    State(backlog): State<Arc<Backlog>>,
    Extension(connection): Extension<HangUp>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // Only GETs have large responses, and an encoder's uploads must never wait for viewers.
    if request.method() == Method::GET {
        backlog.make_room().await;
    }
    let too_slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the request took more than five minutes");
    let (head, body) = timeout(REQUEST_TIME_LIMIT, next.run(request)).await.map_err(too_slow)?.into_parts();
    let bytes = axum::body::to_bytes(body, usize::MAX).await.map_err(Problem::unavailable)?;
    let bytes =
        backlog.count(bytes, &connection).ok_or_else(|| Problem::unavailable("too much is being sent at once"))?;
    Ok(Response::from_parts(head, bytes.into()))
}
