//! The columns of rows for each worker, and how those rows are unpacked from an episode.

use std::sync::{Arc, LazyLock};

use arrow::array::*;
use arrow::compute::take;
use datafusion::error::Result;

use super::column::{Column, Heading};
use super::episodes::{DATAFLOW_ID, EXPORT_ID, REPLICA, RUN};
use super::types::UTC;
use crate::ledger::{Episode, PerWorker, Stage};
use crate::pg::Type;

/// Where a column's values come from.
pub(crate) enum Cell {
    /// The same for all rows of an episode.
    Episode(Column<Episode>),
    Worker,
    Event,
    OccurredAt,
    Reason,
    Details,
}

impl Cell {
    pub fn name(&self) -> &'static str {
        let (name, ..) = self.heading();
        name
    }

    pub(super) fn heading(&self) -> Heading {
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

/// The columns of `relation`.
pub(crate) fn cells(relation: PerWorker) -> &'static [Cell] {
    match relation {
        PerWorker::Lifecycle => &EVENTS[2..],
        PerWorker::Exports => &EVENTS[2..5],
        PerWorker::EpisodeEvents => &EVENTS,
    }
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
pub(super) struct Rows {
    episode: Vec<u32>,
    worker: Vec<i64>,
    stage: Vec<u8>,
    /// `None` if the times are not wanted.
    at: Option<Vec<i64>>,
}

impl Rows {
    /// Room for `capacity` rows, from which the columns in `projection` will be made.
    pub fn new(cells: &[Cell], projection: &[usize], capacity: usize) -> Self {
        let timed = projection.iter().any(|at| matches!(cells[*at], Cell::OccurredAt));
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

impl Rows {
    /// Adds the wanted rows of the episode at place `index`, which `relation` includes.
    pub fn unpack(&mut self, relation: PerWorker, episode: &Episode, index: u32, wanted: Wanted) {
        let passing = wanted.passing;
        let (every, extreme) =
            (wanted.every & passing, (wanted.earliest | wanted.latest) & passing & !wanted.every);
        if let Some(grid) = episode.grid().filter(|grid| grid.stages & (every | extreme) != 0) {
            let (workers, present) = (episode.worker_count(), grid.stages);
            for stage in Stage::ALL.into_iter().filter(|stage| present & stage.bit() != 0) {
                let times = || grid.column(stage, workers);
                if every & stage.bit() != 0 {
                    self.extend(index, stage, workers, times());
                } else if extreme & stage.bit() != 0 {
                    // No query that wants only extremes reads `worker_id`.
                    let earliest = (wanted.earliest & stage.bit() != 0).then(|| times().min());
                    let latest = (wanted.latest & stage.bit() != 0).then(|| times().max());
                    for at in [earliest, latest].into_iter().flatten().flatten() {
                        self.push(index, (at, 0), stage);
                    }
                }
            }
            return;
        }
        let (start, mut stand_in) = (self.len(), None);
        let (mut earliest, mut latest, mut seen) = ([(i64::MAX, 0); 7], [(i64::MIN, 0); 7], 0);
        for worker in episode.workers() {
            let (shown, own_start) = (relation.stages_of(&worker), self.len());
            for (stage, at) in worker.rows(every & shown) {
                self.push(index, (at.micros(), worker.id), stage);
            }
            for (stage, at) in worker.rows(extreme & shown) {
                let (slot, row) = (stage as usize, (at.micros(), worker.id));
                (earliest[slot], latest[slot]) = (earliest[slot].min(row), latest[slot].max(row));
                seen |= stage.bit();
            }
            if self.len() == own_start
                && seen == 0
                && let Some((stage, at)) = worker.rows(passing & shown).next()
            {
                match wanted.by_worker {
                    true => self.push(index, (at.micros(), worker.id), stage),
                    false => stand_in = Some(((at.micros(), worker.id), stage)),
                }
            }
        }
        for stage in Stage::ALL.into_iter().filter(|stage| seen & stage.bit() != 0) {
            for (set, row) in [(wanted.earliest, &earliest), (wanted.latest, &latest)] {
                if set & stage.bit() != 0 {
                    self.push(index, row[stage as usize], stage);
                }
            }
        }
        if let Some((row, stage)) = stand_in.filter(|_| self.len() == start) {
            self.push(index, row, stage);
        }
    }

    /// The given columns of the rows, which came from `episodes`.
    pub fn arrays(
        self,
        cells: &[Cell],
        episodes: &[&Episode],
        projection: &[usize],
    ) -> Result<Vec<ArrayRef>> {
        let (places, stages) = (UInt32Array::from(self.episode), UInt8Array::from(self.stage));
        let workers = Int64Array::from(self.worker);
        let times =
            TimestampMicrosecondArray::from(self.at.unwrap_or_default()).with_timezone(UTC.clone());
        let array = |index: &usize| -> Result<ArrayRef> {
            Ok(match &cells[*index] {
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
