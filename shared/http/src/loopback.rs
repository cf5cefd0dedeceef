//! Keeps a server that has no secret from being reached by anyone but local programs.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, Version, header};

use crate::Problem;

const PROXY_HEADERS: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

/// Listening on loopback is not enough: a proxy, a page from another site or a rebound DNS name all reach it.
pub fn check(version: Version, headers: &HeaderMap) -> Result<(), Problem> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let refuse = |what| Err(Problem::forbidden(format_args!("a server without --secret refuses {what}")));
    let host = text(header::HOST.as_str()).unwrap_or_default();
    if !host.parse().is_ok_and(|authority: Authority| is_loopback(authority.host())) {
        return refuse("any Host but localhost or a loopback address");
    }
    // By default nginx adds no forwarding header. But most of its versions speak HTTP/1.0, which no player does.
    if version < Version::HTTP_11 || PROXY_HEADERS.iter().any(|name| headers.contains_key(*name)) {
        return refuse("forwarded requests");
    }
    // A `<video>` on another site sends no Origin. Following a link to the console is fine.
    let foreign_page = text("referer").is_some_and(|page| !page.starts_with(&format!("http://{host}/")));
    let embedded = (foreign_page || text("sec-fetch-site").is_some_and(|site| site.ends_with("-site")))
        && text("sec-fetch-dest") != Some("document");
    if embedded || text("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return refuse("requests from other origins");
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
