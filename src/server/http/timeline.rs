//! The data of the live page.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;

use super::app::{App, json, refuse};
use crate::pg::SqlResult;
use crate::timeline::{Filter, Timeline};
use crate::why::Key;

pub(super) async fn episodes(
    State(app): State<Arc<App>>,
    Query(filter): Query<Filter>,
) -> Response {
    answer(&app, filter).await
}

/// A timeline of one episode, explained; or of none, if it is not recorded.
pub(super) async fn episode(State(app): State<Arc<App>>, Query(key): Query<Key>) -> Response {
    answer(&app, Filter { only: Some(key), ..Filter::default() }).await
}

async fn answer(app: &App, filter: Filter) -> Response {
    let database = app.context.database.clone();
    let work = async move {
        let database = &database;
        let query = |sql: String| async move { database.query(&sql).await };
        let mut timeline = Timeline::load(&filter, query).await?;
        if filter.only.is_some() {
            timeline = timeline.explain(query).await?;
        }
        SqlResult::Ok(json(StatusCode::OK, &timeline))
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
