//! The data of the live page.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;

use super::app::{App, json_text, refuse};
use crate::insight::page::Filter;
use crate::insight::question::Question;
use crate::ledger::EpisodeKey;
use crate::pg::SqlResult;
use crate::pg::template::answer_sql;

/// The episode that the page has open: its key, as JSON.
#[derive(Deserialize)]
pub(super) struct Opened {
    open: Option<String>,
}

pub(super) async fn episodes(
    State(app): State<Arc<App>>,
    Query(filter): Query<Filter>,
    Query(Opened { open }): Query<Opened>,
) -> Response {
    match open.as_deref().map(serde_json::from_str).transpose() {
        Ok(None) => answer(&app, &Question::Timeline(filter)).await,
        Ok(Some(opened)) => answer(&app, &Question::OpenedTimeline(filter, opened)).await,
        Err(error) => refuse(StatusCode::BAD_REQUEST, format!("`open` names no episode: {error}")),
    }
}

/// A timeline of one episode, explained; or of none, if it is not recorded.
pub(super) async fn episode(
    State(app): State<Arc<App>>,
    Query(key): Query<EpisodeKey>,
) -> Response {
    answer(&app, &Question::Episode(key)).await
}

/// It runs as a statement, so that it shares their memory and their threads.
async fn answer(app: &App, question: &Question) -> Response {
    let (database, sql) = (app.context.database.clone(), answer_sql(question));
    let work = async move {
        let cells = database.query(&sql).await?.rows.into_iter().flatten();
        SqlResult::Ok(json_text(StatusCode::OK, cells.flatten().collect()))
    };
    // The set ends its task if the client hangs up.
    let mut task = tokio::task::JoinSet::new();
    task.spawn_on(work, &app.context.queries);
    match task.join_next().await {
        Some(Ok(Ok(response))) => response,
        Some(Ok(Err(error))) => refuse(StatusCode::INTERNAL_SERVER_ERROR, error),
        _ => refuse(StatusCode::INTERNAL_SERVER_ERROR, "internal error"),
    }
}
