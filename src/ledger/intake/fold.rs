//! Folds one event into the ledger, or says why not.

use std::sync::Arc;

use super::anomalies::{AnomalyKind, describe};
use super::refusal::{Limit, Refusal};
use crate::ledger::episodes::additions::Loss;
use crate::ledger::episodes::additions::PANIC;
use crate::ledger::episodes::pages::Slot;
use crate::ledger::episodes::stage_times::{Presence, WorkerStages};
use crate::ledger::retention::recall::Earlier;
use crate::ledger::runs::clocks::EVENT_TOLERANCE;
use crate::ledger::values::details::member;
use crate::ledger::{
    Details, EndedBy, Episode, EpisodeKey, Event, Ledger, Population, Receipt, RunId, Stage,
};

/// Details of up to this many bytes take about as much room as their worker's times.
const SHORT_DETAILS: usize = 512;

/// An episode that is held, and what its run means for it.
struct Found {
    slot: Slot,
    run_lost: bool,
    /// The number of its workers that report to this ledger, if not all do.
    narrowed_to: Option<u32>,
}

impl Ledger {
    pub(in crate::ledger) fn fold(&mut self, event: &Event) -> Receipt {
        let mut receipt = Receipt::default();
        let odd = match self.try_fold(event, &mut receipt) {
            Ok(odd) => {
                receipt.accepted = 1;
                odd
            }
            Err(Refusal::Odd(kind @ (AnomalyKind::Repeat | AnomalyKind::Stale))) => {
                receipt.repeated = 1;
                // Repeats are the point of sending live state, and so not odd.
                let run = self.known_run(&event.run);
                (!run.is_some_and(|run| run.is_syncing(event.worker_id as u16))).then_some(kind)
            }
            Err(Refusal::Odd(kind)) => {
                receipt.refused = 1;
                Some(kind)
            }
            Err(Refusal::Over(limit)) => {
                receipt.refused = 1;
                self.note_limit(limit, &describe(event), &mut receipt);
                self.note_left_out(&event.run);
                None
            }
        };
        if let Some(kind) = odd {
            self.state.anomalies.note_event(kind, self.state.now, event);
        }
        receipt
    }

    /// Counts that `what` has met a limit, and has its sender told.
    pub(in crate::ledger) fn note_limit(
        &mut self,
        limit: Limit,
        what: &str,
        receipt: &mut Receipt,
    ) {
        let example = format!("{what}: {limit}");
        self.state.anomalies.note(AnomalyKind::OverLimit, 1, self.state.now, example);
        receipt.limits.insert(limit);
    }

    /// `Ok` if the event added a row, with what was odd about it.
    fn try_fold(
        &mut self,
        event: &Event,
        receipt: &mut Receipt,
    ) -> Result<Option<AnomalyKind>, Refusal> {
        Limit::check(event)?;
        let held = self.hear_of(event).filter(|found| !self.gives_way_to(found.slot, event));
        let (found, is_new) = match held {
            Some(found) => (found, false),
            None => {
                let is_new = self.bring_in(event)?;
                (self.hear_of(event).ok_or(Limit::Replicas)?, is_new)
            }
        };
        let Found { slot, run_lost, narrowed_to } = found;
        let episode = self.store.pages.get(slot);
        let workers = event.workers.max(episode.declared().map(u32::from));
        if narrowed_to.is_none() && workers.is_some_and(|workers| event.worker_id >= workers) {
            return Err(Limit::WorkerId.into());
        }
        let old = episode.worker(event.worker_id as u16);
        let at = old.admit(event.stage, event.occurred_at).inspect_err(|kind| {
            if (*kind, event.stage) == (AnomalyKind::Repeat, Stage::Installed) {
                self.confirm(slot, run_lost, old);
            }
        })?;
        let bare;
        let event = if !is_new && self.has_full_share(&event.run) {
            bare = self.within_share(event, slot, narrowed_to, receipt)?;
            &bare
        } else {
            event
        };
        let mut new =
            if event.stage == Stage::Installed { old.with(Presence::Present) } else { old };
        new.record(event.stage, at);
        // A worker that is late to an episode may already have installed its successor.
        let left = match event.stage {
            Stage::Installed => self.on_installed(slot, run_lost, event, is_new),
            _ => Vec::new(),
        };
        let was_hydrated = self.store.pages.get(slot).hydrated_at().is_some();
        self.amend(slot, run_lost, |episode| {
            episode.describe(event, narrowed_to.or(workers));
            episode.update(&old, new);
            for worker in left {
                leave(episode, worker);
            }
        });
        if event.stage == Stage::Dropped && event.details.is_some() {
            self.count_panic(event);
        }
        if self.store.pages.get(slot).population() == Population::User {
            self.update_roster(slot, event.stage, is_new, was_hydrated);
        }
        self.release_if_closed(slot);
        if event.stage == Stage::Hydrated {
            self.compare_workers(slot);
        }
        if event.occurred_at > self.state.now.plus(EVENT_TOLERANCE) {
            self.note_future(event, self.state.now);
        }
        if is_new && run_lost {
            receipt.name_clash = self.check_name(&event.run, event.occurred_at.min(self.state.now));
        }
        Ok((at != event.occurred_at).then_some(AnomalyKind::TimeReversed))
    }

    /// What a replica whose share is full may add of `event` to the episode in `slot`.
    #[cold]
    fn within_share(
        &mut self,
        event: &Event,
        slot: Slot,
        narrowed_to: Option<u32>,
        receipt: &mut Receipt,
    ) -> Result<Event, Limit> {
        let episode = self.store.pages.get(slot);
        let declared = episode.declared().map(u32::from);
        if event.stage == Stage::Installed
            && declared.is_none_or(|declared| narrowed_to.or(event.workers) > Some(declared))
        {
            return Err(Limit::LiveBytes);
        }
        // A row is taken without its details, or a full replica could drop nothing. Those of a drop
        // give its cause, and are kept if they are short.
        let is_cause = |of_row: &str| {
            let longer = of_row.len().max(episode.details().map_or(0, str::len));
            event.stage == Stage::Dropped && longer <= SHORT_DETAILS
        };
        let details = event.details.as_ref().map(Details::as_str);
        if details.is_none_or(|of_row| Some(of_row) == episode.details() || is_cause(of_row)) {
            return Ok(event.clone());
        }
        self.note_limit(Limit::LiveBytes, &format!("the details of {}", describe(event)), receipt);
        Ok(Event { details: None, ..event.clone() })
    }

    /// Tells the run's roster of a user episode that has just reached `stage` on one worker.
    fn update_roster(&mut self, slot: Slot, stage: Stage, is_new: bool, was_hydrated: bool) {
        let episode = self.store.pages.get(slot);
        let Some(run) = self.state.replicas.run(&episode.run) else { return };
        if is_new {
            Arc::make_mut(&mut run.roster).note_installed(episode);
        } else if !was_hydrated && episode.hydrated_at().is_some() {
            Arc::make_mut(&mut run.roster).note_hydrated(episode);
        } else if stage == Stage::Dropped && episode.is_dropped_everywhere() {
            Arc::make_mut(&mut run.roster).note_dropped(episode, episode.panic());
        }
    }

    /// A panic drops all of its worker's exports, and counts once.
    fn count_panic(&mut self, event: &Event) {
        let cause = event.details.as_ref().and_then(|details| member(details.as_str(), "cause"));
        let run = self.state.replicas.run(&event.run).filter(|_| cause.as_deref() == Some(PANIC));
        if run.is_some_and(|run| run.panicked.insert(event.worker_id)) {
            self.state.replicas.count(&event.run, |tally| tally.panics += 1);
        }
    }

    /// Takes the event as a sign of life of its run, and finds its episode if that is held.
    #[inline]
    fn hear_of(&mut self, event: &Event) -> Option<Found> {
        let (run, now) = (self.state.replicas.run(&event.run)?, self.state.now);
        run.last_seen_at = now;
        if event.occurred_at <= now.plus(EVENT_TOLERANCE) {
            run.alive_until = run.alive_until.max(Some(event.occurred_at));
            run.event_offset = Some(event.occurred_at.micros_since(now));
        }
        let slot = self.store.find(&run.id, &event.export_id, event.dataflow_id)?;
        let narrowed_to = run.first_worker.map(|_| run.workers);
        Some(Found { slot, run_lost: !run.is_live(), narrowed_to })
    }

    /// Has the ledger hold the event's episode, and says whether that is new.
    fn bring_in(&mut self, event: &Event) -> Result<bool, Refusal> {
        if self.state.replicas.get(&event.run).is_none() {
            self.make_room_for(&event.run);
        }
        let earlier = self.look_back(event)?;
        self.state.replicas.check_room(&event.run)?;
        if let Earlier::Unfinished(key) = earlier {
            self.open_run(&event.run);
            self.recall(&key);
            return Ok(false);
        }
        if event.stage != Stage::Installed {
            // Its `installed` was probably refused.
            self.check_room(&event.run)?;
            return Err(AnomalyKind::OutOfOrder.into());
        }
        self.check_room(&event.run)?;
        let run = self.open_run(&event.run).ok_or(Limit::Replicas)?;
        run.episodes += 1;
        let key = EpisodeKey { run: run.id.clone(), ..event.key() };
        let population = event.population.unwrap_or_else(|| Population::of(&event.export_id));
        let mut episode =
            Episode::new(key.run.clone(), &key.export_id, key.dataflow_id, population);
        if let Earlier::SameKey = earlier {
            self.past.remove(&key);
        }
        self.recall_open(&key.run, Some(&key.export_id));
        episode.superseded = self.past.supersede(&key);
        if let Earlier::Perhaps = earlier {
            self.note_return(&episode);
        }
        self.hold(episode);
        Ok(true)
    }

    /// Adds an episode, and counts it. Reusing an id hides the older episode on all workers at
    /// once: it is superseded before the new row exists.
    pub(in crate::ledger) fn hold(&mut self, mut episode: Episode) -> Slot {
        let current = self.store.current(&episode.run, episode.export_id());
        if let Some(current) = current {
            if self.store.pages.get(current).dataflow_id() > episode.dataflow_id() {
                episode.superseded = true;
            } else {
                self.store.supersede(current);
                let older = self.store.pages.get(current);
                if !older.is_closed() {
                    self.state.predecessors.add(older, None);
                }
            }
        }
        if episode.superseded && !episode.is_closed() {
            self.state.predecessors.add(&episode, current.map(|s| &**self.store.pages.get(s)));
        }
        self.insert(episode)
    }

    /// Moves the worker on from older episodes of the id, and gives the workers that have
    /// already left this one behind.
    fn on_installed(&mut self, slot: Slot, run_lost: bool, event: &Event, new: bool) -> Vec<u16> {
        let (worker, dataflow_id) = (event.worker_id as u16, event.dataflow_id);
        let Some(run) = self.state.replicas.run(&event.run) else { return Vec::new() };
        if run.first_worker.is_none() {
            run.workers = run.workers.max(event.workers.unwrap_or(event.worker_id + 1));
        }
        let synced = run.synced_through.iter().filter(|_| new);
        let synced = synced.filter(|(id, through)| **id != worker && dataflow_id <= **through);
        let mut left: Vec<_> = synced.map(|(id, _)| *id).collect();
        let run = run.id.clone();
        self.recall_open(&run, Some(&event.export_id));
        let episode = self.store.pages.get(slot);
        if episode.superseded {
            let current = self.store.current(&run, &event.export_id);
            let predecessors =
                self.state.predecessors.add(episode, current.map(|s| &**self.store.pages.get(s)));
            let ahead = predecessors.newest.iter().filter(|(_, newest)| **newest > dataflow_id);
            left.extend(ahead.map(|(id, _)| *id));
        }
        self.move_on(&run, run_lost, event);
        left
    }

    fn move_on(&mut self, run: &Arc<RunId>, run_lost: bool, event: &Event) {
        let worker = event.worker_id as u16;
        let Some(predecessors) = self.state.predecessors.get(run, &event.export_id) else { return };
        for older in predecessors.install(worker, event.dataflow_id) {
            if let Some(slot) = self.store.find(run, &event.export_id, older) {
                self.amend(slot, run_lost, |episode| {
                    leave(episode, worker);
                    if episode.end.is_none() {
                        let (by, alive_until) = (Some(EndedBy::Successor), Some(event.occurred_at));
                        episode.set_loss(Some(Loss { by, alive_until }));
                    }
                });
                self.release_if_closed(slot);
            }
        }
    }

    pub(in crate::ledger) fn release_if_closed(&mut self, slot: Slot) {
        let episode = self.store.pages.get(slot);
        if episode.superseded && episode.is_closed() {
            self.state.predecessors.remove(episode);
        }
    }

    /// Takes a repeated `installed` within a process's live state as word that the episode lives.
    fn confirm(&mut self, slot: Slot, run_lost: bool, old: WorkerStages) {
        if old.presence == Presence::AwaitingResync {
            self.amend(slot, run_lost, |episode| episode.update(&old, old.with(Presence::Present)));
        }
    }
}

/// Closes the episode on a worker that will never drop it, if that worker is one of its `n`.
fn leave(episode: &mut Episode, worker: u16) {
    let old = episode.worker(worker);
    if !old.is_closed() && (old.has(Stage::Installed) || Some(worker) < episode.declared()) {
        episode.update(&old, old.with(Presence::Gone));
    }
}
