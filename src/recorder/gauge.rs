//! A frontier that a worker keeps up to date, and the ledger's thread reads when it likes.

use std::fmt::Debug;
use std::time::Instant;

use crate::ledger::Frontier;

pub(crate) trait Gauge: Debug + Send + Sync {
    /// The frontier, if it has moved since the last call.
    fn take(&self) -> Option<Frontier>;
}

/// The times in an observation, which a worker does not convert.
#[derive(Debug, Default)]
pub(crate) struct Instants {
    /// The `since` of each blocker.
    pub blockers: Vec<Instant>,
    /// The same for each loop.
    pub loops: Vec<Instant>,
    pub advanced_at: Option<Instant>,
    pub inputs_passed_at: Option<Instant>,
}
