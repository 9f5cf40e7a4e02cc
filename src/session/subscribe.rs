//! `SUBSCRIBE`: a snapshot, then the changes, through a queue that cuts off a slow reader.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use futures::StreamExt;
use tokio::sync::mpsc;

use super::error::{SqlError, SqlResult, code};
use super::extension::Guard;
use super::planner::Planner;
use super::reading::Reading;
use super::rows::{Columns, columns_of, schema_of};
use super::types::{Type, Value, batch_of};
use super::{Rows, dialect};

/// How many changed rows may wait for a subscriber, beyond its snapshot.
const LAG_ROWS: usize = 100_000;

/// A row and the change in its number of copies.
pub type Update = (Vec<Value>, i64);

/// The `WITH` options of a subscription.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub snapshot: bool,
    pub progress: bool,
}

impl Options {
    pub fn columns(self, plan: &LogicalPlan) -> Columns {
        let ours =
            [("mz_timestamp", Type::Int8), ("mz_progressed", Type::Bool), ("mz_diff", Type::Int8)];
        let ours = ours.into_iter().filter(|(_, ty)| self.progress || *ty != Type::Bool);
        ours.map(|(name, ty)| (name.into(), ty))
            .chain(columns_of(plan.schema().as_arrow()))
            .collect()
    }

    fn row(self, timestamp: i64, (row, diff): Update) -> Vec<Value> {
        let ours = [
            Some(Value::Int(timestamp)),
            self.progress.then_some(Value::Bool(false)),
            Some(Value::Int(diff)),
        ];
        ours.into_iter().flatten().chain(row).collect()
    }
}

/// Rows, and how many of them count as lag.
type Message = SqlResult<(Vec<Vec<Value>>, usize)>;

/// The writing end of a subscription. Nothing here waits for the subscriber.
#[derive(Debug)]
pub struct Publisher {
    queue: Option<mpsc::UnboundedSender<Message>>,
    waiting: Arc<AtomicUsize>,
    options: Options,
    width: usize,
    has_snapshot: bool,
}

impl Publisher {
    /// Publishes all the changes at `timestamp`; the first call gives the snapshot. Says whether
    /// the subscription goes on.
    pub fn publish(&mut self, timestamp: i64, updates: Vec<Update>) -> bool {
        let is_snapshot = !std::mem::replace(&mut self.has_snapshot, true);
        if self.waiting.load(Relaxed) > LAG_ROWS {
            let message = format!(
                "the subscription fell behind by more than {LAG_ROWS} rows, and was cut off"
            );
            self.fail(
                SqlError::new(code::PROGRAM_LIMIT_EXCEEDED, message)
                    .hint("Subscribe again, and read faster."),
            );
        }
        let updates = updates.into_iter().filter(|_| self.options.snapshot || !is_snapshot);
        let mut rows: Vec<_> = updates.map(|update| self.options.row(timestamp, update)).collect();
        if self.options.progress {
            let progress = [Value::Int(timestamp + 1), Value::Bool(true)].into_iter();
            rows.push(progress.chain(std::iter::repeat(Value::Null)).take(self.width).collect());
        }
        let lag = if is_snapshot { 0 } else { rows.len() };
        self.waiting.fetch_add(lag, Relaxed);
        self.queue.as_ref().is_some_and(|q| {
            if rows.is_empty() { !q.is_closed() } else { q.send(Ok((rows, lag))).is_ok() }
        })
    }

    /// Ends the subscription with an error, after what is already published.
    pub fn fail(&mut self, error: SqlError) {
        if let Some(queue) = self.queue.take() {
            let _ = queue.send(Err(error));
        }
    }
}

struct AbortOnDrop(tokio::task::JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Starts a subscription to `plan`. `by_episode` says that it is a bare relation whose every row
/// comes from one episode, so that only changed episodes need reading.
pub(super) async fn start(
    planner: Planner,
    (plan, reads_objects): (LogicalPlan, bool),
    options: Options,
    by_episode: bool,
) -> SqlResult<Rows> {
    let schema = schema_of(&options.columns(&plan));
    let ((queue, mut inbox), waiting) = (mpsc::unbounded_channel(), Arc::new(AtomicUsize::new(0)));
    let width = schema.fields().len();
    let mut publisher = Publisher {
        queue: Some(queue),
        waiting: waiting.clone(),
        options,
        width,
        has_snapshot: false,
    };
    let mut snapshot = futures::stream::empty().boxed();
    let guard: Guard = match planner.database.extension.clone().filter(|_| reads_objects) {
        Some(extension) => extension.subscribe(plan, publisher, &planner).await?,
        None => {
            let timestamp = planner.reading.snapshot.now().micros() / 1000;
            let rows = planner.run(plan.clone()).await?;
            if options.snapshot {
                snapshot = stream_snapshot(rows, options, timestamp, schema.clone()).boxed();
            }
            publisher.publish(timestamp, Vec::new());
            Box::new(AbortOnDrop(tokio::spawn(async move {
                if let Err(error) =
                    follow(planner, &plan, timestamp, by_episode, &mut publisher).await
                {
                    publisher.fail(error);
                }
            })))
        }
    };
    let output = schema.clone();
    let changes = futures::stream::poll_fn(move |context| {
        let _ = &guard;
        inbox.poll_recv(context)
    });
    let changes = changes.map(move |message| {
        let (rows, lag) = message?;
        waiting.fetch_sub(lag, Relaxed);
        batch_of(&output, &rows)
    });
    let mut rows = Rows::new(&schema, snapshot.chain(changes));
    rows.endless = true;
    Ok(rows)
}

/// The snapshot is read as the subscriber takes it, so a large one is never held as rows.
fn stream_snapshot(
    rows: Rows,
    options: Options,
    timestamp: i64,
    schema: SchemaRef,
) -> impl futures::Stream<Item = SqlResult<datafusion::arrow::array::RecordBatch>> {
    futures::stream::try_unfold((rows, schema), move |(mut rows, schema)| async move {
        let Some(batch) = rows.next(dialect::BATCH_ROWS).await? else { return Ok(None) };
        let values =
            super::types::rows_of(&batch)?.into_iter().map(|row| options.row(timestamp, (row, 1)));
        Ok(Some((batch_of(&schema, &values.collect::<Vec<_>>())?, (rows, schema))))
    })
}

/// Publishes, each tick, the difference between two snapshots. Each snapshot keeps the rules, so
/// the sum of the updates up to any timestamp does too.
async fn follow(
    mut old: Planner,
    plan: &LogicalPlan,
    mut timestamp: i64,
    by_episode: bool,
    publisher: &mut Publisher,
) -> SqlResult<()> {
    loop {
        tokio::time::sleep(old.reading.snapshot.settings().interval()).await;
        let new = Planner::begin(&old.database, &old.variables).await?;
        let shown = |planner: &Planner| {
            planner.reading.shown_run().ok().map(|run| run.map(|r| r.id().clone()))
        };
        let only_changed = by_episode && shown(&old) == shown(&new);
        let mut changes = BTreeMap::<Vec<Value>, i64>::new();
        for (side, other, sign) in [(&old, &new, -1), (&new, &old, 1)] {
            let only = only_changed
                .then(|| side.reading.snapshot.slots_changed_from(&other.reading.snapshot));
            if only.as_ref().is_none_or(|slots| !slots.is_empty()) {
                let side = Planner::at(
                    &side.database,
                    &side.variables,
                    Reading { only, ..(*side.reading).clone() },
                );
                for row in side.collect(plan.clone()).await? {
                    *changes.entry(row).or_default() += sign;
                }
            }
        }
        let mut updates: Vec<_> = changes.into_iter().filter(|(_, diff)| *diff != 0).collect();
        updates.sort_by_key(|(_, diff)| *diff > 0);
        timestamp = (new.reading.snapshot.now().micros() / 1000).max(timestamp + 1);
        if !publisher.publish(timestamp, updates) {
            return Ok(());
        }
        old = new;
    }
}
