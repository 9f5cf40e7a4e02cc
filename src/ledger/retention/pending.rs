//! What a population holds: its counts, and its ended episodes in the order in which they leave.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use super::summary::Histogram;
use crate::ledger::episodes::episode::End;
use crate::ledger::episodes::pages::Slot;

/// What the ledger holds of one population, and what it has let go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Episodes that have not ended.
    pub live_episodes: u64,
    /// Ended episodes still held.
    pub lingering_episodes: u64,
    /// Rows of live and lingering episodes.
    pub row_count: u64,
    /// Memory held by lingering episodes, indexes included: what the budget bounds.
    pub bytes: u64,
    /// Episodes that left when their delay ran out.
    pub expired: u64,
    /// Episodes that left early, over budget.
    pub evicted: u64,
    /// Every hydration completed so far.
    pub(crate) hydrations: Histogram,
}

/// A population's pending retractions: each lingering episode is in one queue, in order of ending.
#[derive(Debug, Default)]
pub(in crate::ledger) struct Pending {
    routine: BTreeMap<NonZeroU64, Slot>,
    notable: BTreeMap<NonZeroU64, Slot>,
}

impl Pending {
    pub fn insert(&mut self, end: End, slot: Slot, notable: bool) {
        if notable { &mut self.notable } else { &mut self.routine }.insert(end.sequence, slot);
    }

    /// Says whether the episode was among the notable ones.
    pub fn remove(&mut self, end: End) -> bool {
        self.routine.remove(&end.sequence).is_none() && self.notable.remove(&end.sequence).is_some()
    }

    pub fn oldest(&self) -> Option<Slot> {
        let heads = [self.routine.first_key_value(), self.notable.first_key_value()];
        heads.into_iter().flatten().min().map(|(_, slot)| *slot)
    }

    pub fn cheapest(&self) -> Option<Slot> {
        self.routine.first_key_value().or(self.notable.first_key_value()).map(|(_, slot)| *slot)
    }
}
