//! `hydralog.episodes`: one row for each incarnation of an export.

use datafusion::arrow::array::ArrayRef;

use super::column::Getter::{Bool, Int, Json, Span, Text, Time};
use super::column::{Column, headings};
use super::scan::Scan;
use super::{Heading, Relations};
use crate::ledger::{Episode, Fate};

pub(super) const REPLICA: Column<Episode> =
    Column::new("replica", Text(|e| Some(&e.run().replica)), "The replica's name.");
pub(super) const RUN: Column<Episode> =
    Column::new("run", Int(|e| e.run().run), "Which start of the replica; larger is newer.");
pub(super) const EXPORT_ID: Column<Episode> = Column::new(
    "export_id",
    Text(|e| Some(e.export_id())),
    "The export's id, which may be reused.",
);
pub(super) const DATAFLOW_ID: Column<Episode> = Column::new(
    "dataflow_id",
    Int(Episode::dataflow_id),
    "Which incarnation of the id; larger is newer.",
);

static COLUMNS: [Column<Episode>; 17] = [
    REPLICA,
    RUN,
    EXPORT_ID,
    DATAFLOW_ID,
    Column::new("name", Text(Episode::name), "The name that the host gave, if any."),
    Column::new("population", Text(|e| Some(e.population().name())), "`user` or `transient`."),
    Column::new(
        "stage",
        Text(|e| Some(e.stage().name())),
        "`installed`, `started`, or once all workers have hydrated, `hydrated` or the last write \
         stage.",
    ),
    Column::new(
        "fate",
        Text(|e| Some(e.fate().name())),
        "`live`; `dropped` by every worker; or `lost`, if it ended without that.",
    ),
    Column::new(
        "superseded",
        Bool(Episode::is_superseded),
        "Whether its run has installed a newer episode of the id.",
    ),
    Column::new(
        "installed_at",
        Time(|e| Some(e.installed_at())),
        "When the earliest worker installed it.",
    ),
    Column::new("started_at", Time(Episode::started_at), "When the earliest worker started it."),
    Column::new(
        "hydrated_at",
        Time(Episode::hydrated_at),
        "When the latest worker hydrated it; NULL until all have.",
    ),
    Column::new(
        "written_at",
        Time(Episode::written_at),
        "When its output was stored up to the as-of.",
    ),
    Column::new(
        "dropped_at",
        Time(|e| if let Fate::Dropped { at } = e.fate() { Some(at) } else { None }),
        "When the latest worker dropped it; NULL unless the fate is `dropped`.",
    ),
    Column::new(
        "queue_time",
        Span(|e| Some(e.started_at()?.micros_since(e.installed_at()))),
        "`started_at - installed_at`.",
    ),
    Column::new("hydration_time", Span(Episode::hydration_micros), "`hydrated_at - started_at`."),
    Column::new("details", Json(Episode::details), "What was given at installation."),
];

pub(super) fn define(relations: &mut Relations) {
    let description = "One row for each live or lingering incarnation of an export, superseded and \
                       lost ones included, in all replicas.";
    relations.add("episodes", description, all_headings(), Scan::Episodes);
}

pub(super) fn all_headings() -> Vec<Heading> {
    headings(&COLUMNS)
}

/// The given columns of the episodes' rows.
pub(crate) fn arrays(episodes: &[&Episode], projection: &[usize]) -> Vec<ArrayRef> {
    projection.iter().map(|index| COLUMNS[*index].getter.array(episodes)).collect()
}
