//! The checkpoint between two operators. It cuts a batch down to what the next operator can do in
//! one step, and counts what that operator holds out of the memory pool's sight.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{Stream, StreamExt};

use super::allowance::{Allowance, checkpoint};
use super::sizes::{self, CELL_BYTES};

/// The bytes that an operator may read or make in one step, if the bound on memory is generous.
const STEP_BYTES: usize = 64 << 20;
/// The bytes that go to a client at a time. They are copied as values, and again as messages.
const CLIENT_BYTES: usize = 1 << 20;

/// What the next operator does with the rows.
#[derive(Clone, Debug)]
pub(super) enum Use {
    /// It lets go of each batch, or counts what it keeps itself.
    Pass,
    /// It may gather them until it has a full batch.
    Gather,
    /// It may copy any one into every row of a batch.
    Repeat,
    /// The same, and it may copy a row of another input into every one of these.
    Probe,
    /// These columns are lists to expand; the others are repeated for each item.
    Unnest(Vec<usize>),
    /// It keeps them, and may give any one's value to all the others.
    Keep,
    /// It is the client, which may take its time.
    Send,
}

/// One input of one operator.
#[derive(Debug)]
pub(super) struct Edge {
    pub allowance: Arc<Allowance>,
    pub to: Use,
    /// How many arrays the operator makes from each batch.
    pub arrays: usize,
    /// The most rows in the operator's own batches, and how many of those it makes at once.
    pub batches: (usize, usize),
    /// What has been taken for the operator until the statement ends.
    pub taken: AtomicUsize,
}

impl Edge {
    pub fn carry(self: Arc<Self>, input: SendableRecordBatchStream) -> Result<Carried> {
        let reserved = self.allowance.reserve(0)?;
        Ok(Carried { edge: self, input, rest: None, rows: 0, widest_row: 0, reserved })
    }

    fn step(&self) -> usize {
        let most = if matches!(self.to, Use::Send) { CLIENT_BYTES } else { STEP_BYTES };
        most.min(self.allowance.limit() / 16).max(1)
    }

    /// At most the bytes that the operator makes of `batch`, beyond a copy of what that holds.
    fn work(&self, batch: &RecordBatch) -> usize {
        let (mut largest, mut sum, mut shared) = (0, 0, 0);
        for column in batch.columns() {
            let total = sizes::total(column);
            (largest, sum) = (total.max(largest), sum + total);
            shared += total.saturating_sub(column.get_buffer_memory_size());
        }
        match &self.to {
            Use::Send => sum,
            Use::Unnest(lists) => {
                let items = lists.iter().filter_map(|at| sizes::items(batch.column(*at)));
                let others =
                    batch.columns().iter().enumerate().filter(|(at, _)| !lists.contains(at));
                let row: usize = others.map(|(_, column)| copied_width(column) + CELL_BYTES).sum();
                row.saturating_mul(items.map(|(all, _)| all.len()).sum())
            }
            _ => largest.saturating_mul(self.arrays).saturating_add(shared),
        }
    }

    /// Takes `bytes` for each of the operator's partitions, less what it has already.
    fn take_up_to(&self, bytes: usize) -> Result<()> {
        let bytes = bytes.saturating_mul(self.batches.1);
        Ok(self.allowance.take(bytes.saturating_sub(self.taken.fetch_max(bytes, Relaxed)))?)
    }
}

/// The most bytes that a copy of one value takes beside its cell. Views share their text.
fn copied_width(column: &ArrayRef) -> usize {
    match column.data_type() {
        DataType::Utf8View | DataType::BinaryView => 0,
        _ => sizes::widths(column).1,
    }
}

fn held(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| sizes::held(column)).sum()
}

/// One partition's batches on an [`Edge`].
pub(super) struct Carried {
    edge: Arc<Edge>,
    input: SendableRecordBatchStream,
    /// What was cut off the last batch.
    rest: Option<RecordBatch>,
    rows: usize,
    widest_row: usize,
    reserved: MemoryReservation,
}

impl Carried {
    fn pass(&mut self, whole: RecordBatch) -> Result<RecordBatch> {
        let (edge, all_rows) = (&*self.edge, whole.num_rows());
        let most = if matches!(edge.to, Use::Probe) { edge.batches.0 } else { all_rows };
        let mut batch = whole.slice(0, most.min(all_rows));
        let mut work = edge.work(&batch);
        while work > edge.step() && batch.num_rows() > 1 {
            batch = whole.slice(0, (batch.num_rows() / work.div_ceil(edge.step())).max(1));
            work = edge.work(&batch);
        }
        let (rows, columns) = (batch.num_rows(), batch.columns().iter());
        self.rows += rows;
        self.rest = (rows < all_rows).then(|| whole.slice(rows, all_rows - rows));
        let mut bytes = work.saturating_sub(edge.step());
        if self.rest.is_some() || matches!(edge.to, Use::Send) {
            bytes = bytes.saturating_add(held(&whole));
        }
        match edge.to {
            Use::Gather => {
                let beside_cells = held(&batch).saturating_sub(CELL_BYTES * rows * columns.len());
                edge.take_up_to(beside_cells / rows.max(1) * self.rows.min(edge.batches.0))?
            }
            Use::Repeat | Use::Probe => {
                let row: usize = columns.map(copied_width).sum();
                edge.take_up_to(row.saturating_mul(edge.batches.0))?
            }
            Use::Keep => {
                let row = columns.map(|column| sizes::widths(column).1 + CELL_BYTES).sum();
                self.widest_row = self.widest_row.max(row);
                bytes =
                    bytes.saturating_add(self.rows.saturating_mul(self.widest_row + CELL_BYTES));
            }
            Use::Pass | Use::Unnest(_) | Use::Send => {}
        }
        self.reserved.try_resize(bytes).map(|()| batch)
    }
}

impl Stream for Carried {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.edge.allowance.clone().enter(|| {
            checkpoint()?;
            let next = match self.rest.take() {
                Some(rest) => Some(Ok(rest)),
                None => ready!(self.input.poll_next_unpin(context)),
            };
            if next.is_none() && !matches!(self.edge.to, Use::Keep) {
                self.reserved.free();
            }
            Poll::Ready(next.map(|batch| self.pass(batch?)))
        })
    }
}
