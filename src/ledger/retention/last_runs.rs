//! Keeps each replica's last run, with its user episodes, after it has ended.
//!
//! Someone who comes an hour after a crash must still find it. It stays until a successor comes, it is
//! retired, or its room is needed.

use super::pending::Queue;
use crate::ledger::episodes::pages::Slot;
use crate::ledger::{Episode, Event, Ledger, Population, Run, RunId, Stage, limits};

impl Ledger {
    /// Whether an episode whose delay has run out is to stay.
    pub(super) fn is_kept(&self, episode: &Episode) -> bool {
        let newest = self.state.replicas.newest(&episode.run.replica);
        episode.population() == Population::User
            && newest.is_some_and(|run| run.id == episode.run && run.is_kept())
    }

    /// Has the run's kept episodes leave, at the end of this step, unless they are still to stay.
    pub(in crate::ledger) fn review_kept(&mut self, id: &RunId) {
        let pending = &mut self.pending[Population::User as usize];
        let is_of_run = |slot: &Slot| *self.store.pages.get(*slot).run == *id;
        for slot in Vec::from_iter(pending.kept().filter(is_of_run)) {
            if let Some(end) = self.store.pages.get(slot).end {
                pending.remove(end);
                pending.insert(end, slot, Queue::Routine);
                self.has_overdue = true;
            }
        }
    }

    /// Lets go of a kept episode that `event` installs anew, as a sender does that starts again with
    /// the same `run`. Returns whether it did.
    #[inline]
    pub(in crate::ledger) fn gives_way_to(&mut self, slot: Slot, event: &Event) -> bool {
        let episode = self.store.pages.get(slot);
        let gives_way = event.stage == Stage::Installed
            && !self.keep_all
            && self.is_past_its_delay(episode)
            && episode.last_event_at() < event.occurred_at;
        if gives_way {
            self.expire_episode(slot);
        }
        gives_way
    }

    /// Whether the run would have left by now, were it not its replica's last.
    pub(in crate::ledger) fn is_only_kept(&self, run: &Run) -> bool {
        let delay = self.state.settings.delay(Population::User);
        run.is_kept() && run.last_seen_at.plus(delay) <= self.state.now
    }

    /// Lets go of a run that is only kept, if it is in the way of the run `id`, which is not held:
    /// it outranks that by its number, or has the last room for a replica.
    pub(in crate::ledger) fn make_room_for(&mut self, id: &RunId) {
        let replicas = &self.state.replicas;
        let in_the_way = match replicas.newest(&id.replica) {
            Some(newest) if newest.id.run > id.run && self.past.run(id).is_none() => {
                Some(newest).filter(|run| self.is_only_kept(run))
            }
            None if replicas.0.len() >= limits::REPLICAS => {
                let kept = replicas.newest_runs().filter(|run| self.is_only_kept(run));
                kept.min_by_key(|run| (run.is_dead(), run.last_seen_at))
            }
            _ => None,
        };
        if let Some(id) = in_the_way.map(|run| run.id.clone()) {
            self.dismiss(&id);
            self.finish_step();
        }
    }
}
