//! The HTTP address: the collector, the timeline, metrics and a health check.

mod app;
mod collector;
mod guard;
mod metrics;
#[cfg(test)]
mod tests;
mod timeline;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use self::app::{App, refuse};
use super::context::{Context, IO_TIMEOUT, Socket};
use super::sockets::Stay;
use crate::events::protocol;

/// How long a connection that may stay only briefly has to begin its one request.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Web {
    context: Arc<Context>,
    router: Router,
}

impl Web {
    pub fn new(context: Arc<Context>, address: SocketAddr) -> Self {
        let is_loopback = address.ip().to_canonical().is_loopback();
        let app = Arc::new(App {
            context: context.clone(),
            is_loopback,
            intake: Semaphore::new(collector::INTAKE_BYTES),
            unauthorized: 0.into(),
            instance: fastrand::u64(..1 << 53),
        });
        let router = Router::new()
            .route("/", get(async || Html(crate::timeline::live_page())))
            .route("/timeline.json", get(timeline::episodes))
            .route("/episode.json", get(timeline::episode))
            .route("/metrics", get(metrics::serve))
            .route("/healthz", get(health))
            .route(protocol::PATH, post(collector::take))
            .fallback(async || {
                refuse(
                    StatusCode::NOT_FOUND,
                    "no such route; this collector speaks protocol version 1, at /v1/events",
                )
            })
            .layer(axum::middleware::from_fn_with_state(app.clone(), guard::check))
            .with_state(app);
        Self { context, router }
    }

    pub async fn serve(self, socket: TcpStream, stay: Stay) {
        let patience = if stay == Stay::AtWill { IO_TIMEOUT } else { BRIEF_TIMEOUT };
        let socket: Box<dyn Socket> = match &self.context.gate.tls {
            None => Box::new(socket),
            Some(tls) => match tokio::time::timeout(patience, tls.http.accept(socket)).await {
                Ok(Ok(secured)) => Box::new(secured),
                _ => return,
            },
        };
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(256 << 10);
        http.keep_alive(stay == Stay::AtWill);
        let _ = http
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(self.router))
            .await;
    }
}

/// Healthy while the ledger's thread answers and events can be stored.
async fn health(State(app): State<Arc<App>>) -> Response {
    match app.context.database.hydralog.submit_async(Vec::new()).await {
        Ok(_) => "ok\n".into_response(),
        Err(error) => refuse(StatusCode::SERVICE_UNAVAILABLE, error),
    }
}
