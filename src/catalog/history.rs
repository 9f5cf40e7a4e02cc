//! The durable history: what the ledger holds, what has just left it, and the Parquet files.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{Expr, Operator};

use super::episode_scan::next_batch;
use super::events::{PerWorker, Wanted};
use super::scan::{Batches, Partitions, Scan};
use super::{Heading, Relations, arrow_schema, episodes};
use crate::history::{Dataset, Part};
use crate::ledger::{Episode, Population, Timestamp};
use crate::sql::dialect::BATCH_ROWS;
use crate::sql::reading::Reading;
use crate::sql::types::{Type, Value};

impl Dataset {
    fn headings(self) -> Vec<Heading> {
        match self {
            Self::Episodes => episodes::all_headings(),
            Self::Events => PerWorker::EpisodeEvents.headings(),
        }
    }

    /// The columns of the dataset's relation.
    pub(crate) fn relation_schema(self) -> SchemaRef {
        arrow_schema(&self.headings())
    }
}

pub(super) fn define(relations: &mut Relations) {
    let mut add = |name, dataset: Dataset, description| {
        relations.add(name, description, dataset.headings(), Scan::History(dataset));
    };
    add(
        "history",
        Dataset::Episodes,
        "Every user episode and every notable transient one, live or ended, exactly once. With a \
         data directory it reaches back `hydration_history_retention_period`; without, only as far \
         as `hydralog.episodes`.",
    );
    add(
        "history_events",
        Dataset::Events,
        "The lifecycle rows of every episode in `hydralog.history`.",
    );
}

/// Roughly how many rows the dataset has.
pub(super) fn estimate(dataset: Dataset, reading: &Reading) -> usize {
    let parts = reading.history.iter().flat_map(|history| history.parts.iter());
    let stored: u64 = parts.filter(|part| part.dataset == dataset).map(|part| part.rows).sum();
    let held = reading.snapshot.retention(Population::User);
    let held = match dataset {
        Dataset::Episodes => held.live_episodes + held.lingering_episodes,
        Dataset::Events => held.row_count,
    };
    (stored + held) as usize
}

pub(super) fn partitions(
    dataset: Dataset,
    reading: Arc<Reading>,
    schema: SchemaRef,
    projection: Vec<usize>,
    filters: &[Expr],
) -> Partitions {
    let settings = reading.snapshot.settings();
    let horizon = reading.snapshot.now().minus(settings.history_retention());
    let stored = reading.history.iter().flat_map(|history| history.parts.iter());
    let stored = stored.filter(|part| !part.is_expired(horizon));
    let parts =
        stored.filter(|part| part.dataset == dataset && filters.iter().all(|f| may_match(part, f)));
    let parts: Vec<_> = parts.cloned().collect();
    Arc::new(move |partition, count| {
        let own: Vec<_> = parts.iter().skip(partition).step_by(count).cloned().collect();
        let (view, columns) = (reading.history.clone(), projection.clone());
        let files = own.into_iter().flat_map(move |part| -> Batches {
            match view.as_ref().map(|view| view.read(&part, &columns, horizon)) {
                Some(Ok(batches)) => Box::new(batches.map(|batch| Ok(batch?))),
                failed => Box::new(
                    failed.and_then(Result::err).map(|error| Err(error.into())).into_iter(),
                ),
            }
        });
        if partition + 1 < count {
            return Box::new(files);
        }
        Box::new(files.chain(recent(
            dataset,
            reading.clone(),
            schema.clone(),
            projection.clone(),
            horizon,
        )))
    })
}

/// The episodes that are not in a file yet.
fn recent(
    dataset: Dataset,
    reading: Arc<Reading>,
    schema: SchemaRef,
    projection: Vec<usize>,
    horizon: Timestamp,
) -> Batches {
    let per_worker =
        (dataset == Dataset::Events).then_some((PerWorker::EpisodeEvents, Wanted::ALL));
    let unsettled: Vec<_> =
        reading.history.iter().flat_map(|view| view.unsettled().cloned()).collect();
    let mut places = 0..reading.snapshot.len() as usize + unsettled.len();
    Box::new(std::iter::from_fn(move || {
        let snapshot = &reading.snapshot;
        let episodes =
            places.by_ref().filter_map(|place| match place.checked_sub(unsettled.len()) {
                None => Some(&*unsettled[place]),
                Some(slot) => Some(snapshot.episode(slot as u32))
                    .filter(|e| snapshot.settings().keeps_history_of(e)),
            });
        let within = |episode: &&Episode| episode.ended_at().is_none_or(|at| at > horizon);
        next_batch(episodes.filter(within), per_worker, &schema, &projection, BATCH_ROWS)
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
