//! How a loop that keeps running is getting on.

use serde::{Deserialize, Serialize};

use super::facts::Fact;
use super::operator_name::OperatorName;
use crate::ledger::Timestamp;

/// The most that one worker gives for one episode.
const LOOPS: usize = 4;

/// A loop that has been running at one time for five ticks or more, as one worker sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LoopProgress {
    /// Its scope.
    #[serde(flatten)]
    pub name: OperatorName,
    /// When it was first seen running. Default: when it was first observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The round that it is in.
    pub round: u64,
    /// The first half of the rounds that were seen.
    pub earlier: LoopWork,
    /// The second half.
    pub later: LoopWork,
    /// Its records are changes that must cancel, and it has no arrangement in which they could.
    pub lacks_consolidation: bool,
}

/// What a loop did in some of its rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoopWork {
    /// How many they were.
    pub rounds: u64,
    /// The records that its operators read in them.
    pub records: u64,
}

impl Fact for Option<Vec<LoopProgress>> {
    fn bound(&mut self) {
        let Some(loops) = self else { return };
        loops.truncate(LOOPS);
        for progress in loops {
            progress.name.bound();
        }
    }

    fn heap_bytes(&self) -> usize {
        let bytes = |each: &LoopProgress| size_of::<LoopProgress>() + each.name.heap_bytes();
        self.iter().flatten().map(bytes).sum()
    }
}
