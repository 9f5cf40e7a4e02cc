//! Keeps ended episodes until their delay or their budget runs out.

use std::num::NonZeroU64;

use super::pending::Queue;
use crate::ledger::episodes::additions::Loss;
use crate::ledger::episodes::episode::End;
use crate::ledger::episodes::pages::Slot;
use crate::ledger::{Departure, EndedBy, Episode, Ledger, Population, Timestamp};

/// An ended episode's share of the structures that find it: its page (12), the two hash
/// indexes (17) and its queue (27). `tests/memory.rs` holds the total to an allocator's count.
const INDEX_BYTES: u64 = 56;

impl Ledger {
    /// Changes an episode, then ends or reopens it as its workers and its run now demand.
    ///
    /// Every change to a held episode's rows goes through here, which keeps the counts, the
    /// summary and the queues exact.
    pub(in crate::ledger) fn amend(
        &mut self,
        slot: Slot,
        run_lost: bool,
        change: impl FnOnce(&mut Episode),
    ) {
        let earlier_end = self.store.pages.get(slot).end;
        let live_bytes = self.store.pages.get(slot).live_bytes();
        if let Some(end) = earlier_end {
            self.state.summary.count(self.store.pages.get(slot), end.at, -1);
            self.dequeue(slot, end);
        }
        let episode = self.store.pages.get_mut(slot);
        let (rows, was_hydrated) = (episode.row_count(), episode.hydrated_at().is_some());
        let was_closed = episode.is_closed();
        change(episode);
        let retention = &mut self.state.retention[episode.population() as usize];
        retention.row_count += u64::from(episode.row_count() - rows);
        if let Some(micros) = episode.hydration_micros().filter(|_| !was_hydrated) {
            retention.hydrations.add(micros, 1);
        }
        let is_live = !run_lost && !episode.is_closed();
        if episode.is_closed() != was_closed {
            self.store.update_open(slot);
        }
        self.settle_diagnosis(slot, earlier_end.is_none(), is_live);
        if is_live {
            // Asking to change an episode costs two atomic operations, and few have to.
            let episode = self.store.pages.get(slot);
            if episode.end.is_some() || episode.has_left || episode.loss().is_some() {
                let episode = self.store.pages.get_mut(slot);
                (episode.end, episode.has_left) = (None, false);
                episode.set_loss(None);
            }
            return self.recount(slot, live_bytes);
        }
        let episode = self.store.pages.get_mut(slot);
        if earlier_end.is_none() && episode.hydrated_at().is_none() {
            let population = episode.population() as usize;
            self.state.replicas.count(&episode.run, |tally| tally.unhydrated[population] += 1);
        }
        let end = earlier_end.unwrap_or_else(|| {
            self.state.ends += 1;
            let sequence = NonZeroU64::new(self.state.ends).unwrap_or(NonZeroU64::MAX);
            End { at: self.state.now, sequence }
        });
        episode.end = Some(end);
        if episode.is_dropped_everywhere() {
            episode.set_loss(None);
        } else if episode.loss().is_none() {
            let loss = match self.state.replicas.get(&episode.run).filter(|_| !episode.is_closed())
            {
                Some(run) => Loss { by: run.ended_by, alive_until: run.alive_until() },
                None if episode.superseded => {
                    Loss { by: Some(EndedBy::Successor), alive_until: None }
                }
                None => Loss { by: Some(EndedBy::Silence), alive_until: None },
            };
            episode.set_loss(Some(loss));
        }
        episode.pack();
        self.state.summary.count(episode, end.at, 1);
        self.recount(slot, live_bytes);
        self.enqueue(slot, end);
    }

    /// Adds an episode as it is, and counts it in its population.
    pub(in crate::ledger) fn insert(&mut self, episode: Episode) -> Slot {
        let (retention, end) =
            (&mut self.state.retention[episode.population() as usize], episode.end);
        retention.live_episodes += 1;
        retention.row_count += u64::from(episode.row_count());
        let slot = self.store.insert(episode);
        self.recount(slot, None);
        if let Some(end) = end {
            self.enqueue(slot, end);
        }
        slot
    }

    /// Moves an episode from the live ones to the lingering ones.
    fn enqueue(&mut self, slot: Slot, end: End) {
        let episode = self.store.pages.get(slot);
        let population = episode.population();
        let retention = &mut self.state.retention[population as usize];
        retention.live_episodes -= 1;
        retention.lingering_episodes += 1;
        retention.bytes += episode.bytes() + INDEX_BYTES;
        let notable = episode.is_notable(self.state.settings.slow_threshold());
        self.pending[population as usize].insert(end, slot, Queue::by_notability(notable));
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
    pub(in crate::ledger) fn expire(&mut self) -> Timestamp {
        let mut next = Timestamp::MAX;
        for population in Population::ALL {
            let delay = self.state.settings.delay(population);
            while let Some(slot) =
                self.pending[population as usize].oldest().filter(|_| !self.keep_all)
            {
                let episode = self.store.pages.get(slot);
                let ended_at = episode.ended_at().unwrap_or(Timestamp::MIN);
                if self.state.now < ended_at.plus(delay) {
                    next = next.min(ended_at.plus(delay));
                    break;
                }
                match episode.end.filter(|_| self.is_kept(episode)) {
                    Some(end) => {
                        let pending = &mut self.pending[population as usize];
                        pending.remove(end);
                        pending.insert(end, slot, Queue::Kept);
                    }
                    None => self.expire_episode(slot),
                }
            }
        }
        next.min(self.expire_kept()).min(self.trim_past())
    }

    /// When the next kept episode leaves, having let go of those that history would have by now.
    fn expire_kept(&mut self) -> Timestamp {
        let horizon = self.state.history_horizon();
        loop {
            let Some(slot) = self.pending[Population::User as usize].kept().next() else {
                return Timestamp::MAX;
            };
            match self.store.pages.get(slot).ended_at().filter(|at| *at > horizon) {
                Some(at) => return (at.micros() + self.state.now.micros_since(horizon)).into(),
                None => self.expire_episode(slot),
            }
        }
    }

    pub(super) fn is_past_its_delay(&self, episode: &Episode) -> bool {
        let delay = self.state.settings.delay(episode.population());
        episode.ended_at().is_some_and(|at| at.plus(delay) <= self.state.now)
    }

    pub(super) fn expire_episode(&mut self, slot: Slot) {
        let episode = self.store.pages.get(slot);
        self.state.retention[episode.population() as usize].expired += u64::from(!episode.has_left);
        self.depart(slot);
    }

    /// Lets go of episodes until each population fits its budget.
    pub(in crate::ledger) fn evict(&mut self) {
        if !std::mem::take(&mut self.over_budget) || self.keep_all {
            return;
        }
        for population in Population::ALL {
            let (index, budget) = (population as usize, self.state.settings.budget(population));
            while self.state.retention[index].bytes > budget
                && let Some(slot) = self.pending[index].cheapest()
            {
                let episode = self.store.pages.get(slot);
                if self.is_past_its_delay(episode) {
                    self.expire_episode(slot);
                    continue;
                }
                if let Some(ended_at) = episode.ended_at().filter(|_| !episode.has_left) {
                    self.state.summary.count_eviction(episode, ended_at);
                    self.state.retention[index].evicted += 1;
                }
                self.depart(slot);
            }
        }
        self.due = self.due.min(self.trim_past());
    }

    /// Sorts lingering episodes into routine and notable again, after the threshold changed.
    pub(in crate::ledger) fn reclassify(&mut self) {
        self.pending = Default::default();
        let threshold = self.state.settings.slow_threshold();
        for (slot, episode) in (0..).zip(self.store.pages.iter()) {
            if let Some(end) = episode.end {
                let pending = &mut self.pending[episode.population() as usize];
                pending.insert(end, slot, Queue::by_notability(episode.is_notable(threshold)));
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
                if let Some(queue) = pending.remove(end) {
                    pending.insert(end, slot, queue);
                }
            }
        }
        self.remember(&episode);
        if let Some(departures) = &mut self.departures
            && self.state.settings.keeps_history_of(&episode)
        {
            departures.push(Departure::Left(episode));
        }
    }
}
