//! Moves episodes between the ledger and its past, so that each is known once however late its
//! rows come.

use std::sync::Arc;

use super::past::Forgotten;
use crate::ledger::episodes::pages::Slot;
use crate::ledger::intake::anomalies::AnomalyKind;
use crate::ledger::runs::run::raise;
use crate::ledger::{
    Departure, Episode, EpisodeKey, Event, Fate, Ledger, Population, Run, RunId, Stage, Timestamp,
};

/// What the past says of an event whose episode the ledger does not hold.
pub(in crate::ledger) enum Earlier {
    /// Its episode has left, and the event is news of it.
    Unfinished(EpisodeKey),
    /// Its episode may have left as lost, too long ago to be remembered.
    Perhaps,
    /// An episode with its key has come and gone: a sender has started again with the same `run`.
    SameKey,
    No,
}

impl Ledger {
    /// The run, whether it is held or only remembered.
    pub(in crate::ledger) fn known_run(&mut self, id: &RunId) -> Option<&mut Run> {
        self.state.replicas.run(id).or_else(|| self.past.run(id))
    }

    /// An error if the event adds nothing to an episode that has left.
    pub(in crate::ledger) fn look_back(&mut self, event: &Event) -> Result<Earlier, AnomalyKind> {
        let key = event.key();
        let (worker, at) = (event.worker_id as u16, event.occurred_at);
        if let Some(last_event_at) = self.past.finished(&key) {
            return match event.stage {
                _ if at <= last_event_at => Err(AnomalyKind::Stale),
                Stage::Installed => Ok(Earlier::SameKey),
                _ => Err(AnomalyKind::OutOfOrder),
            };
        }
        let covers = |highest: Option<_>, id| highest.is_some_and(|(i, t)| id <= i && at <= t);
        let forgotten = self.state.replicas.0.get(&event.run.replica).and_then(|r| r.forgotten);
        let (is_old, may_be_lost, says_live) = match self.known_run(&event.run) {
            Some(run) => (
                covers(run.departed, event.dataflow_id),
                Some(event.dataflow_id) <= run.departed_lost,
                event.stage == Stage::Installed && run.is_syncing(worker),
            ),
            None => (covers(forgotten, event.run.run), false, false),
        };
        let unfinished = self.past.unfinished(&key);
        let is_reinstall = event.stage == Stage::Installed
            && unfinished.is_some_and(|episode| episode.last_event_at() < at);
        match unfinished.map(|episode| episode.worker(worker).admit(event.stage, at)) {
            Some(Err(AnomalyKind::Conflict)) if is_reinstall => Ok(Earlier::SameKey),
            Some(Err(AnomalyKind::Repeat)) if !says_live => Err(AnomalyKind::Stale),
            Some(Ok(_) | Err(AnomalyKind::Repeat)) => Ok(Earlier::Unfinished(key)),
            Some(Err(kind)) => Err(kind),
            None if may_be_lost && event.stage != Stage::Installed => Err(AnomalyKind::Stale),
            None if may_be_lost && (says_live || !is_old) => Ok(Earlier::Perhaps),
            None if is_old => Err(AnomalyKind::Stale),
            None if says_live => Ok(Earlier::Perhaps),
            None => Ok(Earlier::No),
        }
    }

    /// Brings an unfinished episode back as it left, to leave again unless it turns out to be live.
    /// Its run must be held.
    pub(in crate::ledger) fn recall(&mut self, key: &EpisodeKey) -> Option<Slot> {
        let run = self.state.replicas.run(&key.run)?;
        let mut episode = Arc::unwrap_or_clone(self.past.take_unfinished(key)?);
        run.episodes += 1;
        (episode.run, episode.has_left) = (run.id.clone(), true);
        self.note_return(&episode);
        let slot = self.hold(episode);
        self.redate_end(slot, |at, now| at.min(now));
        Some(slot)
    }

    /// Brings back the run's episodes that some worker may still run: all, or those of one id.
    pub(in crate::ledger) fn recall_open(&mut self, run: &Arc<RunId>, id: Option<&Arc<str>>) {
        for key in self.past.open(run, id) {
            self.recall(&key);
        }
    }

    /// Voids what the durable history has of the episode.
    pub(in crate::ledger) fn note_return(&mut self, episode: &Episode) {
        if let Some(departures) = &mut self.departures {
            departures.push(Departure::Returned(Arc::new(episode.clone())));
        }
    }

    /// Takes an episode that has just left into the past.
    pub(super) fn remember(&mut self, episode: &Arc<Episode>) {
        self.state.predecessors.remove(episode);
        let Some(run) = self.state.replicas.run(&episode.run) else { return };
        run.episodes -= 1;
        if run.episodes == 0 {
            self.to_prune.push(run.id.clone());
        }
        if episode.fate() == Fate::Lost || episode.declared().is_none() {
            self.past.add_unfinished(episode.clone());
        } else {
            let times = [episode.last_event_at(), episode.ended_at().unwrap_or(self.state.now)];
            self.past.add_finished(episode.key(), episode.population(), times);
        }
    }

    /// Keeps only bounds on the episodes for which the past has no more room, or which history no
    /// longer has. Says when the next one's time runs out.
    pub(super) fn trim_past(&mut self) -> Timestamp {
        let horizon = self.state.history_horizon();
        for population in Population::ALL {
            let budget = self.state.settings.budget(population);
            while let Some(old) = self.past.pop(population, budget, horizon) {
                let Forgotten { key, last_event_at, was_lost } = old;
                let EpisodeKey { run, dataflow_id, .. } = key;
                if let Some(run) = self.known_run(&run) {
                    raise(&mut run.departed, dataflow_id, last_event_at);
                    run.departed_lost = run.departed_lost.max(was_lost.then_some(dataflow_id));
                }
            }
        }
        let kept_for = self.state.now.micros_since(horizon);
        self.past.next_end().map_or(Timestamp::MAX, |end| (end.micros() + kept_for).into())
    }
}
