//! What a ledger consists of. Each way of changing it has a file of its own.

use std::sync::Arc;

use super::episodes::predecessors::PredecessorsById;
use super::episodes::store::Store;
use super::intake::anomalies::Anomalies;
use super::intake::input::Sign;
use super::observations::observed::Observed;
use super::retention::past::Past;
use super::retention::pending::Pending;
use super::retention::summary::Summary;
use super::runs::jumps::Jumps;
use super::runs::run::{Live, Replicas};
use super::{Episode, Retention, RunId, Settings, Timestamp};

/// A change to the set of episodes that only the durable history still has.
#[derive(Debug)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub(crate) enum Departure {
    /// The episode left the ledger.
    Left(Arc<Episode>),
    /// An episode with this key is in the ledger, and may have left before.
    Returned(Arc<Episode>),
}

/// Every live episode, and the ended ones whose delay and budget have not run out.
///
/// An event costs a hash lookup, whatever the ledger holds. Losing a run or syncing one reads its
/// open episodes, and changing the slow threshold reads every episode.
#[derive(Debug)]
pub struct Ledger {
    pub(crate) state: State,
    pub(super) store: Store,
    pub(super) pending: [Pending; 2],
    pub(crate) past: Past,
    /// The runs that may hold nothing. Empty between steps.
    pub(super) to_prune: Vec<Arc<RunId>>,
    /// No episode expires and no run falls silent before this instant.
    pub(super) due: Timestamp,
    pub(super) over_budget: bool,
    /// Episodes that were kept may be due to leave.
    pub(super) has_overdue: bool,
    pub(super) keep_all: bool,
    /// The sum over all replicas.
    pub(super) live: Live,
    pub(super) ignores_shares: bool,
    pub(super) departures: Option<Vec<Departure>>,
    /// While departures are kept: the observations that the journal should have.
    pub(super) to_journal: Vec<Observed>,
    pub(super) signs: Signs,
}

/// Everything in a ledger but its episodes and what can be rebuilt from them.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    /// The ledger's clock. Only a restart or a setting of the clock moves it back.
    pub now: Timestamp,
    pub jumps: Jumps,
    pub settings: Settings,
    pub replicas: Replicas,
    pub predecessors: PredecessorsById,
    pub retention: [Retention; 2],
    pub summary: Summary,
    pub anomalies: Anomalies,
    /// How many ends there have been.
    pub ends: u64,
    /// When the ledger's process started.
    pub listening_since: Option<Timestamp>,
    pub storage_failure: Option<StorageFailure>,
}

/// The data directory takes no writes, so the ledger takes no events from outside.
#[derive(Clone, Debug)]
pub(crate) struct StorageFailure {
    pub since: Timestamp,
    pub message: Arc<str>,
}

impl State {
    /// History keeps the episodes that ended after this. A jump of the clock that is still doubted
    /// does not count.
    pub fn history_horizon(&self) -> Timestamp {
        self.now.minus(self.jumps.doubted(self.now)).minus(self.settings.history_retention())
    }
}

/// Heartbeats that only moved a time, and that a journal has yet to have.
#[derive(Clone, Debug, Default)]
pub(super) struct Signs {
    /// One for each such heartbeat of the present turn.
    pub new: Vec<Sign>,
    /// The latest of each process, from earlier turns.
    #[cfg(feature = "sql")]
    pub held: std::collections::BTreeMap<(Arc<RunId>, Option<u32>), Sign>,
}
