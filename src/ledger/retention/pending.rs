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

/// Where a lingering episode waits. Over budget, they leave in this order.
#[derive(Clone, Copy, Debug)]
pub(in crate::ledger) enum Queue {
    /// Its delay has run out, and it stays as part of its replica's last run.
    Kept,
    Routine,
    Notable,
}

impl Queue {
    pub fn by_notability(is_notable: bool) -> Self {
        if is_notable { Self::Notable } else { Self::Routine }
    }
}

/// A population's pending retractions: each lingering episode is in one queue, in order of ending.
#[derive(Debug, Default)]
pub(in crate::ledger) struct Pending([BTreeMap<NonZeroU64, Slot>; 3]);

impl Pending {
    pub fn insert(&mut self, end: End, slot: Slot, queue: Queue) {
        self.0[queue as usize].insert(end.sequence, slot);
    }

    /// Says which queue the episode was in.
    pub fn remove(&mut self, end: End) -> Option<Queue> {
        let had_it = |queue: &Queue| self.0[*queue as usize].remove(&end.sequence).is_some();
        [Queue::Routine, Queue::Notable, Queue::Kept].into_iter().find(had_it)
    }

    /// The oldest of those that are not kept.
    pub fn oldest(&self) -> Option<Slot> {
        let heads = self.0[Queue::Routine as usize..].iter().filter_map(BTreeMap::first_key_value);
        heads.min().map(|(_, slot)| *slot)
    }

    /// Oldest first.
    pub fn kept(&self) -> impl Iterator<Item = Slot> {
        self.0[Queue::Kept as usize].values().copied()
    }

    pub fn cheapest(&self) -> Option<Slot> {
        self.0.iter().find_map(BTreeMap::first_key_value).map(|(_, slot)| *slot)
    }
}
