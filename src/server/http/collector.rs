//! `POST /v1/events`: takes a batch whole or not at all, and answers once it is durable.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use futures::StreamExt;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::{App, json, refuse};
use crate::Error;
use crate::events::protocol::{self, Reply};
use crate::server::PATIENCE;

/// Bytes in one request.
const REQUEST_BYTES: usize = 16 << 20;
/// Bytes in all requests that are being read or stored. Past that, senders are told to wait.
pub(super) const INTAKE_BYTES: usize = 4 * REQUEST_BYTES;

pub(super) async fn take(State(app): State<Arc<App>>, request: Request) -> Response {
    if let Some(refusal) = check_headers(&request) {
        return refusal;
    }
    let (body, _held) = match read(&app, request).await {
        Ok(read) => read,
        Err(refusal) => return *refusal,
    };
    let unreadable = |line: usize, cause: &str| {
        json(
            StatusCode::BAD_REQUEST,
            &serde_json::json!({ "error": format!("line {line}: {cause}"), "line": line }),
        )
    };
    let inputs = match std::str::from_utf8(&body).map(protocol::read) {
        Ok(Ok(inputs)) => inputs,
        Ok(Err(error)) => return unreadable(error.line, &error.cause),
        Err(error) => {
            return unreadable(
                body[..error.valid_up_to()].split(|byte| *byte == b'\n').count(),
                "not valid UTF-8",
            );
        }
    };
    let hydralog = &app.context.database.hydralog;
    match hydralog.submit_async(inputs).await {
        Ok(crate::ledger::Receipt { accepted, repeated, refused, resync }) => {
            let heartbeat_ms = hydralog.settings().heartbeat_timeout().as_millis() as u64 / 4;
            json(StatusCode::OK, &Reply { accepted, repeated, refused, resync, heartbeat_ms })
        }
        Err(error @ Error::Storage(_)) => later(StatusCode::INSUFFICIENT_STORAGE, error),
        Err(error) => later(StatusCode::SERVICE_UNAVAILABLE, error),
    }
}

fn later(status: StatusCode, error: impl std::fmt::Display) -> Response {
    let mut response = refuse(status, error);
    response.headers_mut().insert("retry-after", HeaderValue::from_static("1"));
    response
}

fn check_headers(request: &Request) -> Option<Response> {
    let header =
        |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    if let Some(theirs) =
        header(protocol::VERSION_HEADER).filter(|theirs| *theirs != protocol::VERSION)
    {
        let error =
            format!("this collector speaks protocol version {}, not {theirs}", protocol::VERSION);
        return Some(refuse(StatusCode::BAD_REQUEST, error));
    }
    // A browser sends this type across origins only with a permission that is never given.
    let content_type = header("content-type").and_then(|value| value.split(';').next());
    if !content_type.is_some_and(|given| given.trim().eq_ignore_ascii_case(protocol::CONTENT_TYPE))
    {
        return Some(refuse(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("send Content-Type: {}", protocol::CONTENT_TYPE),
        ));
    }
    let length = header("content-length").and_then(|length| length.parse::<usize>().ok());
    (length > Some(4 * REQUEST_BYTES)).then(too_large)
}

fn too_large() -> Response {
    refuse(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("a request may have {REQUEST_BYTES} bytes; send smaller batches"),
    )
}

/// Reads the body, and holds its share of the intake.
///
/// A body that is refused is still read, within reason, or its sender would see a broken pipe
/// instead of the refusal.
async fn read(
    app: &App,
    request: Request,
) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Box<Response>> {
    let (mut chunks, deadline) =
        (request.into_body().into_data_stream(), Instant::now() + 6 * PATIENCE);
    let (mut kept, mut total) = (Ok((Vec::new(), Vec::new())), 0);
    while total <= 4 * REQUEST_BYTES {
        let chunk = match timeout_at(deadline.min(Instant::now() + PATIENCE), chunks.next()).await {
            Ok(Some(chunk)) => chunk.map_err(|error| refuse(StatusCode::BAD_REQUEST, error))?,
            Ok(None) => break,
            Err(_) => {
                return Err(
                    refuse(StatusCode::REQUEST_TIMEOUT, "the request came too slowly").into()
                );
            }
        };
        total += chunk.len();
        let Ok((body, held)) = &mut kept else { continue };
        match app.intake.try_acquire_many(chunk.len() as u32) {
            _ if total > REQUEST_BYTES => kept = Err(too_large().into()),
            Ok(permit) => {
                held.push(permit);
                body.extend_from_slice(&chunk);
            }
            Err(_) => {
                kept = Err(later(
                    StatusCode::TOO_MANY_REQUESTS,
                    "the collector is overloaded; try again",
                )
                .into())
            }
        }
    }
    kept
}
