//! Rows and times as dataflows carry them.

use std::sync::Arc;

use differential_dataflow::VecCollection;
use differential_dataflow::consolidation::consolidate;

use crate::pg::{SqlError, Value, code};

pub(super) type Row = Arc<[Value]>;

/// A row, or an evaluation error as its SQLSTATE and message. Errors come and go like rows do.
pub(super) type Fallible = Result<Row, Row>;

/// Milliseconds since 1970. Each write takes a later one.
pub(super) type Time = u64;

/// A change in a row's number of copies. Whatever can multiply one fails past [`MOST_COPIES`], so
/// that no sum of them overflows.
pub(super) type Diff = i128;

pub(super) const MOST_COPIES: Diff = i64::MAX as Diff;

pub(super) fn too_many_copies() -> SqlError {
    SqlError::new(
        code::NUMERIC_VALUE_OUT_OF_RANGE,
        "bigint out of range: a row has too many copies",
    )
}

pub(super) type Rows<'s, T, D = Row> = VecCollection<'s, T, D, Diff>;

/// Rows in a query's result, or in one write.
pub(super) const RESULT_ROWS: usize = 10_000_000;

pub(super) fn too_many_rows() -> SqlError {
    SqlError::new(
        code::OUT_OF_MEMORY,
        format!(
            "the result is too large: the engine holds at most {RESULT_ROWS} rows for a statement"
        ),
    )
}

/// Updates that wait for their time to be complete, summed whenever their number has doubled.
pub(super) struct Held<D> {
    updates: Vec<((Time, D), Diff)>,
    summed: usize,
}

impl<D: Ord> Held<D> {
    pub fn new() -> Self {
        Self { updates: Vec::new(), summed: 0 }
    }

    pub fn extend(&mut self, updates: impl Iterator<Item = (D, Time, Diff)>) {
        self.updates.extend(updates.map(|(row, time, diff)| ((time, row), diff)));
        if self.updates.len() > 2 * self.summed.max(32) {
            consolidate(&mut self.updates);
            self.summed = self.updates.len();
        }
    }

    /// Takes out the sums of the updates before `upper`, in order of time.
    pub fn take_before(&mut self, upper: Time) -> Vec<(D, Time, Diff)> {
        consolidate(&mut self.updates);
        let later = self.updates.split_off(self.updates.partition_point(|own| own.0.0 < upper));
        self.summed = later.len();
        let ready = std::mem::replace(&mut self.updates, later).into_iter();
        ready.map(|((time, row), diff)| (row, time, diff)).collect()
    }
}
