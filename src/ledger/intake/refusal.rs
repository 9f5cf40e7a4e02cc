//! Why the ledger turns an event away, and which limit that is, if it is one.

use std::fmt;

use super::anomalies::AnomalyKind;
use crate::ledger::{Event, limits};

/// A limit that a sender has met. It displays as a sentence that says what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    IdBytes,
    NameBytes,
    DetailsBytes,
    Workers,
    WorkerId,
    Number,
    Replicas,
    LiveEpisodes,
    LiveBytes,
}

impl Limit {
    const ALL: [Self; 9] = [
        Self::IdBytes,
        Self::NameBytes,
        Self::DetailsBytes,
        Self::Workers,
        Self::WorkerId,
        Self::Number,
        Self::Replicas,
        Self::LiveEpisodes,
        Self::LiveBytes,
    ];

    /// Checks those that the event meets whatever the ledger holds.
    #[inline]
    pub(super) fn check(event: &Event) -> Result<(), Self> {
        Err(if event.export_id.len() > limits::ID_BYTES {
            Self::IdBytes
        } else if event.workers.unwrap_or(event.worker_id.saturating_add(1)) > limits::WORKERS {
            Self::Workers
        } else if event.workers.is_some_and(|workers| event.worker_id >= workers) {
            Self::WorkerId
        } else if i64::try_from(event.dataflow_id).is_err() {
            Self::Number
        } else if event.name.as_ref().is_some_and(|name| name.len() > limits::NAME_BYTES) {
            Self::NameBytes
        } else if event.details.as_ref().is_some_and(|details| !details.is_within_limit()) {
            Self::DetailsBytes
        } else {
            return Ok(());
        })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use limits::*;
        match self {
            Self::IdBytes => {
                write!(f, "an export id or a replica's name may have {ID_BYTES} bytes")
            }
            Self::NameBytes => write!(f, "an export's name may have {NAME_BYTES} bytes"),
            Self::DetailsBytes => {
                write!(f, "details may have {DETAILS_BYTES} bytes of compact JSON")
            }
            Self::Workers => {
                write!(f, "a replica may have {WORKERS} workers, and as many processes")
            }
            Self::WorkerId => write!(f, "worker_id must be below workers"),
            Self::Number => write!(f, "run and dataflow_id must be below 2^63"),
            Self::Replicas => write!(
                f,
                "the collector holds its limit of {REPLICAS} replicas, and refuses any other; \
                 retire finished ones with ALTER SYSTEM RETIRE REPLICA"
            ),
            Self::LiveEpisodes => write!(
                f,
                "the replica has its share of the limit of {LIVE_EPISODES} live episodes; report \
                 the exports that it has dropped"
            ),
            Self::LiveBytes => write!(
                f,
                "the replica's live episodes fill its share of compute_lifecycle_live_budget, so \
                 new ones are refused and others get no more details; send less, or raise it"
            ),
        }
    }
}

/// A set of limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Limits(u16);

impl Limits {
    pub fn insert(&mut self, limit: Limit) {
        self.0 |= 1 << limit as u16;
    }

    pub fn contains(self, limit: Limit) -> bool {
        self.0 & 1 << limit as u16 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Limit> {
        Limit::ALL.into_iter().filter(move |limit| self.contains(*limit))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Why an event added no row.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    Odd(AnomalyKind),
    Over(Limit),
}

impl From<AnomalyKind> for Refusal {
    fn from(kind: AnomalyKind) -> Self {
        Self::Odd(kind)
    }
}

impl From<Limit> for Refusal {
    fn from(limit: Limit) -> Self {
        Self::Over(limit)
    }
}
