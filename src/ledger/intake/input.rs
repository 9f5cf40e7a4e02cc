//! Everything that can change a ledger, as values that can be queued and journalled.

use std::sync::Arc;

use super::refusal::Limits;
use crate::ledger::observations::observed::{Observed, WorkerState};
use crate::ledger::settings::{Assignment, Setting};
use crate::ledger::{Event, Note, RunId, Timestamp};

/// One of the operating-system processes that make up a run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sender {
    pub run: Arc<RunId>,
    pub process: u32,
}

/// Word that a process is alive.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Heartbeat {
    pub sender: Sender,
    pub workers: Option<u32>,
    /// The episodes that it has shed since it started.
    pub shed: u64,
    /// On its own clock.
    pub sent_at: Option<Timestamp>,
    /// It has more to say than its request holds.
    pub has_backlog: bool,
}

/// When a live run was last heard of.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sign {
    pub run: Arc<RunId>,
    /// `None` for a run in the ledger's own process.
    pub process: Option<u32>,
    pub at: Timestamp,
    /// As in a process.
    pub alive_until: Option<Timestamp>,
    pub offsets: [Option<i64>; 2],
}

/// One step of the state machine.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(not(feature = "sql"), allow(dead_code, reason = "some come only by SQL or HTTP"))]
pub(crate) enum Input {
    Event(Event),
    Observe(Box<Observed>),
    Worker(WorkerState),
    Note(Box<Note>),
    Heartbeat(Heartbeat),
    /// The events that follow, up to `SyncEnd`, are all that is live on these workers. Each `id`
    /// of a sender is higher than its last.
    SyncBegin {
        sender: Sender,
        worker_ids: Vec<u32>,
        id: Option<u64>,
    },
    /// `through` is the highest dataflow id that each of the workers has installed.
    SyncEnd {
        sender: Sender,
        through: Option<u64>,
        id: Option<u64>,
    },
    /// The sender has stopped, and has sent all that it had.
    Goodbye(Sender),
    /// A run in the ledger's own process, which cannot outlive it.
    Announce {
        run: Arc<RunId>,
        workers: u32,
    },
    /// Only these workers of such a run are in this process.
    Narrow {
        run: Arc<RunId>,
        first_worker: u32,
        workers: u32,
    },
    /// A run has stopped for good, and its replica is not expected back. A destination says goodbye for it.
    Retire(Arc<RunId>),
    /// `ALTER SYSTEM RETIRE REPLICA`.
    Dismiss(Arc<RunId>),
    /// What signs of life that were not journalled one by one have left behind.
    Sign(Box<Sign>),
    /// `ALTER SYSTEM SET`.
    Set(Assignment),
    /// `ALTER SYSTEM RESET`.
    Reset(Setting),
    /// The values from the configuration file, the command line or the builder.
    Configure(Vec<Assignment>),
    /// The ledger could not listen until now, so nobody's silence counts.
    CollectorWasDown,
    /// The ledger's process has started again: as `CollectorWasDown`, and its own runs are gone.
    Restarted,
    /// The system's clock has been set. Just before, it read this.
    ClockSet(Timestamp),
    /// This many requests with events were turned away for their token.
    Unauthorized(u64),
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
    /// A run of this batch shares its replica's name with another program.
    pub(crate) name_clash: bool,
    /// The limits that this batch met.
    pub(crate) limits: Limits,
}

impl std::ops::AddAssign for Receipt {
    fn add_assign(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.repeated += other.repeated;
        self.refused += other.refused;
        self.resync |= other.resync;
        self.name_clash |= other.name_clash;
        self.limits = self.limits.union(other.limits);
    }
}
