//! Cursors, which hand out a query's or a subscription's rows a few at a time.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::{Session, Statement};
use crate::sql::Rows;
use crate::sql::error::{SqlError, SqlResult, code};
use crate::sql::rows::{Columns, schema_of};

/// Cursors that one transaction may hold open.
const CURSORS: usize = 64;

pub(super) struct Cursor {
    pub columns: Columns,
    rows: Arc<Mutex<Rows>>,
}

impl Cursor {
    /// The next `count` rows. Of a subscription: those that come within `timeout`, or with no
    /// timeout, those that are ready once there is one.
    pub fn fetch(&self, count: usize, timeout: Option<Duration>) -> Rows {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let stream = futures::stream::try_unfold(
            (self.rows.clone(), count),
            move |(shared, left)| async move {
                let mut rows = shared.lock().await;
                let batch = match deadline {
                    _ if left == 0 => None,
                    _ if !rows.endless => rows.next(left).await?,
                    Some(deadline) => {
                        timeout_at(deadline, rows.next(left)).await.unwrap_or(Ok(None))?
                    }
                    None if left == count => rows.next(left).await?,
                    None => tokio::task::unconstrained(rows.next(left))
                        .now_or_never()
                        .unwrap_or(Ok(None))?,
                };
                drop(rows);
                Ok(batch.map(|batch| {
                    let left = left - batch.num_rows();
                    (batch, (shared, left))
                }))
            },
        );
        Rows::new(&schema_of(&self.columns), stream)
    }
}

impl Session {
    pub(super) async fn declare(&mut self, name: String, source: Statement) -> SqlResult<()> {
        let (code, message) =
            match self.transaction.as_ref().map(|transaction| &transaction.cursors) {
                None => (
                    code::NO_ACTIVE_SQL_TRANSACTION,
                    "DECLARE CURSOR can only be used in transaction blocks".into(),
                ),
                Some(open) if open.contains_key(&name) => {
                    (code::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists"))
                }
                Some(open) if open.len() >= CURSORS => (
                    code::PROGRAM_LIMIT_EXCEEDED,
                    format!("a transaction may hold {CURSORS} cursors"),
                ),
                Some(_) => {
                    let rows = self.rows(source).await?;
                    let cursor =
                        Cursor { columns: rows.columns.clone(), rows: Arc::new(Mutex::new(rows)) };
                    self.transaction
                        .as_mut()
                        .map(|transaction| transaction.cursors.insert(name, cursor));
                    return Ok(());
                }
            };
        Err(SqlError::new(code, message))
    }

    pub(super) fn cursor(&self, name: &str) -> SqlResult<&Cursor> {
        let cursor =
            self.transaction.as_ref().and_then(|transaction| transaction.cursors.get(name));
        cursor.ok_or_else(|| {
            SqlError::new(code::INVALID_CURSOR_NAME, format!("cursor \"{name}\" does not exist"))
        })
    }

    /// The columns of the cursor called `name`, which the wire also knows as a portal.
    pub fn cursor_columns(&self, name: &str) -> SqlResult<Columns> {
        Ok(self.cursor(name)?.columns.clone())
    }

    pub(super) fn close(&mut self, name: Option<&str>) -> SqlResult<()> {
        name.map(|name| self.cursor(name)).transpose()?;
        if let Some(transaction) = &mut self.transaction {
            transaction.cursors.retain(|own, _| name.is_some_and(|name| name != own));
        }
        Ok(())
    }
}
