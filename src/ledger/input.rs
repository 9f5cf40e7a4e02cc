//! Everything that can change a ledger, as values that can be queued and journalled.
//!
//! The journal stores these with `postcard`, which writes fields and variants by position:
//! add variants at the end, and never reorder or remove any.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::settings::{Assignment, Setting};
use super::{Event, RunId};

/// One of the operating-system processes that make up a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sender {
    pub run: Arc<RunId>,
    pub process: u32,
}

/// One step of the state machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Input {
    Event(Event),
    /// The sender is alive, and has shed this many episodes since it started.
    Heartbeat {
        sender: Sender,
        workers: Option<u32>,
        shed: u64,
    },
    /// The events that follow, up to `SyncEnd`, are all that is live on these workers.
    SyncBegin {
        sender: Sender,
        worker_ids: Vec<u32>,
    },
    /// `through` is the highest dataflow id that each of the workers has installed.
    SyncEnd {
        sender: Sender,
        through: Option<u64>,
    },
    /// A run in the ledger's own process, which cannot outlive it.
    Announce {
        run: Arc<RunId>,
        workers: u32,
    },
    /// A run has stopped for good.
    Retire(Arc<RunId>),
    /// `ALTER SYSTEM SET`.
    Set(Assignment),
    /// `ALTER SYSTEM RESET`.
    Reset(Setting),
    /// The values from the configuration file, the command line or the builder.
    Configure(Vec<Assignment>),
    /// The ledger could not listen until now, so nobody's silence counts.
    Deaf,
    /// The ledger's process has started again: as `Deaf`, and its own runs are gone.
    Restarted,
}

/// What became of a batch of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// Events that added a row.
    pub accepted: u64,
    /// Events that the ledger holds or once held; resending is harmless.
    pub repeated: u64,
    /// Events that broke a rule; `hydralog.anomalies` says which.
    pub refused: u64,
    /// The ledger wants a sender of this batch to send its live state.
    pub resync: bool,
}

impl std::ops::AddAssign for Receipt {
    fn add_assign(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.repeated += other.repeated;
        self.refused += other.refused;
        self.resync |= other.resync;
    }
}
