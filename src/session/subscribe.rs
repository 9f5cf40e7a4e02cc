//! `SUBSCRIBE`: a snapshot, then the changes.

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use futures::StreamExt;

use super::Database;
use super::extension::Guard;
use super::planner::Planner;
use super::publisher::{Options, Publisher};
use super::rows::{Rows, schema_of};
use crate::catalog::snapshot::StatementSnapshot;
use crate::columns::layout::BATCH_ROWS;
use crate::columns::values::batch_of;
use crate::dialect::guards::allowance::RaiseOnDrop;
use crate::pg::{SqlResult, Value};

struct AbortOnDrop(tokio::task::JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Starts a subscription to `plan`. `by_episode` says that it is a bare relation whose every row
/// comes from one episode, so that only changed episodes need reading.
pub(super) async fn start(
    database: Database,
    planner: Planner,
    (plan, reads_objects): (LogicalPlan, bool),
    options: Options,
    by_episode: bool,
) -> SqlResult<Rows> {
    let schema = schema_of(&options.columns(&plan));
    let (mut publisher, changes) =
        Publisher::new(options, schema.fields().len(), planner.allowance());
    let mut snapshot = futures::stream::empty().boxed();
    let guard: Guard = match database.extension.clone().filter(|_| reads_objects) {
        Some(extension) => extension.subscribe(plan, publisher, &planner).await?,
        None => {
            let timestamp = planner.snapshot.ledger.now().micros() / 1000;
            let rows = planner.run(plan.clone()).await?;
            if options.snapshot {
                snapshot = stream_snapshot(rows, options, timestamp, schema.clone()).boxed();
            }
            publisher.publish(timestamp, Vec::new());
            let database = database.with_new_interrupt();
            let stop = RaiseOnDrop(database.environment.interrupt.clone());
            let task = AbortOnDrop(tokio::spawn(async move {
                if let Err(error) =
                    follow(&database, planner, &plan, timestamp, by_episode, &mut publisher).await
                {
                    publisher.fail(error);
                }
            }));
            Box::new((stop, task))
        }
    };
    let output = schema.clone();
    let changes = changes.map(move |rows| {
        let _ = &guard;
        batch_of(&output, &rows?)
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
) -> impl futures::Stream<Item = SqlResult<arrow::array::RecordBatch>> {
    futures::stream::try_unfold((rows, schema), move |(mut rows, schema)| async move {
        let Some(batch) = rows.next(BATCH_ROWS).await? else { return Ok(None) };
        let values = crate::columns::values::rows_of(&batch)?
            .into_iter()
            .map(|row| options.row(timestamp, (row, 1)));
        Ok(Some((batch_of(&schema, &values.collect::<Vec<_>>())?, (rows, schema))))
    })
}

/// Publishes, each tick, the difference between two snapshots. Each snapshot keeps the rules, so
/// the sum of the updates up to any timestamp does too.
async fn follow(
    database: &Database,
    mut old: Planner,
    plan: &LogicalPlan,
    mut timestamp: i64,
    by_episode: bool,
    publisher: &mut Publisher,
) -> SqlResult<()> {
    loop {
        tokio::time::sleep(old.snapshot.ledger.settings().interval()).await;
        let new = database.planner(&old.variables).await?;
        let shown = |planner: &Planner| {
            planner.snapshot.shown_run().ok().map(|run| run.map(|r| r.id().clone()))
        };
        let only_changed = by_episode && shown(&old) == shown(&new);
        let mut changes = BTreeMap::<Vec<Value>, i64>::new();
        for (side, other, sign) in [(&old, &new, -1), (&new, &old, 1)] {
            let only = only_changed
                .then(|| side.snapshot.ledger.slots_changed_from(&other.snapshot.ledger));
            if only.as_ref().is_none_or(|slots| !slots.is_empty()) {
                let side = Planner::at(
                    &database.environment,
                    &side.variables,
                    StatementSnapshot { only, ..(*side.snapshot).clone() },
                );
                for row in side.collect(plan.clone()).await? {
                    *changes.entry(row).or_default() += sign;
                }
            }
        }
        let mut updates: Vec<_> = changes.into_iter().filter(|(_, diff)| *diff != 0).collect();
        updates.sort_by_key(|(_, diff)| *diff > 0);
        timestamp = (new.snapshot.ledger.now().micros() / 1000).max(timestamp + 1);
        if !publisher.publish(timestamp, updates) {
            return Ok(());
        }
        old = new;
    }
}
