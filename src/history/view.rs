//! The episodes that have left the ledger, in files or on their way there, as of one moment.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;

use super::Part;
use super::dataset::ENDED_AT;
use super::key_columns::KeyColumns;
use super::parquet::Failure;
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
}

impl HistoryView {
    pub(super) fn new(root: &Path, parts: Vec<Part>) -> Self {
        Self { root: Arc::new(root.into()), parts: Arc::new(parts), recent: Vec::new(), stored: 0 }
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
    /// returned.
    pub fn read(
        &self,
        part: &Part,
        projection: &[usize],
        horizon: Timestamp,
    ) -> SqlResult<impl Iterator<Item = SqlResult<RecordBatch>> + Send + use<>> {
        let (path, schema) = (part.path(&self.root), part.dataset.schema());
        let damaged = move |error: Failure| {
            SqlError::new(code::DATA_CORRUPTED, format!("{}: damaged: {error}", path.display()))
        };
        let returned = self.returned().into_keys().filter(|key| part.may_hold(key));
        let filter = RowFilter {
            void: returned.collect(),
            horizon: Some(horizon.micros())
                .filter(|at| part.range(ENDED_AT.name).is_some_and(|(low, _)| low <= *at)),
        };
        let tested = filter.columns().filter_map(|name| schema.index_of(name).ok());
        let wanted = schema.project(&Vec::from_iter(projection.iter().copied().chain(tested)))?;
        let file = part.open(&self.root);
        let file = file.map_err(|error| SqlError::new(code::DATA_CORRUPTED, error.to_string()))?;
        let batches = file.map(|file| part.read(file, Arc::new(wanted))).transpose();
        let width = projection.len();
        let batches = batches.map_err(&damaged)?.into_iter().flatten();
        Ok(batches.map(move |batch| batch.and_then(|b| filter.apply(&b, width)).map_err(&damaged)))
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
    fn apply(&self, batch: &RecordBatch, width: usize) -> Result<RecordBatch, Failure> {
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
        Ok(filter_record_batch(&output, &BooleanArray::from(keep))?)
    }
}
