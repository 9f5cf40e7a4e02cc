//! Cursors, which hand out a query's or a subscription's rows a few at a time.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::rows::{Columns, Rows, schema_of};

pub(super) struct Cursor {
    pub columns: Columns,
    rows: Arc<Mutex<Rows>>,
}

impl Cursor {
    pub fn new(rows: Rows) -> Self {
        Self { columns: rows.columns.clone(), rows: Arc::new(Mutex::new(rows)) }
    }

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
