//! Folds one event into the ledger, or says why not.

use std::sync::Arc;

use super::anomalies::AnomalyKind;
use super::pages::Slot;
use super::progress::{Presence, WorkerStages};
use super::{Departure, Episode, Event, Ledger, Population, Receipt, RunId, Stage, limits};

impl Ledger {
    pub(super) fn fold(&mut self, event: &Event) -> Receipt {
        let outcome = self.try_fold(event);
        if let Err(kind) | Ok(Some(kind)) = outcome {
            // Repeats are the point of sending live state, and so not odd.
            let run = self.state.replicas.run(&event.run);
            if kind != AnomalyKind::Repeat
                || !run.is_some_and(|r| r.is_syncing(event.worker_id as u16))
            {
                self.state.anomalies.note_event(kind, self.state.now, event);
            }
        }
        let mut receipt = Receipt::default();
        match outcome {
            Ok(_) => receipt.accepted = 1,
            Err(AnomalyKind::Repeat | AnomalyKind::Stale) => receipt.repeated = 1,
            Err(_) => receipt.refused = 1,
        }
        receipt
    }

    /// `Ok` if the event added a row, with what was odd about it.
    fn try_fold(&mut self, event: &Event) -> Result<Option<AnomalyKind>, AnomalyKind> {
        check_limits(event)?;
        let held = self.state.replicas.run(&event.run).and_then(|run| {
            run.last_seen_at = self.state.now;
            let slot = self.store.find(&run.id, &event.export_id, event.dataflow_id)?;
            Some((slot, !run.is_live()))
        });
        let (slot, run_lost) = match held {
            Some(held) => held,
            None if event.stage == Stage::Installed => self.create(event)?,
            None => return Err(AnomalyKind::OutOfOrder),
        };
        let episode = self.store.pages.get(slot);
        let workers = event.workers.max(episode.declared().map(u32::from));
        if workers.is_some_and(|workers| event.worker_id >= workers) {
            return Err(AnomalyKind::OverLimit);
        }
        let old = episode.worker(event.worker_id as u16);
        let at = old.admit(event.stage, event.occurred_at).inspect_err(|kind| {
            if (*kind, event.stage) == (AnomalyKind::Repeat, Stage::Installed) {
                self.confirm(slot, run_lost, old);
            }
        })?;
        let mut new =
            if event.stage == Stage::Installed { old.with(Presence::Present) } else { old };
        new.record(event.stage, at);
        // A worker that is late to an episode may already have installed its successor.
        let left = match event.stage {
            Stage::Installed => self.on_installed(slot, run_lost, event, held.is_none()),
            _ => Vec::new(),
        };
        self.amend(slot, run_lost, |episode| {
            episode.describe(event);
            episode.update(&old, new);
            left.into_iter().for_each(|worker| leave(episode, worker));
        });
        self.close_lineage(slot);
        Ok((at != event.occurred_at).then_some(AnomalyKind::TimeReversed))
    }

    /// Adds the episode that `event` installs. If its id is in use, this is the flush: the
    /// older of the two is superseded before the new row exists.
    fn create(&mut self, event: &Event) -> Result<(Slot, bool), AnomalyKind> {
        let replicas = &mut self.state.replicas;
        let covers = |highest: Option<_>, id| {
            highest.is_some_and(|(top, at)| id <= top && event.occurred_at <= at)
        };
        let forgotten = replicas.0.get(&event.run.replica).and_then(|replica| replica.forgotten);
        let (stale, syncing) = match replicas.run(&event.run) {
            Some(run) => {
                (covers(run.departed, event.dataflow_id), run.is_syncing(event.worker_id as u16))
            }
            None => (covers(forgotten, event.run.run), false),
        };
        if stale && !syncing {
            return Err(AnomalyKind::Stale);
        }
        if self.state.retention.iter().map(|r| r.live_episodes).sum::<u64>()
            >= limits::LIVE_EPISODES
        {
            return Err(AnomalyKind::OverLimit);
        }
        let run = self.open_run(&event.run).ok_or(AnomalyKind::OverLimit)?;
        run.episodes += 1;
        let (run, run_lost) = (run.id.clone(), !run.is_live());
        let population = event.population.unwrap_or_else(|| Population::of(&event.export_id));
        let mut episode =
            Episode::new(run.clone(), &event.export_id, event.dataflow_id, population);
        if let Some(current) = self.store.current(&run, &event.export_id) {
            if self.store.pages.get(current).dataflow_id() > event.dataflow_id {
                episode.superseded = true;
            } else {
                self.store.supersede(current);
                let older = self.store.pages.get(current);
                if !older.is_closed() {
                    self.state.lineages.add(older, None);
                }
            }
        }
        if let Some(departures) = self.departures.as_mut().filter(|_| syncing) {
            departures.push(Departure::Returned(Arc::new(episode.clone())));
        }
        self.state.retention[population as usize].live_episodes += 1;
        Ok((self.store.insert(episode), run_lost))
    }

    /// Moves the worker on from older episodes of the id, and gives the workers that have
    /// already left this one behind.
    fn on_installed(&mut self, slot: Slot, run_lost: bool, event: &Event, new: bool) -> Vec<u16> {
        let (worker, dataflow_id) = (event.worker_id as u16, event.dataflow_id);
        let Some(run) = self.state.replicas.run(&event.run) else { return Vec::new() };
        run.workers = run.workers.max(event.workers.unwrap_or(event.worker_id + 1));
        let synced = run.synced_through.iter().filter(|_| new);
        let synced = synced.filter(|(id, through)| **id != worker && dataflow_id <= **through);
        let mut left: Vec<_> = synced.map(|(id, _)| *id).collect();
        let run = run.id.clone();
        let episode = self.store.pages.get(slot);
        if episode.superseded {
            let current = self.store.current(&run, &event.export_id);
            let lineage =
                self.state.lineages.add(episode, current.map(|s| &**self.store.pages.get(s)));
            let ahead = lineage.newest.iter().filter(|(_, newest)| **newest > dataflow_id);
            left.extend(ahead.map(|(id, _)| *id));
        }
        self.move_on(&run, run_lost, event);
        left
    }

    fn move_on(&mut self, run: &Arc<RunId>, run_lost: bool, event: &Event) {
        let worker = event.worker_id as u16;
        let Some(lineage) = self.state.lineages.get(run, &event.export_id) else { return };
        for older in lineage.install(worker, event.dataflow_id) {
            if let Some(slot) = self.store.find(run, &event.export_id, older) {
                self.amend(slot, run_lost, |episode| leave(episode, worker));
                self.close_lineage(slot);
            }
        }
    }

    fn close_lineage(&mut self, slot: Slot) {
        let episode = self.store.pages.get(slot);
        if episode.superseded && episode.is_closed() {
            self.state.lineages.remove(episode);
        }
    }

    /// Takes a repeated `installed` within a process's live state as word that the episode lives.
    fn confirm(&mut self, slot: Slot, run_lost: bool, old: WorkerStages) {
        if old.presence == Presence::Doubted {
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

fn check_limits(event: &Event) -> Result<(), AnomalyKind> {
    let within = event.export_id.len() <= limits::ID_BYTES
        && event.worker_id < event.workers.unwrap_or(limits::WORKERS)
        && event.workers.is_none_or(|workers| workers <= limits::WORKERS)
        && i64::try_from(event.dataflow_id).is_ok()
        && event.name.as_ref().is_none_or(|name| name.len() <= limits::NAME_BYTES)
        && event.details.as_ref().is_none_or(|d| d.as_str().len() <= limits::DETAILS_BYTES);
    if within { Ok(()) } else { Err(AnomalyKind::OverLimit) }
}
