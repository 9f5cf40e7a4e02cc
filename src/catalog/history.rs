//! The durable history: what the ledger holds, what has just left it, and the Parquet files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{Expr, Operator};

use super::filters;
use super::snapshot::StatementSnapshot;
use crate::columns::layout::{BATCH_ROWS, Batches, Partitions};
use crate::history::{Dataset, Part};
use crate::insight::history::Selection;
use crate::ledger::{Episode, Population};
use crate::pg::{SqlResult, Type, Value};

/// Roughly how many rows the dataset has.
pub(super) fn estimate(dataset: Dataset, snapshot: &StatementSnapshot) -> usize {
    let parts = snapshot.history.iter().flat_map(|history| history.parts.iter());
    let stored: u64 = parts.filter(|part| part.dataset == dataset).map(|part| part.rows).sum();
    let held = snapshot.ledger.retention(Population::User);
    let held = match dataset {
        Dataset::Episodes => held.live_episodes + held.lingering_episodes,
        Dataset::Events => held.row_count,
    };
    (stored + held) as usize
}

/// The dataset's files that have not expired.
pub(super) fn parts(dataset: Dataset, snapshot: &StatementSnapshot) -> impl Iterator<Item = &Part> {
    let horizon = snapshot.ledger.history_horizon();
    let stored = snapshot.history.iter().flat_map(|history| history.parts.iter());
    stored.filter(move |part| part.dataset == dataset && !part.is_expired(horizon))
}

/// The given columns of `parts`, each opened when it is reached. Rows that are not `chosen` may be
/// among them.
pub(super) fn read(
    snapshot: &StatementSnapshot,
    parts: Vec<Part>,
    columns: Vec<usize>,
    chosen: Arc<Selection>,
) -> impl Iterator<Item = SqlResult<RecordBatch>> + Send + use<> {
    let (view, horizon) = (snapshot.history.clone(), snapshot.ledger.history_horizon());
    parts.into_iter().flat_map(move |part| {
        let opened = view.as_ref().map(|view| view.read(&part, &columns, horizon, &chosen));
        let (batches, error) = match opened.transpose() {
            Ok(batches) => (batches, None),
            Err(error) => (None, Some(Err(error))),
        };
        batches.into_iter().flatten().chain(error)
    })
}

pub(super) fn partitions(
    dataset: Dataset,
    snapshot: Arc<StatementSnapshot>,
    schema: SchemaRef,
    projection: Vec<usize>,
    filters: &[Expr],
) -> Partitions {
    let parts = parts(dataset, &snapshot).filter(|part| filters.iter().all(|f| may_match(part, f)));
    let parts: Vec<_> = parts.cloned().collect();
    let chosen = Arc::new(filters::selection(filters));
    Arc::new(move |partition, count| {
        let own: Vec<_> = parts.iter().skip(partition).step_by(count).cloned().collect();
        let files =
            read(&snapshot, own, projection.clone(), chosen.clone()).map(|batch| Ok(batch?));
        if partition + 1 < count {
            return Box::new(files);
        }
        Box::new(files.chain(recent(
            dataset,
            snapshot.clone(),
            schema.clone(),
            projection.clone(),
            chosen.clone(),
        )))
    })
}

/// The episodes that are not in a file yet.
fn recent(
    dataset: Dataset,
    snapshot: Arc<StatementSnapshot>,
    schema: SchemaRef,
    projection: Vec<usize>,
    chosen: Arc<Selection>,
) -> Batches {
    let horizon = snapshot.ledger.history_horizon();
    let departed: Vec<_> =
        snapshot.history.iter().flat_map(|view| view.not_in_files().cloned()).collect();
    let mut places = 0..snapshot.ledger.len() as usize + departed.len();
    Box::new(std::iter::from_fn(move || {
        let ledger = &snapshot.ledger;
        let episodes =
            places.by_ref().filter_map(|place| match place.checked_sub(departed.len()) {
                None => Some(&*departed[place]),
                Some(slot) => Some(ledger.episode(slot as u32))
                    .filter(|e| ledger.settings().keeps_history_of(e)),
            });
        let within = |episode: &&Episode| {
            episode.ended_at().is_none_or(|at| at > horizon) && chosen.admits_episode(episode)
        };
        dataset.layout().next_batch(episodes.filter(within), &schema, &projection, BATCH_ROWS)
    }))
}

/// False if the range of one of the file's time columns shows that no row of it passes `filter`.
fn may_match(part: &Part, filter: &Expr) -> bool {
    let Expr::BinaryExpr(e) = filter else { return true };
    let (column, op, value) = match (&*e.left, e.op, &*e.right) {
        (left, Operator::And, right) => return may_match(part, left) && may_match(part, right),
        (left, Operator::Or, right) => return may_match(part, left) || may_match(part, right),
        (Expr::Column(column), op, Expr::Literal(value, _)) => (column, Some(op), value),
        (Expr::Literal(value, _), op, Expr::Column(column)) => (column, op.swap(), value),
        _ => return true,
    };
    let exact = Some(value).filter(|value| value.data_type() == Type::TimestampTz.arrow());
    let values = exact.and_then(|value| Value::from_array(&value.to_array().ok()?).ok());
    let (Some([Value::Int(at)]), Some((low, high))) = (values.as_deref(), part.range(&column.name))
    else {
        return true;
    };
    match op {
        Some(Operator::Eq) => (low..=high).contains(at),
        Some(Operator::Lt) => low < *at,
        Some(Operator::LtEq) => low <= *at,
        Some(Operator::Gt) => high > *at,
        Some(Operator::GtEq) => high >= *at,
        _ => true,
    }
}
