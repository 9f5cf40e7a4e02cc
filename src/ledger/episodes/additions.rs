//! What most episodes lack: rows with `details` of their own, a loss, a diagnosis.

use std::sync::Arc;

use crate::ledger::observations::diagnosis::Diagnosis;
use crate::ledger::values::details::member;
use crate::ledger::values::ended_by::EndedBy;
use crate::ledger::{Details, Stage, Timestamp};

/// The cause of a drop while a panic unwinds.
pub(crate) const PANIC: &str = "panic";
/// The cause of a drop at a dataflow's own end.
pub(crate) const COMPLETED: &str = "completed";

/// The counts that an `Arc` puts before its value.
pub(super) const ARC: usize = 2 * size_of::<usize>();

/// How an episode was lost, as far as is known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loss {
    pub by: Option<EndedBy>,
    /// When its run was last known to be alive, on the sender's clock.
    pub alive_until: Option<Timestamp>,
}

/// The details that some workers' rows have for one stage.
#[derive(Clone, Debug)]
pub(in crate::ledger) struct RowDetails {
    pub stage: Stage,
    pub details: Details,
    pub workers: Vec<u16>,
}

#[derive(Clone, Debug, Default)]
pub(in crate::ledger) struct Additions {
    /// Set only while the episode's fate is lost.
    pub loss: Option<Loss>,
    pub diagnosis: Option<Arc<Diagnosis>>,
    pub rows: Vec<RowDetails>,
    /// Among the causes on `dropped` rows, [`PANIC`], or else the least.
    cause: Option<Box<str>>,
    /// The memory that `rows` holds.
    row_bytes: usize,
    /// The memory that `diagnosis` held when it was last given an observation.
    pub observed_bytes: usize,
}

impl Additions {
    pub fn add(&mut self, stage: Stage, details: Details, workers: &[u16]) {
        self.row_bytes += size_of_val(workers);
        if let Some(row) =
            self.rows.iter_mut().find(|row| row.stage == stage && row.details == details)
        {
            return row.workers.extend(workers);
        }
        if stage == Stage::Dropped {
            let given = member(details.as_str(), "cause").map(Box::from);
            let causes = self.cause.take().into_iter().chain(given);
            self.cause = causes.min_by(|a, b| (&**a != PANIC, a).cmp(&(&**b != PANIC, b)));
        }
        self.row_bytes += size_of::<RowDetails>() + ARC + details.as_str().len();
        self.rows.reserve_exact(1);
        self.rows.push(RowDetails { stage, details, workers: workers.to_vec() });
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.loss.is_none() && self.diagnosis.is_none()
    }

    pub fn of(&self, worker: u16, stage: Stage) -> Option<&str> {
        let row = self.rows.iter().find(|row| row.stage == stage && row.workers.contains(&worker));
        row.map(|row| row.details.as_str())
    }

    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }

    /// The memory that this holds, counting itself.
    pub fn bytes(&self) -> usize {
        let diagnosis = self.diagnosis.as_ref().map_or(0, |diagnosis| ARC + diagnosis.bytes());
        size_of::<Self>() + diagnosis + self.cause().map_or(0, str::len) + self.row_bytes
    }

    /// About the same, without reading the diagnosis.
    pub fn estimated_bytes(&self) -> usize {
        size_of::<Self>() + self.observed_bytes + self.row_bytes
    }
}
