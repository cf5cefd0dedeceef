//! The console's files, compiled in so that it works offline. They hold no user data, so they need no API key.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Browsers count the tracker's WebSocket as `'self'` too.
const POLICY: &str = "default-src 'self'; media-src 'self' blob: data:; img-src 'self' data:; frame-ancestors 'none'";

macro_rules! asset {
    ($name:literal) => {
        (concat!("/console/", $name), include_str!(concat!("../console/", $name)))
    };
}

const FILES: &[(&str, &str)] = &[
    ("/", include_str!("../console/index.html")),
    ("/watch", include_str!("../console/stream-page.html")),
    ("/console/hls.min.js", include_str!("../../../node_modules/hls.js/dist/hls.min.js")),
    (
        "/console/p2p-media-loader-core.js",
        include_str!("../../../node_modules/p2p-media-loader-core/dist/p2p-media-loader-core.es.min.js"),
    ),
    asset!("api.js"),
    asset!("cells.js"),
    asset!("console.css"),
    asset!("dom.js"),
    asset!("format.js"),
    asset!("groups.js"),
    asset!("library.js"),
    asset!("live.css"),
    asset!("main.js"),
    asset!("models.js"),
    asset!("originals.js"),
    asset!("peers.js"),
    asset!("chart.js"),
    asset!("places.js"),
    asset!("player.js"),
    asset!("poll.js"),
    asset!("savings.js"),
    asset!("shelves.js"),
    asset!("stream-page.js"),
    asset!("stream-row.js"),
    asset!("streams.js"),
    asset!("swarm-map.js"),
    asset!("swarm.css"),
    asset!("swarm.js"),
    asset!("timeline.js"),
    asset!("tracks.js"),
    asset!("viewer.js"),
    asset!("watch.js"),
];

/// The bundle imports its core by package name, so we rewrite that to a path. The alternative is an import map, which
/// is an inline script that `POLICY` forbids.
static P2P_ENGINE: LazyLock<String> = LazyLock::new(|| {
    let bundle = include_str!("../../../node_modules/p2p-media-loader-hlsjs/dist/p2p-media-loader-hlsjs.es.min.js");
    bundle.replace(r#""p2p-media-loader-core""#, r#""./p2p-media-loader-core.js""#)
});

pub fn routes() -> Router {
    let engine = ("/console/p2p-media-loader-hlsjs.js", P2P_ENGINE.as_str());
    FILES.iter().copied().chain([engine]).fold(Router::new(), |routes, (path, text)| {
        let kind = match path.rsplit_once('.') {
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some((_, "css")) => "text/css; charset=utf-8",
            _ => "text/html; charset=utf-8",
        };
        routes.route(path, get(([(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)], text)))
    })
}
