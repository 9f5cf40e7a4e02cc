//! Turns away requests without the token, and those that a page on another origin could make.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::app::{App, refuse};
use crate::events::protocol;
use crate::ledger::Input;

const HEADERS: [(&str, &str); 5] = [
    (protocol::VERSION_HEADER, protocol::VERSION),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match objection(&app, &request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn objection(app: &Arc<App>, request: &Request) -> Option<Response> {
    let header = |name: &str| {
        request.headers().get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or("?"))
    };
    let (host, gate) = (header("host").unwrap_or_default(), &app.context.gate);
    // A name that an attacker's DNS points at loopback would make their page our origin. A token
    // already keeps such a page out, and a proxy in front may pass any name along.
    if app.is_loopback && gate.is_open() && !names_loopback(host) {
        return Some(refuse(
            StatusCode::FORBIDDEN,
            "the Host header must name localhost or a loopback address",
        ));
    }
    let foreign = |origin: &str| {
        origin.split_once("://").is_none_or(|(_, own)| !own.eq_ignore_ascii_case(host))
    };
    if header("origin").is_some_and(foreign) {
        return Some(refuse(StatusCode::FORBIDDEN, "requests from another origin are refused"));
    }
    let bearer = header("authorization").and_then(|value| value.split_once(' '));
    let token = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    if request.uri().path() == "/healthz" || gate.admits_token(token) {
        return None;
    }
    if request.uri().path() == protocol::PATH {
        count_unauthorized(app);
    }
    let mut refusal = refuse(
        StatusCode::UNAUTHORIZED,
        gate.http_closure()
            .unwrap_or("this server needs its token, as `Authorization: Bearer TOKEN`"),
    );
    if request.uri().path() == "/" && gate.http_closure().is_none() {
        // The page holds no data. It asks for the token, and sends it with its own requests.
        refusal = axum::response::IntoResponse::into_response((
            StatusCode::UNAUTHORIZED,
            axum::response::Html(crate::timeline::live_page()),
        ));
    }
    refusal.headers_mut().insert("www-authenticate", HeaderValue::from_static("Bearer"));
    Some(refusal)
}

/// Tells the ledger a few times a second at most, so that strangers cannot keep its disk busy.
fn count_unauthorized(app: &Arc<App>) {
    if app.unauthorized.fetch_add(1, Relaxed) == 0 {
        let app = app.clone();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(250)).await;
            let input = Input::Unauthorized(app.unauthorized.swap(0, Relaxed));
            let _ = app.context.database.hydralog.submit_async(vec![input]).await;
        });
    }
}

fn names_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    !host.contains('@')
        && (name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()))
}
