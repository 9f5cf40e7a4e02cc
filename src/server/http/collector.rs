//! `POST /v1/events`: takes a batch whole or not at all, and answers once it is durable.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use futures::StreamExt;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::app::{App, json, refuse};
use crate::Error;
use crate::events::protocol::{self, Reply};
use crate::ledger::Input;
use crate::server::context::IO_TIMEOUT;

/// Bytes in one request.
const REQUEST_BYTES: usize = 16 << 20;
/// Bytes in all requests that are being read or stored. Past that, senders are told to wait.
pub(super) const INTAKE_BYTES: usize = 4 * REQUEST_BYTES;
/// A request's first bytes are read whatever the others hold, so that heartbeats always are.
const HEAD_BYTES: usize = 16 << 10;
/// A request with more bytes than this takes too long to parse on a thread that others wait for.
const LONG_BYTES: usize = 1 << 20;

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
    let parse = || std::str::from_utf8(&body).map(protocol::read);
    let parsed = if body.len() > LONG_BYTES { tokio::task::block_in_place(parse) } else { parse() };
    let inputs = match parsed {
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
    let replicas = replicas_in(&inputs);
    match hydralog.submit_async(inputs).await {
        Ok(receipt) => {
            let reply = Reply::new(receipt, &hydralog.settings(), &replicas);
            json(StatusCode::OK, &Reply { instance: app.instance, ..reply })
        }
        Err(error @ Error::Storage(_)) => later(StatusCode::INSUFFICIENT_STORAGE, error),
        Err(error) => later(StatusCode::SERVICE_UNAVAILABLE, error),
    }
}

/// Takes the heartbeats at the start of a request for which there is no room.
async fn hear_heartbeats(app: &App, body: &[u8]) {
    let lines = body[..body.len().min(HEAD_BYTES)].split_inclusive(|byte| *byte == b'\n');
    let inputs = lines.map_while(|line| protocol::read(std::str::from_utf8(line).ok()?).ok());
    let beats =
        Vec::from_iter(inputs.flatten().take_while(|own| matches!(own, Input::Heartbeat(_))));
    if !beats.is_empty() {
        let _ = app.context.database.hydralog.submit_async(beats).await;
    }
}

/// Names the replica that sent `inputs`, for a warning.
fn replicas_in(inputs: &[Input]) -> String {
    let mut names = inputs.iter().filter_map(|input| match input {
        Input::Event(event) => Some(&*event.run.replica),
        Input::Heartbeat(heartbeat) => Some(&*heartbeat.sender.run.replica),
        _ => None,
    });
    let first = names.next().unwrap_or_default();
    let others = if names.all(|name| name == first) { "" } else { " or another in this request" };
    format!("\"{first:.256}\"{others}")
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
        (request.into_body().into_data_stream(), Instant::now() + 6 * IO_TIMEOUT);
    let (mut kept, mut total) = (Ok((Vec::new(), Vec::new())), 0);
    while total <= 4 * REQUEST_BYTES {
        let chunk = match timeout_at(deadline.min(Instant::now() + IO_TIMEOUT), chunks.next()).await
        {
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
        match app.intake.try_acquire_many(chunk.len().min(total.saturating_sub(HEAD_BYTES)) as u32)
        {
            _ if total > REQUEST_BYTES => kept = Err(too_large().into()),
            Ok(permit) => {
                held.push(permit);
                body.extend_from_slice(&chunk);
            }
            Err(_) => {
                body.extend_from_slice(&chunk[..chunk.len().min(HEAD_BYTES)]);
                hear_heartbeats(app, body).await;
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
