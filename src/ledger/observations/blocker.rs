//! What a worker says holds a frontier back.

use serde::{Deserialize, Serialize};

use super::facts::{EXPLANATION_BYTES, Fact, TEXT_BYTES, cut};
use crate::ledger::Timestamp;

/// The most that one worker gives for one episode.
const BLOCKERS: usize = 16;

/// Why a frontier does not move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The host has not started it.
    Queued,
    /// A source has not advanced.
    Input,
    /// It waits for another export.
    Dependency,
    /// An idle operator holds a time that its inputs have passed.
    Capability,
    /// An operator has work, and is doing it.
    Computing,
    /// A loop is running.
    Iterating,
    /// It may not write.
    WriteBlocked,
    /// The worker is inside one long call, or the host is not stepping it.
    WorkerSilent,
    /// The worker dropped it, or panicked.
    WorkerGone,
}

impl Cause {
    /// Whether it means that work is being done, and not that something stands still.
    pub(crate) fn is_work(self) -> bool {
        matches!(self, Self::Computing | Self::Iterating)
    }

    /// Whether an export that is merely idle has it too.
    pub(crate) fn is_wait(self) -> bool {
        matches!(self, Self::Input | Self::Dependency)
    }

    /// The value in the `cause` column of `hydralog.blockers`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Input => "input",
            Self::Dependency => "dependency",
            Self::Capability => "capability",
            Self::Computing => "computing",
            Self::Iterating => "iterating",
            Self::WriteBlocked => "write_blocked",
            Self::WorkerSilent => "worker_silent",
            Self::WorkerGone => "worker_gone",
        }
    }
}

/// One root cause of a frontier that does not move.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blocker {
    /// Its kind.
    pub cause: Cause,
    /// The operator's name.
    pub operator: Option<String>,
    /// Where the operator is in its dataflow, such as `[3, 7]`.
    pub address: Option<String>,
    /// The timestamp that is held.
    pub time: Option<String>,
    /// When that began. Default: when it was first observed.
    pub since: Option<Timestamp>,
    /// The same in a few words.
    pub explanation: Option<String>,
    /// The worker cannot tell which worker it is. A loop then counts once, and any other cause
    /// only if every worker says so.
    #[serde(default)]
    pub is_shared: bool,
}

impl Blocker {
    /// A blocker with nothing but its cause.
    pub fn new(cause: Cause) -> Self {
        let (operator, address, time, since, explanation, is_shared) = Default::default();
        Self { cause, operator, address, time, since, explanation, is_shared }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (self.cause, &self.operator, &self.address)
            == (other.cause, &other.operator, &other.address)
    }
}

impl Fact for Option<Vec<Blocker>> {
    fn bound(&mut self) {
        let Some(blockers) = self else { return };
        blockers.truncate(BLOCKERS);
        for Blocker { operator, address, time, explanation, .. } in blockers {
            for text in [operator, address, time].into_iter().flatten() {
                cut(text, TEXT_BYTES);
            }
            if let Some(text) = explanation {
                cut(text, EXPLANATION_BYTES);
            }
        }
    }

    fn heap_bytes(&self) -> usize {
        let bytes = |Blocker { operator, address, time, explanation, .. }: &Blocker| {
            let texts = [operator, address, time, explanation].into_iter().flatten();
            size_of::<Blocker>() + texts.map(String::len).sum::<usize>()
        };
        self.iter().flatten().map(bytes).sum()
    }
}
