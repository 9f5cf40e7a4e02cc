//! The two tables of history, and their columns.
//!
//! Files are read by column name, so a column may be added to either list, before those that
//! the relation lacks. It is NULL in the rows stored before. No stored column may change its name, type or meaning.

use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;

use super::diagnosis_columns::DiagnosisColumn;
use crate::columns::column::{Column, Getter, Heading, arrow_schema};
use crate::columns::episodes::*;
use crate::columns::events::{Cell, Wanted};
use crate::columns::layout::Layout;
use crate::ledger::{Episode, PerWorker};

/// The last column of each file, which the relations lack. Retention counts from it.
pub(super) const ENDED_AT: Column<Episode> =
    Column::new("ended_at", Getter::Time(Episode::ended_at), "When the ledger learned of the end.");

/// The relations lack these too, and the relations of a diagnosis read them.
const BLOCKERS: Column<Episode> = Column::new(
    DiagnosisColumn::Blockers.column(),
    Getter::Bytes(|e| DiagnosisColumn::Blockers.encode(e)),
    "",
);
const PROFILE: Column<Episode> = Column::new(
    DiagnosisColumn::Profile.column(),
    Getter::Bytes(|e| DiagnosisColumn::Profile.encode(e)),
    "",
);
const USAGE: Column<Episode> = Column::new(
    DiagnosisColumn::Usage.column(),
    Getter::Bytes(|e| DiagnosisColumn::Usage.encode(e)),
    "",
);

static STORED_EPISODES: &[Column<Episode>] = &[
    REPLICA,
    RUN,
    EXPORT_ID,
    DATAFLOW_ID,
    NAME,
    POPULATION,
    STAGE,
    FATE,
    SUPERSEDED,
    INSTALLED_AT,
    STARTED_AT,
    HYDRATED_AT,
    WRITTEN_AT,
    DROPPED_AT,
    QUEUE_TIME,
    HYDRATION_TIME,
    DETAILS,
    ALIVE_UNTIL,
    CAUSE,
    BLOCKERS,
    PROFILE,
    USAGE,
    ENDED_AT,
];

static STORED_EVENTS: &[Cell] = &[
    Cell::Episode(REPLICA),
    Cell::Episode(RUN),
    Cell::Episode(EXPORT_ID),
    Cell::Worker,
    Cell::Episode(DATAFLOW_ID),
    Cell::Event,
    Cell::OccurredAt,
    Cell::Reason,
    Cell::Details,
    Cell::Episode(ENDED_AT),
];

/// One of the two tables of history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dataset {
    Episodes,
    Events,
}

impl Dataset {
    /// The columns of its files.
    pub fn layout(self) -> Layout {
        match self {
            Self::Episodes => Layout::Episodes(STORED_EPISODES),
            Self::Events => Layout::Workers(STORED_EVENTS, PerWorker::EpisodeEvents, Wanted::ALL),
        }
    }

    /// The columns of its relation.
    pub fn headings(self) -> Vec<Heading> {
        let mut headings = self.layout().headings();
        headings.truncate(headings.len() - if self == Self::Episodes { 3 } else { 1 });
        headings
    }

    pub fn schema(self) -> SchemaRef {
        arrow_schema(&self.layout().headings())
    }

    /// Where the columns with these names are in its files' schema.
    pub fn places<'a>(
        self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<usize>, ArrowError> {
        let schema = self.schema();
        names.into_iter().map(|name| schema.index_of(name)).collect()
    }

    /// Its folder under `history/`.
    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Episodes => "episodes",
            Self::Events => "events",
        }
    }

    /// The column whose day decides a row's file.
    pub(super) fn partitioned_by(self) -> &'static str {
        match self {
            Self::Episodes => INSTALLED_AT.name,
            Self::Events => "occurred_at",
        }
    }
}
