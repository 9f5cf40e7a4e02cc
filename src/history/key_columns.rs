//! The four columns that name an episode in history's files.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray};

use crate::columns::episodes::{DATAFLOW_ID, EXPORT_ID, REPLICA, RUN};
use crate::ledger::{EpisodeKey, RunId};

pub(crate) struct KeyColumns<'a> {
    replica: &'a StringViewArray,
    run: &'a Int64Array,
    export_id: &'a StringViewArray,
    dataflow_id: &'a Int64Array,
}

impl<'a> KeyColumns<'a> {
    pub const NAMES: [&'static str; 4] = [REPLICA.name, RUN.name, EXPORT_ID.name, DATAFLOW_ID.name];

    /// `columns` begin with those of [`Self::NAMES`].
    pub fn new(columns: &'a [ArrayRef]) -> Self {
        Self {
            replica: columns[0].as_string_view(),
            run: columns[1].as_primitive(),
            export_id: columns[2].as_string_view(),
            dataflow_id: columns[3].as_primitive(),
        }
    }

    pub fn export_id(&self, row: usize) -> &'a str {
        self.export_id.value(row)
    }

    pub(super) fn has_same_run(&self, row: usize, other: usize) -> bool {
        self.run.value(row) == self.run.value(other)
            && self.replica.value(row) == self.replica.value(other)
    }

    pub(super) fn run(&self, row: usize) -> Arc<RunId> {
        Arc::new(RunId::new(self.replica.value(row), self.run.value(row) as u64))
    }

    pub fn key(&self, row: usize) -> EpisodeKey {
        EpisodeKey {
            run: self.run(row),
            export_id: self.export_id(row).into(),
            dataflow_id: self.dataflow_id.value(row) as u64,
        }
    }
}
