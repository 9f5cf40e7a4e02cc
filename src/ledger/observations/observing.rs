//! Takes observations, and says when an episode's are worth storing.

use super::diagnosis::Lagged;
use super::observed::{Observed, Origin, Silence, WorkerState};
use super::whereabouts::Whereabouts;
use crate::ledger::episodes::pages::Slot;
use crate::ledger::health::blockers::Surroundings;
use crate::ledger::{
    Dependency, Episode, Facts, Ledger, Limit, Observation, Receipt, Timestamp, limits,
};

/// Of how many of a run's silent workers it is kept where they are.
const PLACED_WORKERS: usize = 64;

impl Ledger {
    /// An observation of an episode that is not known says nothing, and is not odd: it may be late.
    pub(in crate::ledger) fn observe(
        &mut self,
        observed: &Observed,
        receipt: &mut Receipt,
    ) -> Option<()> {
        let Observed { key, worker_id, at, observation, .. } = observed;
        if self.past.unfinished(key).is_some() {
            self.open_run(&key.run)?;
            self.recall(key);
        }
        let run = self.state.replicas.get(&key.run).filter(|_| *worker_id < limits::WORKERS)?;
        let slot = self.store.find(&run.id, &key.export_id, key.dataflow_id)?;
        let run_lost = !run.is_live();
        let (now, threshold) = (run.own_time(self.state.now), self.state.settings.lag_threshold());
        let (episode, mut observation) = (self.store.pages.get(slot), observation.clone());
        if episode.end.is_none() && self.has_full_share(&episode.run) {
            // A full replica may still replace a worker's blockers and frontier, which say whether it is ready.
            let is_known = episode.diagnosis().is_some_and(|known| known.knows(*worker_id));
            let mut rest = observation.take(!Facts::READINESS);
            if !is_known || rest.heap_bytes() > 0 {
                let what = format!("an observation of {} of {}", key.export_id, key.run.replica);
                self.note_limit(Limit::LiveBytes, &what, receipt);
                rest = Observation::default();
            }
            if !is_known {
                return None;
            }
            observation.merge(rest);
        }
        self.amend(slot, run_lost, |episode| {
            let (ended_at, diagnosis) = (episode.alive_until(), episode.diagnosis_mut());
            let was_lagging = diagnosis.lagging_since(now, threshold);
            let was_behind = diagnosis.inputs_passed_at();
            diagnosis.update(*worker_id, *at, observation);
            if let Some(ended_at) = ended_at {
                diagnosis.forget_frontiers_unless_behind(ended_at, threshold);
            }
            let Lagged { recovered_at, mut longest_micros, .. } = diagnosis.lagged;
            if let Some(since) = was_behind.filter(|_| was_behind != diagnosis.inputs_passed_at()) {
                longest_micros = longest_micros.max(now.micros_since(since));
            }
            let recovered_at = was_lagging.map(|_| now).or(recovered_at);
            diagnosis.lagged = match diagnosis.lagging_since(now, threshold) {
                Some(_) => Lagged { since: was_lagging, recovered_at: None, longest_micros },
                None => Lagged { since: None, recovered_at, longest_micros },
            };
            episode.measure_diagnosis();
        });
        Some(())
    }

    pub(in crate::ledger) fn note_worker(
        &mut self,
        WorkerState { run, worker_id, at, silence }: &WorkerState,
    ) {
        let silences = self.state.replicas.get(run).map(|run| run.silent_workers.values());
        let was_degraded = self.state.silent_too_long(silences.into_iter().flatten(), *at);
        if let Some(run) = self.state.replicas.run(run).filter(|_| *worker_id < limits::WORKERS) {
            run.stepped_again_at = was_degraded.and(Some(*at)).or(run.stepped_again_at);
            run.silent_workers.remove(worker_id);
            if let Some(mut silence) = silence.clone() {
                let is_placed = |other: &&Silence| *other.whereabouts != Whereabouts::default();
                if run.silent_workers.values().filter(is_placed).nth(PLACED_WORKERS - 1).is_some() {
                    silence.whereabouts = Default::default();
                }
                run.silent_workers.insert(*worker_id, silence);
            }
        }
    }

    /// Brings the diagnosis of an episode that has just changed up to date. `was_live` and
    /// `is_live` say whether it has ended or reopened with that.
    #[inline(always)]
    pub(in crate::ledger) fn settle_diagnosis(
        &mut self,
        slot: Slot,
        was_live: bool,
        is_live: bool,
    ) {
        if was_live && !is_live {
            self.end_diagnosis(slot);
        }
        if self.store.pages.get(slot).diagnosis().is_some() {
            self.resolve_dependencies(slot);
            self.store_diagnosis(slot, was_live, is_live);
        }
    }

    /// Writes in what held it last.
    fn end_diagnosis(&mut self, slot: Slot) -> Option<()> {
        let (state, episode) = (&self.state, self.store.pages.get(slot));
        let run = state.replicas.get(&episode.run)?;
        if episode.diagnosis().is_none() && run.silent_workers.is_empty() {
            return None;
        }
        let at =
            run.alive_until().filter(|_| !episode.is_closed()).unwrap_or(episode.last_event_at());
        let surroundings = Surroundings { state, pages: &self.store.pages };
        let inferred = surroundings.with_inferred_blockers(episode);
        let diagnosis = self.store.pages.get_mut(slot).diagnosis_mut();
        if let Some(inferred) = inferred {
            *diagnosis = inferred;
        }
        diagnosis.forget_frontiers_unless_behind(at, state.settings.lag_threshold());
        diagnosis.end();
        Some(())
    }

    #[inline(never)]
    fn resolve_dependencies(&mut self, slot: Slot) {
        let episode = self.store.pages.get(slot);
        let resolve = |on: &Dependency| {
            let current = self.store.pages.get(self.store.current(&episode.run, &on.export_id)?);
            Some(Dependency { dataflow_id: Some(current.dataflow_id()), ..on.clone() })
        };
        let unresolved = episode.depends_on().iter().filter(|on| on.dataflow_id.is_none());
        let resolved: Vec<_> = unresolved.filter_map(resolve).collect();
        if !resolved.is_empty() {
            self.store.pages.get_mut(slot).diagnosis_mut().resolve(resolved);
        }
    }

    /// What is known at hydration and at the end goes to the journal, and nothing between.
    fn store_diagnosis(&mut self, slot: Slot, was_live: bool, is_live: bool) {
        let episode = self.store.pages.get_mut(slot);
        let is_hydrated = episode.hydrated_at().is_some();
        let is_routine = is_hydrated && !self.state.settings.keeps_history_of(episode);
        if is_routine {
            episode.diagnosis_mut().forget_profile();
            episode.measure_diagnosis();
        }
        let diagnosis = episode.diagnosis_mut();
        if !is_live && (diagnosis.is_empty() || is_routine && !diagnosis.has_blockers()) {
            return episode.forget_diagnosis();
        }
        let durable = if is_live { !Facts::changing(is_hydrated) } else { Facts::ALL };
        let diagnosis = episode.diagnosis_mut();
        if is_live && !was_live {
            // The silence was written in at its end, and the run's own record of it counts again.
            for worker in &mut diagnosis.workers {
                if let Some(mut blockers) = worker.blockers().map(<[_]>::to_vec) {
                    blockers.retain(|blocker| !blocker.cause.is_silence());
                    worker.set_blockers(blockers);
                }
            }
        }
        let is_due = !is_live || is_hydrated && diagnosis.has_changed(durable);
        if is_due && self.departures.is_some() {
            for change in diagnosis.take_changes(durable) {
                self.to_journal.push(Observed::of(episode, self.state.now, change));
            }
        }
    }
}

impl Observed {
    pub(super) fn of(
        episode: &Episode,
        at: Timestamp,
        (worker_id, observation): (u32, Observation),
    ) -> Self {
        Self { key: episode.key(), worker_id, at, observation, origin: Origin::Stored }
    }
}
