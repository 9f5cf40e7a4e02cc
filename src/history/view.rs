//! The episodes that have left the ledger, in files or on their way there, as of one moment.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use arrow::error::ArrowError;

use super::Part;
use super::dataset::ENDED_AT;
use super::key_columns::KeyColumns;
use super::parquet::Failure;
use super::remembered::Room;
use super::run_index::RunIndex;
use crate::insight::history::Selection;
use crate::ledger::{Departure, Episode, EpisodeKey, Timestamp};
use crate::pg::{SqlError, SqlResult, code};

/// A place in the sequence of all departures since the directory was opened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark(usize);

/// Clones share their memory.
#[derive(Clone, Debug)]
pub(crate) struct HistoryView {
    pub(super) root: Arc<PathBuf>,
    pub parts: Arc<Vec<Part>>,
    /// What has happened since the last checkpoint, oldest first, in groups.
    recent: Vec<Arc<Vec<Departure>>>,
    /// How many groups came before those.
    stored: usize,
    pub(super) room: Room,
}

impl HistoryView {
    pub(super) fn new(root: &Path, parts: Vec<Part>) -> Self {
        let (recent, stored, room) = Default::default();
        Self { root: Arc::new(root.into()), parts: Arc::new(parts), recent, stored, room }
    }

    pub(super) fn add(&mut self, departures: Vec<Departure>) {
        self.recent.extend((!departures.is_empty()).then(|| Arc::new(departures)));
    }

    /// How many departures wait for a checkpoint.
    pub(super) fn waiting(&self) -> usize {
        self.recent.iter().map(|group| group.len()).sum()
    }

    pub(super) fn mark(&self) -> Mark {
        Mark(self.stored + self.recent.len())
    }

    /// The view without the departures after `mark`, which is no earlier than the last checkpoint.
    pub(super) fn up_to(&self, mark: Mark) -> Self {
        let mut view = self.clone();
        view.recent.truncate(mark.0 - self.stored);
        view
    }

    /// Notes that `parts` hold everything up to `mark`.
    pub(super) fn commit(&mut self, parts: Vec<Part>, mark: Mark) {
        self.recent.drain(..mark.0 - self.stored);
        (self.parts, self.stored) = (Arc::new(parts), mark.0);
    }

    fn departures(&self) -> impl Iterator<Item = (usize, &Departure)> {
        self.recent.iter().flat_map(|group| group.iter()).enumerate()
    }

    /// The episodes that have left the ledger, are in no file, and have not returned since.
    pub fn not_in_files(&self) -> impl Iterator<Item = &Arc<Episode>> {
        let returned = self.returned();
        self.departures().filter_map(move |(at, departure)| match departure {
            Departure::Left(episode)
                if returned.is_empty() || returned.get(&episode.key()) < Some(&at) =>
            {
                Some(episode)
            }
            _ => None,
        })
    }

    /// The episodes whose rows in any file are void, each with the place of its latest return.
    pub(super) fn returned(&self) -> HashMap<EpisodeKey, usize> {
        let returns = self.departures().filter_map(|(at, departure)| match departure {
            Departure::Returned(episode) => Some((episode.key(), at)),
            Departure::Left(_) => None,
        });
        returns.collect()
    }

    /// The given columns of the dataset, for a file's rows that ended after `horizon` and have not
    /// returned. It may leave out those of runs that are not `chosen`.
    pub fn read(
        &self,
        part: &Part,
        projection: &[usize],
        horizon: Timestamp,
        chosen: &Selection,
    ) -> SqlResult<impl Iterator<Item = SqlResult<RecordBatch>> + Send + use<>> {
        let returned = self.returned().into_keys().filter(|key| part.may_hold(key));
        let filter = RowFilter {
            void: returned.collect(),
            horizon: part.has_expired_rows(horizon).then_some(horizon.micros()),
        };
        let schema = part.dataset.schema();
        let tested = filter.columns().filter_map(|name| schema.index_of(name).ok());
        let columns = Vec::from_iter(projection.iter().copied().chain(tested));
        let rows =
            if chosen.has_every_run() { None } else { Some(self.runs_in(part)?.rows(chosen)) };
        let width = projection.len();
        Ok(self
            .read_rows(part, &columns, rows)?
            .map(move |batch| Ok(filter.apply(&batch?, width)?)))
    }

    /// Those columns of `rows`, or of all, whether or not they still count.
    pub(super) fn read_rows(
        &self,
        part: &Part,
        columns: &[usize],
        rows: Option<Vec<Range<usize>>>,
    ) -> SqlResult<impl Iterator<Item = SqlResult<RecordBatch>> + Send + use<>> {
        let (root, name) = (self.root.clone(), part.clone());
        let damaged = move |error: Failure| {
            let path = name.path(&root);
            SqlError::new(code::DATA_CORRUPTED, format!("{}: damaged: {error}", path.display()))
        };
        let wanted = Arc::new(part.dataset.schema().project(columns)?);
        let file =
            if rows.as_ref().is_some_and(Vec::is_empty) { Ok(None) } else { part.open(&self.root) };
        let file = file.map_err(|error| SqlError::new(code::DATA_CORRUPTED, error.to_string()))?;
        let batches =
            file.map(|file| part.read(file, wanted, rows)).transpose().map_err(&damaged)?;
        Ok(batches.into_iter().flatten().map(move |batch| batch.map_err(&damaged)))
    }

    fn runs_in<'a>(&self, part: &'a Part) -> SqlResult<&'a RunIndex> {
        if let Some(index) = part.learned.runs.get() {
            return Ok(index);
        }
        let mut index = RunIndex::default();
        for batch in self.read_rows(part, &part.dataset.places(KeyColumns::NAMES)?, None)? {
            let batch = batch?;
            index.add(&KeyColumns::new(batch.columns()), batch.num_rows());
        }
        Ok(part.learned.runs.get_or_init(|| index))
    }
}

/// Which of a file's rows no longer count.
struct RowFilter {
    void: HashSet<EpisodeKey>,
    /// Set if some row ended by then.
    horizon: Option<i64>,
}

impl RowFilter {
    /// The columns that it tests.
    fn columns(&self) -> impl Iterator<Item = &str> {
        let key = KeyColumns::NAMES.into_iter().filter(|_| !self.void.is_empty());
        key.chain(self.horizon.map(|_| ENDED_AT.name))
    }

    /// The rows that count, of the first `width` columns. [`Self::columns`] follow those.
    fn apply(&self, batch: &RecordBatch, width: usize) -> Result<RecordBatch, ArrowError> {
        let (mut keep, tested) = (vec![true; batch.num_rows()], &batch.columns()[width..]);
        if let Some((horizon, ended)) = self.horizon.zip(tested.last()) {
            let ended = ended.as_primitive::<TimestampMicrosecondType>().values();
            keep.iter_mut().zip(ended).for_each(|(keep, at)| *keep = *at > horizon);
        }
        if !self.void.is_empty() {
            let keys = KeyColumns::new(tested);
            for (row, keep) in keep.iter_mut().enumerate() {
                *keep &= !self.void.contains(&keys.key(row));
            }
        }
        let output = batch.project(&Vec::from_iter(0..width))?;
        filter_record_batch(&output, &BooleanArray::from(keep))
    }
}
