//! What the ledger's thread hands its inputs to: destinations, and a journal.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use super::Error;
use crate::insight::history::History;
use crate::insight::records::Records;
use crate::ledger::{Input, Ledger, RunId, Snapshot, Timestamp};

/// Called once what was asked for is stored, or is known not to be.
pub(crate) type Done = Box<dyn FnOnce(Result<(), Error>) + Send>;

/// A destination for this process's own events, with a thread of its own.
pub(crate) trait Destination: Send + Sync {
    /// Hears of each worker, before any of its inputs.
    fn attach(&self, _run: &Arc<RunId>, _worker_id: u32, _workers: u32) {}

    /// Takes inputs without waiting for anything slow.
    fn take(&self, inputs: &[Input]);

    /// Waits until everything taken has arrived.
    fn flush(&self, deadline: Instant) -> Result<(), Error>;

    /// As [`Self::flush`], but gives up at the first failure.
    fn try_once(&self, deadline: Instant) {
        let _ = self.flush(deadline);
    }
}

/// Makes what happens to a ledger durable.
pub(crate) trait Journal: Any + Send + Sync {
    /// Fails while `inputs` from outside could not be stored, and so must not be applied.
    fn check(&self, inputs: &[Input]) -> Result<(), Error>;

    /// Takes inputs just applied at `now`, without waiting for the disk. Called on every turn.
    fn record(&self, ledger: &mut Ledger, now: Timestamp, inputs: Vec<Input>, done: Option<Done>);

    /// Stores, soon, that this process's runs are still alive.
    fn note_alive(&self, ledger: &Ledger);

    /// Stores the live episodes' observations now, and waits until `deadline` for that.
    fn store_observations(&self, ledger: &Ledger, deadline: Instant);

    /// The episodes that have left the ledger. On the ledger's thread, this is of the same moment as
    /// a snapshot.
    fn history(&self) -> Box<dyn History>;

    /// Stores the final state, and waits for that.
    fn close(&self, ledger: &mut Ledger);
}

/// A ledger and its journal's history at one moment, for another thread to read.
pub(super) struct Moment {
    pub snapshot: Snapshot,
    pub history: Option<Box<dyn History>>,
}

impl Moment {
    pub fn records(&self) -> Records<'_> {
        Records::new(&self.snapshot, self.history.as_deref())
    }
}
