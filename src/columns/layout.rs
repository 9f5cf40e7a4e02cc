//! Makes batches of a table whose rows come from episodes.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;

use super::column::{Column, Heading, headings};
use super::events::{Cell, Rows, Wanted};
use crate::ledger::{Episode, PerWorker};

/// Rows in a batch.
pub(crate) const BATCH_ROWS: usize = 8192;

/// Batches that are made as they are read.
pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A table's columns, and what each of its rows stands for.
#[derive(Clone, Copy)]
pub(crate) enum Layout {
    /// A row for each episode.
    Episodes(&'static [Column<Episode>]),
    /// Rows for each worker of each episode.
    Workers(&'static [Cell], PerWorker, Wanted),
}

impl Layout {
    pub fn headings(self) -> Vec<Heading> {
        match self {
            Self::Episodes(columns) => headings(columns),
            Self::Workers(cells, ..) => cells.iter().map(Cell::heading).collect(),
        }
    }

    /// Takes episodes until they fill a batch, or gives `None` if there are none. `schema` is that
    /// of the columns in `projection`.
    pub fn next_batch<'a>(
        self,
        mut source: impl Iterator<Item = &'a Episode>,
        schema: &SchemaRef,
        projection: &[usize],
        batch_rows: usize,
    ) -> Option<Result<RecordBatch>> {
        let mut episodes = Vec::new();
        let (count, arrays) = match self {
            Self::Episodes(columns) => {
                episodes.extend(source.take(batch_rows));
                let arrays = projection.iter().map(|at| columns[*at].getter.array(&episodes));
                (episodes.len(), Ok(arrays.collect()))
            }
            Self::Workers(cells, relation, wanted) => {
                // The last episode takes a batch somewhat past its size.
                let most = source.size_hint().1.map_or(usize::MAX, |left| left * 32);
                let mut rows = Rows::new(cells, projection, most.min(batch_rows + 256));
                while rows.len() < batch_rows
                    && episodes.len() < batch_rows
                    && let Some(episode) = source.next()
                {
                    rows.unpack(relation, episode, episodes.len() as u32, wanted);
                    episodes.push(episode);
                }
                (rows.len(), rows.arrays(cells, &episodes, projection))
            }
        };
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let batch = || Ok(RecordBatch::try_new_with_options(schema.clone(), arrays?, &options)?);
        (!episodes.is_empty()).then(batch)
    }
}

/// Makes the batches of one partition, given its number and the number of partitions.
pub(crate) type Partitions = Arc<dyn Fn(usize, usize) -> Batches + Send + Sync>;
