//! `braidcast serve`: runs every function behind one listener.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use axum::http::header;
use axum::routing::get;

use axum::{Extension, Router};
use braidcast_fec::Fec;
use braidcast_http::{Access, AccessSettings, Health, Operator, service};
use braidcast_live::Streams;
use braidcast_merge::{Front, FrontSetup, Served};
use braidcast_recommend::Recommend;
use braidcast_stores::Location;
use braidcast_telemetry::{LogFormat, metrics};
use braidcast_tracker::{Signalling, SignallingSettings, Tracker, TrackerSettings};
use tokio::net::TcpListener;

use crate::activity::{self, Activity};
use crate::node::NodeSettings;
use crate::signals::StopSignals;
use crate::{console, listener, models};

/// How often the server finishes work that its own requests left pending in live streams.
const TEND_OWN_STREAMS_EVERY: Duration = Duration::from_secs(2);
/// How often it checks every stream, which also finds what other servers left pending.
const TEND_ALL_STREAMS_EVERY: Duration = Duration::from_secs(600);
/// How often it looks after the best renditions, while it has viewers or unfinished work. Without those it does so only
/// as often as it checks every stream.
const TEND_BEST_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Serve {
    /// The videos: a folder, or s3://BUCKET/PREFIX. It is only read
    #[arg(env = "BRAIDCAST_LIBRARY", default_value = ".")]
    library: Location,

    /// The address to listen on. Any address but loopback needs --secret
    #[arg(long, env = "BRAIDCAST_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    listen: String,

    #[command(flatten)]
    access: AccessSettings,

    #[command(flatten)]
    node: NodeSettings,

    #[command(flatten)]
    tracker: TrackerSettings,

    #[command(flatten)]
    signalling: SignallingSettings,

    #[command(flatten)]
    schedule: models::Schedule,
}

impl Serve {
    pub async fn run(self, log_format: LogFormat) -> anyhow::Result<()> {
        let access = Access::new(&self.access).map_err(anyhow::Error::msg)?;
        let cannot_listen = || format!("cannot listen on {}", self.listen);
        let addresses: Vec<SocketAddr> =
            tokio::net::lookup_host(&self.listen).await.with_context(cannot_listen)?.collect();
        let is_loopback = addresses.iter().all(|address| address.ip().is_loopback());
        ensure!(
            is_loopback || access.keys().is_some(),
            "listening on {} would open the library to others: set --secret",
            self.listen
        );
        let listener = TcpListener::bind(&addresses[..]).await.with_context(cannot_listen)?;

        let state = self.node.state.clone();
        let activity = Arc::new(Activity::default());
        let round_activity = activity.clone();
        let segment_activity = activity.clone();
        let node = self
            .node
            .start(self.library.clone(), access.clone(), log_format, move |round| round_activity.made(round))
            .await?;
        if let Some(caretaker) = node.caretaker {
            caretaker.start();
        }
        let on_served = Box::new(move |segment: Served| segment_activity.served(&segment));
        let front = Arc::new(Front::new(FrontSetup { on_served, ..node.front }));
        tokio::spawn(tend_streams_for_ever(front.streams.clone()));
        tokio::spawn(tend_best_for_ever(front.clone()));
        let blobs = node.blobs;
        let records = node.records;
        let server_routes = Router::new()
            .route("/v1/models", get(models::report).layer(Extension((blobs.clone(), records.clone()))))
            .route("/metrics", get(prometheus))
            .route("/v1/activity", get(activity::report).layer(Extension((front.clone(), activity))))
            .with_state(access.clone());
        tokio::spawn(self.schedule.run(state, records.clone(), log_format));
        let tracker = Arc::new(Tracker::new(self.tracker, blobs.clone(), records.clone()));
        let signalling = Signalling::routes(tracker.clone(), node.library, access.clone(), self.signalling);
        let functions = [
            (braidcast_tracker::routes(tracker, access.clone()).merge(signalling), braidcast_tracker::api()),
            (server_routes, activity::api().merge_from(models::api())),
            (braidcast_fec::routes(Fec::new(access.clone(), blobs.clone(), records.clone())), braidcast_fec::api()),
            (
                braidcast_recommend::routes(Recommend::new(access.clone(), blobs.clone(), records.clone())),
                braidcast_recommend::api(),
            ),
        ];
        let mut routes = braidcast_merge::routes(front).merge(console::routes());
        let mut api = braidcast_merge::api();
        for (function_routes, function_api) in functions {
            routes = routes.merge(function_routes);
            api = api.merge_from(function_api);
        }
        let service = service(routes, &access, api).layer(Extension(Health(blobs)));

        let signals = StopSignals::listen()?;
        println!("Braidcast is serving {} at http://{}/", self.library, listener.local_addr()?);
        listener::serve(listener, service, signals).await;
        Ok(())
    }
}

async fn tend_best_for_ever(front: Arc<Front>) {
    loop {
        if let Err(error) = front.best.tend().await {
            tracing::warn!(%error, "could not tend the best renditions");
        }
        let began = Instant::now();
        tokio::time::sleep(TEND_BEST_EVERY).await;
        while !front.best.has_news() && began.elapsed() < TEND_ALL_STREAMS_EVERY {
            tokio::time::sleep(TEND_BEST_EVERY).await;
        }
    }
}

async fn tend_streams_for_ever(streams: Arc<Streams>) {
    loop {
        if let Err(error) = braidcast_live::tend_all(&streams).await {
            tracing::warn!(%error, "could not list the live streams");
        }
        let began = Instant::now();
        while began.elapsed() < TEND_ALL_STREAMS_EVERY {
            tokio::time::sleep(TEND_OWN_STREAMS_EVERY).await;
            braidcast_live::tend_unsettled(&streams).await;
        }
    }
}

async fn prometheus(_: Operator) -> impl axum::response::IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics::for_prometheus())
}
