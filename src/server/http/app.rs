//! What the handlers share, and how they answer.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;

use crate::server::context::Context;

/// What the handlers share.
pub(super) struct App {
    pub context: Arc<Context>,
    pub is_loopback: bool,
    /// Tells this start of the server from others.
    pub instance: u64,
    /// Bytes of requests that may be in progress at once.
    pub intake: Semaphore,
    /// Senders turned away for their token, of which the ledger has yet to hear.
    pub unauthorized: AtomicU64,
}

pub(super) fn json(status: StatusCode, body: &impl serde::Serialize) -> Response {
    json_text(status, serde_json::to_string(body).unwrap_or_default())
}

pub(super) fn json_text(status: StatusCode, body: String) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], body + "\n").into_response()
}

pub(super) fn refuse(status: StatusCode, error: impl std::fmt::Display) -> Response {
    json(status, &serde_json::json!({ "error": error.to_string() }))
}
