//! What a worker says holds a frontier back.

use serde::{Deserialize, Serialize};

use super::facts::{EXPLANATION_BYTES, Fact, TEXT_BYTES, cut};
use super::places::{bound_context, bound_place, bound_stack};
use crate::ledger::Timestamp;

/// The most that one worker gives for one episode.
pub(crate) const BLOCKERS: usize = 16;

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
    /// An operator leaves input unread.
    Unread,
    /// Its worker is kept by an operator of another export.
    Starved,
    /// A cause that a newer sender knows and this release does not. The explanation names it.
    #[serde(other)]
    Unknown,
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

    /// Whether it is an operator's own fault, which no wait will mend.
    pub(crate) fn is_neglect(self) -> bool {
        matches!(self, Self::Capability | Self::Unread)
    }

    /// Whether it means that a worker does not step.
    pub(crate) fn is_silence(self) -> bool {
        matches!(self, Self::WorkerSilent | Self::Starved)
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
            Self::Unread => "unread",
            Self::Starved => "starved",
            Self::Unknown => "unknown",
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
    /// Where the operator was built: `file:line`, or else a function's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// Up to 8 such places, innermost first and one to a line: where a silent worker is now, or else
    /// the calls that built the operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    /// What tells the operator from others, if its name and `location` do not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

impl Blocker {
    /// A blocker with nothing but its cause.
    pub fn new(cause: Cause) -> Self {
        let (operator, address, time, since, explanation, is_shared) = Default::default();
        let (location, stack, context) = Default::default();
        Self {
            cause,
            operator,
            address,
            time,
            since,
            explanation,
            is_shared,
            location,
            stack,
            context,
        }
    }

    /// What stays the same for as long as it holds.
    pub(crate) fn identity(&self) -> (Cause, &Option<String>, &Option<String>) {
        (self.cause, &self.operator, &self.address)
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Fact for Option<Vec<Blocker>> {
    fn bound(&mut self) {
        let Some(blockers) = self else { return };
        blockers.truncate(BLOCKERS);
        for Blocker { operator, address, time, explanation, location, stack, context, .. } in
            blockers
        {
            bound_place(location);
            bound_stack(stack);
            bound_context(context);
            for text in [operator, address, time].into_iter().flatten() {
                cut(text, TEXT_BYTES);
            }
            if let Some(text) = explanation {
                cut(text, EXPLANATION_BYTES);
            }
        }
    }

    fn heap_bytes(&self) -> usize {
        let bytes = |blocker: &Blocker| {
            let Blocker { operator, address, time, explanation, location, stack, context, .. } =
                blocker;
            let texts = [operator, address, time, explanation, location, stack, context];
            size_of::<Blocker>() + texts.into_iter().flatten().map(String::len).sum::<usize>()
        };
        self.iter().flatten().map(bytes).sum()
    }
}
