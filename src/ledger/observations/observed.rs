//! Observations and workers' states on their way into a ledger.

use std::sync::Arc;

use super::observation::Observation;
use super::whereabouts::Whereabouts;
use crate::ledger::{EpisodeKey, RunId, Timestamp};

/// An observation, and whose it is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Observed {
    pub key: EpisodeKey,
    pub worker_id: u32,
    pub at: Timestamp,
    pub observation: Observation,
    pub origin: Origin,
}

/// Where an observation comes from, which says how long it is worth keeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Sender,
    /// This process, with only the facts that [keep changing](crate::ledger::Facts::changing).
    Changing,
    /// The ledger's own storage.
    #[cfg_attr(not(feature = "sql"), allow(dead_code))]
    Stored,
}

/// A worker that has stopped stepping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Silence {
    pub since: Timestamp,
    /// Whether its thread is using a core, if that is known.
    pub is_busy: Option<bool>,
    pub whereabouts: Arc<Whereabouts>,
}

/// Word that a worker has fallen silent, or steps again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WorkerState {
    pub run: Arc<RunId>,
    pub worker_id: u32,
    pub at: Timestamp,
    pub silence: Option<Silence>,
}
