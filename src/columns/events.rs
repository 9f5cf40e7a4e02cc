//! The relations with rows for each worker, unpacked from episodes a batch at a time.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::*;
use datafusion::arrow::compute::take;
use datafusion::error::Result;

use super::column::Column;
use super::episodes::{DATAFLOW_ID, EXPORT_ID, REPLICA, RUN};
use super::scan::Scan;
use super::{Heading, Relations};
use crate::ledger::{Episode, Stage};
use crate::sql::types::{Type, UTC};

/// Where a column's values come from.
pub(super) enum Cell {
    /// The same for all rows of an episode.
    Episode(Column<Episode>),
    Worker,
    Event,
    OccurredAt,
    Reason,
    Details,
}

impl Cell {
    fn heading(&self) -> Heading {
        let (name, ty, description) = match self {
            Self::Episode(column) => return column.heading(),
            Self::Worker => ("worker_id", Type::Int8, "The worker's index in its replica."),
            Self::Event => (
                "event",
                Type::Text,
                "`installed`, `started`, `hydrated`, `write_blocked`, `write_unblocked`, \
                 `written` or `dropped`.",
            ),
            Self::OccurredAt => ("occurred_at", Type::TimestampTz, "When, to the microsecond."),
            Self::Reason => ("reason", Type::Text, "`read_only` for `write_blocked`; else NULL."),
            Self::Details => (
                "details",
                Type::Jsonb,
                "What was given at installation, such as `as_of` and `sink`; a drop may add \
                 `cause`.",
            ),
        };
        (name, ty.arrow(), description)
    }
}

static EVENTS: [Cell; 9] = [
    Cell::Episode(REPLICA),
    Cell::Episode(RUN),
    Cell::Episode(EXPORT_ID),
    Cell::Worker,
    Cell::Episode(DATAFLOW_ID),
    Cell::Event,
    Cell::OccurredAt,
    Cell::Reason,
    Cell::Details,
];

/// One of the relations with rows for each worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PerWorker {
    Lifecycle,
    Exports,
    EpisodeEvents,
}

pub(super) fn define(relations: &mut Relations) {
    let mut add = |name, kind: PerWorker, description| {
        relations.add(name, description, kind.headings(), Scan::PerWorker(kind, Wanted::ALL));
    };
    add(
        "mz_introspection.mz_compute_lifecycle_events_per_worker",
        PerWorker::Lifecycle,
        "The stages that the current incarnation of each export has reached, at most once each for \
         each worker. An orphan row, whose export and worker are not in \
         `mz_compute_exports_per_worker`, is expected exactly when that export has a `dropped` row \
         on that worker: the export is gone, and its rows linger until the retraction delay runs \
         out or its id is installed again.",
    );
    add(
        "mz_introspection.mz_compute_exports_per_worker",
        PerWorker::Exports,
        "The exports that each worker has installed and not dropped.",
    );
    add(
        "hydralog.episode_events",
        PerWorker::EpisodeEvents,
        "The lifecycle rows of every episode in `hydralog.episodes`.",
    );
}

/// The rows that a query can tell apart from their absence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wanted {
    /// The stages that pass the query's `WHERE`.
    pub passing: u8,
    /// Stages whose every row matters.
    pub every: u8,
    /// Stages of which only an episode's earliest row matters.
    pub earliest: u8,
    /// Stages of which only an episode's latest row matters.
    pub latest: u8,
    /// Whether each worker, not just each episode, forms a group and so needs at least one row.
    pub by_worker: bool,
}

impl Wanted {
    pub const ALL: Self =
        Self { passing: u8::MAX, every: u8::MAX, earliest: 0, latest: 0, by_worker: true };
}

/// Rows of a slice of episodes, as columns.
pub(crate) struct Rows {
    episode: Vec<u32>,
    worker: Vec<i64>,
    stage: Vec<u8>,
    /// `None` if the times are not wanted.
    at: Option<Vec<i64>>,
}

impl Rows {
    /// Room for `capacity` rows, from which the columns in `projection` will be made.
    pub fn new(kind: PerWorker, projection: &[usize], capacity: usize) -> Self {
        let timed = projection.iter().any(|at| matches!(kind.cells()[*at], Cell::OccurredAt));
        Self {
            episode: Vec::with_capacity(capacity),
            worker: Vec::with_capacity(capacity),
            stage: Vec::with_capacity(capacity),
            at: timed.then(|| Vec::with_capacity(capacity)),
        }
    }

    pub fn len(&self) -> usize {
        self.episode.len()
    }

    /// For each row, its episode's place in the slice.
    pub fn episodes(&self) -> &[u32] {
        &self.episode
    }

    /// Adds one row for each of the workers `0..workers`.
    #[inline]
    fn extend(
        &mut self,
        episode: u32,
        stage: Stage,
        workers: u16,
        times: impl Iterator<Item = i64>,
    ) {
        let length = self.len() + usize::from(workers);
        self.episode.resize(length, episode);
        self.stage.resize(length, stage as u8);
        self.worker.extend(0..i64::from(workers));
        if let Some(at) = &mut self.at {
            at.extend(times);
        }
    }

    #[inline]
    fn push(&mut self, episode: u32, (at, worker): (i64, u16), stage: Stage) {
        self.episode.push(episode);
        self.worker.push(worker.into());
        self.stage.push(stage as u8);
        if let Some(times) = &mut self.at {
            times.push(at);
        }
    }
}

static NAMES: LazyLock<[StringViewArray; 2]> = LazyLock::new(|| {
    [
        Stage::ALL.map(|stage| Some(stage.name())).into_iter().collect(),
        Stage::ALL.map(Stage::reason).into_iter().collect(),
    ]
});

impl PerWorker {
    pub(super) fn cells(self) -> &'static [Cell] {
        match self {
            Self::Lifecycle => &EVENTS[2..],
            Self::Exports => &EVENTS[2..5],
            Self::EpisodeEvents => &EVENTS,
        }
    }

    pub(super) fn headings(self) -> Vec<Heading> {
        self.cells().iter().map(Cell::heading).collect()
    }

    /// Adds the wanted rows of the episode at place `index`.
    pub fn unpack(self, episode: &Episode, index: u32, wanted: Wanted, rows: &mut Rows) {
        if self == Self::Exports && episode.ended_at().is_some() {
            return;
        }
        let passing = if self == Self::Exports { Stage::Installed.bit() } else { wanted.passing };
        let (every, extreme) =
            (wanted.every & passing, (wanted.earliest | wanted.latest) & passing & !wanted.every);
        if let Some(grid) = episode.grid().filter(|grid| grid.stages & (every | extreme) != 0) {
            let (workers, present) = (episode.worker_count(), grid.stages);
            for stage in Stage::ALL.into_iter().filter(|stage| present & stage.bit() != 0) {
                let times = || grid.column(stage, workers);
                if every & stage.bit() != 0 {
                    rows.extend(index, stage, workers, times());
                } else if extreme & stage.bit() != 0 {
                    // No query that wants only extremes reads `worker_id`.
                    let earliest = (wanted.earliest & stage.bit() != 0).then(|| times().min());
                    let latest = (wanted.latest & stage.bit() != 0).then(|| times().max());
                    for at in [earliest, latest].into_iter().flatten().flatten() {
                        rows.push(index, (at, 0), stage);
                    }
                }
            }
            return;
        }
        let (start, mut stand_in) = (rows.len(), None);
        let (mut earliest, mut latest, mut seen) = ([(i64::MAX, 0); 7], [(i64::MIN, 0); 7], 0);
        for worker in episode.workers() {
            match self {
                Self::Lifecycle if worker.vanished() => continue,
                Self::Exports if worker.is_closed() => continue,
                _ => {}
            }
            let own_start = rows.len();
            for (stage, at) in worker.rows(every) {
                rows.push(index, (at.micros(), worker.id), stage);
            }
            for (stage, at) in worker.rows(extreme) {
                let (slot, row) = (stage as usize, (at.micros(), worker.id));
                (earliest[slot], latest[slot]) = (earliest[slot].min(row), latest[slot].max(row));
                seen |= stage.bit();
            }
            if rows.len() == own_start
                && seen == 0
                && let Some((stage, at)) = worker.rows(passing).next()
            {
                match wanted.by_worker {
                    true => rows.push(index, (at.micros(), worker.id), stage),
                    false => stand_in = Some(((at.micros(), worker.id), stage)),
                }
            }
        }
        for stage in Stage::ALL.into_iter().filter(|stage| seen & stage.bit() != 0) {
            for (set, row) in [(wanted.earliest, &earliest), (wanted.latest, &latest)] {
                if set & stage.bit() != 0 {
                    rows.push(index, row[stage as usize], stage);
                }
            }
        }
        if let Some((row, stage)) = stand_in.filter(|_| rows.len() == start) {
            rows.push(index, row, stage);
        }
    }

    /// The given columns of `rows`, which came from `episodes`.
    pub fn arrays(
        self,
        episodes: &[&Episode],
        rows: Rows,
        projection: &[usize],
    ) -> Result<Vec<ArrayRef>> {
        let (places, stages) = (UInt32Array::from(rows.episode), UInt8Array::from(rows.stage));
        let workers = Int64Array::from(rows.worker);
        let times =
            TimestampMicrosecondArray::from(rows.at.unwrap_or_default()).with_timezone(UTC.clone());
        let array = |index: &usize| -> Result<ArrayRef> {
            Ok(match &self.cells()[*index] {
                Cell::Episode(column) => take(&column.getter.array(episodes), &places, None)?,
                Cell::Worker => Arc::new(workers.clone()),
                Cell::Event => take(&NAMES[0], &stages, None)?,
                Cell::OccurredAt => Arc::new(times.clone()),
                Cell::Reason => take(&NAMES[1], &stages, None)?,
                Cell::Details => {
                    let rows = places.values().iter().zip(workers.values()).zip(stages.values());
                    let details = rows.map(|((place, worker), stage)| {
                        episodes[*place as usize]
                            .row_details(*worker as u32, Stage::ALL[usize::from(*stage)])
                    });
                    Arc::new(details.collect::<LargeStringArray>())
                }
            })
        };
        projection.iter().map(array).collect()
    }
}
