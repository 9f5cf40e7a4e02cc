//! `hydralog.status`: how each live export is doing.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::error::Result;

use super::Relations;
use super::scan::Scan;
use super::snapshot::StatementSnapshot;
use crate::columns::column::Getter::{Int, Span, Text, Time};
use crate::columns::column::{Column, Getter, arrow_schema, headings};
use crate::columns::episodes::{DATAFLOW_ID, EXPORT_ID, NAME, POPULATION, REPLICA, RUN};
use crate::insight::history::Selection;
use crate::insight::lifecycle::Lifecycle;
use crate::insight::usual::Hydrations;
use crate::ledger::{Episode, Freshness, Health, Population, Timestamp};

struct Row {
    episode: Arc<Episode>,
    health: Health,
    since: Timestamp,
    freshness: Freshness,
    expected_micros: Option<i64>,
    expected_from: Option<String>,
}

/// A column of `episodes` again, with its name and its description.
const fn like(column: &Column<Episode>, getter: Getter<Row>) -> Column<Row> {
    Column::new(column.name, getter, column.description)
}

const EXPECTED: &str = "expected_hydration_time";
const EXPECTED_FROM: &str = "expected_from";

static STATUS: [Column<Row>; 14] = [
    like(&REPLICA, Text(|r| Some(&r.episode.run().replica))),
    like(&RUN, Int(|r| r.episode.run().run)),
    like(&EXPORT_ID, Text(|r| Some(r.episode.export_id()))),
    like(&DATAFLOW_ID, Int(|r| r.episode.dataflow_id())),
    like(&NAME, Text(|r| r.episode.name())),
    like(&POPULATION, Text(|r| Some(r.episode.population().name()))),
    Column::new(
        "health",
        Text(|r| Some(r.health.name())),
        "The first that applies: `degraded` if some workers have let go of it and others have not, \
         or it has hydrated and a worker is silent; `unknown` if it cannot be followed, or would \
         be `ready` on a collector that cannot store, or that was killed and has had no news of it \
         since; `waiting` until a worker starts it; \
         `hydrating` until all have hydrated it; `writing` if it is a sink that has not written; \
         `lagging` if either lag is over `compute_lag_threshold`; `ready`.",
    ),
    Column::new("since", Time(|r| Some(r.since)), "When that began, on the sender's clock."),
    Column::new(
        "frontier",
        Text(|r| r.freshness.frontier.as_deref()),
        "Its output frontier once it has hydrated: the earliest times that may still appear, or \
         `empty`.",
    ),
    Column::new(
        "advanced_at",
        Time(|r| r.freshness.advanced_at),
        "When that last moved, to within a tick.",
    ),
    Column::new(
        "lag",
        Span(|r| r.freshness.lag_micros),
        "How long ago its inputs passed that frontier, or one did while another has stopped; else 0. \
         NULL without diagnosis, or if a silent worker leaves it open.",
    ),
    Column::new(
        "wallclock_lag",
        Span(|r| r.freshness.wallclock_lag_micros),
        "Now, less the time of day that the frontier stands for; NULL if its times are not times of day.",
    ),
    Column::new(
        EXPECTED,
        Span(|r| r.expected_micros),
        "How long this user export usually takes: the median of the latest 101 earlier hydrations \
         with its id and its name, on this replica or else on the others.",
    ),
    Column::new(
        EXPECTED_FROM,
        Text(|r| r.expected_from.as_deref()),
        "The other replicas that this is borrowed from, with commas between; NULL if it is not.",
    ),
];

fn build(snapshot: &Arc<StatementSnapshot>, projection: &[usize]) -> Result<RecordBatch> {
    let ledger = &snapshot.ledger;
    let mut rows = Vec::from_iter(ledger.statuses().map(|(episode, health, since)| Row {
        episode: episode.clone(),
        health,
        since,
        freshness: ledger.freshness(episode),
        expected_micros: None,
        expected_from: None,
    }));
    // These columns read all of history, which those that poll `health` must not pay for.
    if projection.iter().any(|at| [EXPECTED, EXPECTED_FROM].contains(&STATUS[*at].name)) {
        let users = rows.iter().filter(|row| row.episode.population() == Population::User);
        let ids = Selection::ids(users.map(|row| row.episode.export_id().into()));
        let hydrations = snapshot.answer(|records| Hydrations::read(&records, &ids))?;
        for row in &mut rows {
            if let Some(usual) = hydrations.usual(&Lifecycle::of(&row.episode, ledger)) {
                row.expected_micros = Some(usual.micros);
                row.expected_from =
                    Some(usual.borrowed_from.join(",")).filter(|from| !from.is_empty());
            }
        }
    }
    let rows: Vec<_> = rows.iter().collect();
    let arrays = projection.iter().map(|at| STATUS[*at].getter.array(&rows)).collect();
    let schema = Arc::new(arrow_schema(&headings(&STATUS)).project(projection)?);
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
}

pub(super) fn define(relations: &mut Relations) {
    relations.add(
        "status",
        "One row for each live, current episode. It is the one definition of ready: the gate, the \
         reports and the metrics agree with it.",
        headings(&STATUS),
        Scan::Live(build),
    );
}
