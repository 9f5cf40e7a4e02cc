//! The HTTP address: the collector, the timeline, metrics and a health check.

mod collector;
mod guard;
mod metrics;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::{Context, PATIENCE, Socket};
use crate::events::protocol;
use crate::timeline::{self, Filter, Timeline};

/// HTTP connections at once: one for each process of the most replicas, and as many again.
pub(super) const CONNECTIONS: usize = 2048;

/// What the handlers share.
struct App {
    context: Arc<Context>,
    is_loopback: bool,
    /// Bytes of requests that may be in progress at once.
    intake: Semaphore,
}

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
        });
        let router = Router::new()
            .route("/", get(async || Html(timeline::live_page())))
            .route("/timeline.json", get(timeline_data))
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

    pub async fn serve(self, socket: TcpStream) {
        let socket: Box<dyn Socket> = match &self.context.gate.tls {
            None => Box::new(socket),
            Some(tls) => match tokio::time::timeout(PATIENCE, tls.accept(socket)).await {
                Ok(Ok(secured)) => Box::new(secured),
                _ => return,
            },
        };
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(256 << 10);
        let _ = http
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(self.router))
            .await;
    }
}

fn json(status: StatusCode, body: &impl serde::Serialize) -> Response {
    (
        status,
        [(CONTENT_TYPE, "application/json")],
        serde_json::to_string(body).unwrap_or_default() + "\n",
    )
        .into_response()
}

fn refuse(status: StatusCode, error: impl std::fmt::Display) -> Response {
    json(status, &serde_json::json!({ "error": error.to_string() }))
}

/// Healthy while the ledger's thread answers and events can be stored.
async fn health(State(app): State<Arc<App>>) -> Response {
    match app.context.database.hydralog.submit_async(Vec::new()).await {
        Ok(_) => "ok\n".into_response(),
        Err(error) => refuse(StatusCode::SERVICE_UNAVAILABLE, error),
    }
}

async fn timeline_data(State(app): State<Arc<App>>, Query(filter): Query<Filter>) -> Response {
    let database = &app.context.database;
    match database.script(&Timeline::sql(&filter)).await {
        Ok(tables) => json(StatusCode::OK, &Timeline::new(&tables)),
        Err(error) => refuse(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}
