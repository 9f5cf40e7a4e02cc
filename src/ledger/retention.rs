//! Keeps ended episodes until their delay or their budget runs out.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::episode::End;
use super::pages::Slot;
use super::summary::Histogram;
use super::{Departure, Episode, Ledger, Population, Timestamp};

/// An ended episode's share of the structures that find it: its page (12), the two hash
/// indexes (17) and its queue (27). `tests/memory.rs` holds the total to an allocator's count.
const INDEX_BYTES: u64 = 56;

/// What the ledger holds of one population, and what it has let go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
pub(super) struct Pending {
    routine: BTreeMap<NonZeroU64, Slot>,
    notable: BTreeMap<NonZeroU64, Slot>,
}

impl Pending {
    fn insert(&mut self, end: End, slot: Slot, notable: bool) {
        if notable { &mut self.notable } else { &mut self.routine }.insert(end.sequence, slot);
    }

    /// Says whether the episode was among the notable ones.
    fn remove(&mut self, end: End) -> bool {
        self.routine.remove(&end.sequence).is_none() && self.notable.remove(&end.sequence).is_some()
    }

    fn oldest(&self) -> Option<Slot> {
        let heads = [self.routine.first_key_value(), self.notable.first_key_value()];
        heads.into_iter().flatten().min().map(|(_, slot)| *slot)
    }

    fn cheapest(&self) -> Option<Slot> {
        self.routine.first_key_value().or(self.notable.first_key_value()).map(|(_, slot)| *slot)
    }
}

impl Ledger {
    /// Changes an episode, then ends or reopens it as its workers and its run now demand.
    ///
    /// Every change to a held episode's rows goes through here, which keeps the counts, the
    /// summary and the queues exact.
    pub(super) fn amend(&mut self, slot: Slot, run_lost: bool, change: impl FnOnce(&mut Episode)) {
        let earlier_end = self.store.pages.get(slot).end;
        if let Some(end) = earlier_end {
            self.state.summary.count(self.store.pages.get(slot), end.at, -1);
            self.dequeue(slot, end);
        }
        let episode = self.store.pages.get_mut(slot);
        let (rows, was_hydrated) = (episode.row_count(), episode.hydrated_at().is_some());
        change(episode);
        let retention = &mut self.state.retention[episode.population() as usize];
        retention.row_count += u64::from(episode.row_count() - rows);
        if let Some(micros) = episode.hydration_micros().filter(|_| !was_hydrated) {
            retention.hydrations.add(micros, 1);
        }
        if !run_lost && !episode.is_closed() {
            episode.end = None;
            return;
        }
        let end = earlier_end.unwrap_or_else(|| {
            self.state.ends += 1;
            let sequence = NonZeroU64::new(self.state.ends).unwrap_or(NonZeroU64::MAX);
            End { at: self.state.now, sequence }
        });
        episode.end = Some(end);
        episode.pack();
        self.state.summary.count(episode, end.at, 1);
        self.enqueue(slot, end);
    }

    /// Moves an episode from the live ones to the lingering ones.
    pub(super) fn enqueue(&mut self, slot: Slot, end: End) {
        let episode = self.store.pages.get(slot);
        let population = episode.population();
        let retention = &mut self.state.retention[population as usize];
        retention.live_episodes -= 1;
        retention.lingering_episodes += 1;
        retention.bytes += episode.bytes() + INDEX_BYTES;
        let notable = episode.is_notable(self.state.settings.slow_threshold());
        self.pending[population as usize].insert(end, slot, notable);
        self.due = self.due.min(end.at.plus(self.state.settings.delay(population)));
        self.over_budget |= retention.bytes > self.state.settings.budget(population);
    }

    /// The reverse of [`Self::enqueue`].
    fn dequeue(&mut self, slot: Slot, end: End) {
        let episode = self.store.pages.get(slot);
        let retention = &mut self.state.retention[episode.population() as usize];
        retention.live_episodes += 1;
        retention.lingering_episodes -= 1;
        retention.bytes -= episode.bytes() + INDEX_BYTES;
        self.pending[episode.population() as usize].remove(end);
    }

    /// Lets go of episodes whose delay has run out, and says when the next one's does.
    pub(super) fn expire(&mut self) -> Timestamp {
        let mut next = Timestamp::MAX;
        for population in Population::ALL {
            let delay = self.state.settings.delay(population);
            while let Some(slot) =
                self.pending[population as usize].oldest().filter(|_| !self.keep_all)
            {
                let ended_at = self.store.pages.get(slot).ended_at().unwrap_or(Timestamp::MIN);
                if self.state.now < ended_at.plus(delay) {
                    next = next.min(ended_at.plus(delay));
                    break;
                }
                self.state.retention[population as usize].expired += 1;
                self.depart(slot);
            }
        }
        next
    }

    /// Lets go of episodes until each population fits its budget.
    pub(super) fn evict(&mut self) {
        if !std::mem::take(&mut self.over_budget) || self.keep_all {
            return;
        }
        for population in Population::ALL {
            let (index, budget) = (population as usize, self.state.settings.budget(population));
            while self.state.retention[index].bytes > budget
                && let Some(slot) = self.pending[index].cheapest()
            {
                let episode = self.store.pages.get(slot);
                let ended_at = episode.ended_at().unwrap_or(self.state.now);
                self.state.summary.count_eviction(episode, ended_at);
                self.state.retention[index].evicted += 1;
                self.depart(slot);
            }
        }
    }

    /// Sorts lingering episodes into routine and notable again, after the threshold changed.
    pub(super) fn reclassify(&mut self) {
        self.pending = Default::default();
        let threshold = self.state.settings.slow_threshold();
        for (slot, episode) in (0..).zip(self.store.pages.iter()) {
            if let Some(end) = episode.end {
                let pending = &mut self.pending[episode.population() as usize];
                pending.insert(end, slot, episode.is_notable(threshold));
            }
        }
    }

    fn depart(&mut self, slot: Slot) {
        if let Some(end) = self.store.pages.get(slot).end {
            self.dequeue(slot, end);
        }
        let episode = self.store.swap_remove(slot);
        let retention = &mut self.state.retention[episode.population() as usize];
        retention.live_episodes -= 1;
        retention.row_count -= u64::from(episode.row_count());
        if (slot as usize) < self.store.pages.len() {
            let moved = self.store.pages.get(slot);
            if let Some(end) = moved.end {
                let pending = &mut self.pending[moved.population() as usize];
                let notable = pending.remove(end);
                pending.insert(end, slot, notable);
            }
        }
        self.forget(&episode);
        if let Some(departures) = &mut self.departures
            && self.state.settings.keeps_history_of(&episode)
        {
            departures.push(Departure::Left(episode));
        }
    }
}
