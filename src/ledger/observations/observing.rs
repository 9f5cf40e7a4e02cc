//! Takes observations, and says when an episode's are worth storing.

use super::observation::{Observed, Origin, WorkerState};
use crate::ledger::episodes::pages::Slot;
use crate::ledger::health::blockers::Surroundings;
use crate::ledger::{Cause, Episode, Ledger, Limit, Observation, Receipt, Timestamp, limits};

impl Ledger {
    /// An observation of an episode that is not known says nothing, and is not odd: it may be late.
    pub(in crate::ledger) fn observe(
        &mut self,
        observed: &Observed,
        receipt: &mut Receipt,
    ) -> Option<()> {
        let Observed { run, export_id, dataflow_id, worker_id, at, observation, origin } = observed;
        let key = (run.clone(), export_id.clone(), *dataflow_id);
        if self.past.unfinished(&key).is_some() {
            self.open_run(run)?;
            self.recall(&key);
        }
        let run = self.state.replicas.get(run).filter(|_| *worker_id < limits::WORKERS)?;
        let (slot, run_lost) = (self.store.find(&run.id, export_id, *dataflow_id)?, !run.is_live());
        let (now, threshold) = (run.own_time(self.state.now), self.state.settings.lag_threshold());
        let (episode, mut observation) = (self.store.pages.get(slot), observation.clone());
        if episode.end.is_some() {
            // Whether it ended lagging has been decided.
            let is_late = *origin != Origin::Stored && episode.hydrated_at().is_some();
            observation.blockers.take_if(|_| is_late);
            observation.frontier = None;
        }
        // A full replica may replace a worker's frontier and blockers, which say whether it is ready.
        let is_known = episode.diagnosis().is_some_and(|own| own.knows(*worker_id));
        let grows = episode.end.is_none() && (!is_known || observation.operators.is_some());
        if grows && self.has_full_share(&episode.run) {
            let what = format!("an observation of {export_id} of {}", episode.run.replica);
            self.note_limit(Limit::LiveBytes, &what, receipt);
            observation.operators = None;
            if !is_known {
                return None;
            }
        }
        self.amend(slot, run_lost, |episode| {
            let diagnosis = episode.diagnosis_mut();
            let was_lagging = diagnosis.lagging_since(now, threshold);
            diagnosis.update(*worker_id, *at, observation);
            diagnosis.lagged = match diagnosis.lagging_since(now, threshold) {
                Some(_) => (was_lagging, None),
                None => (None, was_lagging.map(|_| now).or(diagnosis.lagged.1)),
            };
            episode.measure_diagnosis();
        });
        Some(())
    }

    pub(in crate::ledger) fn note_worker(
        &mut self,
        WorkerState { run, worker_id, at, silence }: &WorkerState,
    ) {
        let was_degraded =
            self.state.replicas.get(run).and_then(|run| self.state.silent_too_long(run, *at));
        if let Some(run) = self.state.replicas.run(run).filter(|_| *worker_id < limits::WORKERS) {
            run.stepped_again_at = was_degraded.and(Some(*at)).or(run.stepped_again_at);
            run.silent_workers.remove(worker_id);
            run.silent_workers.extend(silence.map(|silence| (*worker_id, silence)));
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

    /// Writes in what held it last: if it had not hydrated, or was lagging, or a worker was silent.
    fn end_diagnosis(&mut self, slot: Slot) -> Option<()> {
        let (state, episode) = (&self.state, self.store.pages.get(slot));
        let run = state.replicas.get(&episode.run)?;
        if episode.diagnosis().is_none() && run.silent_workers.is_empty() {
            return None;
        }
        let at =
            run.alive_until().filter(|_| !episode.is_closed()).unwrap_or(episode.last_event_at());
        let threshold = state.settings.lag_threshold();
        let was_held = episode.hydrated_at().is_none()
            || episode.diagnosis().is_some_and(|own| own.lagging_since(at, threshold).is_some())
            || !episode.is_closed() && state.silent_too_long(run, at).is_some();
        let surroundings = Surroundings { state, pages: &self.store.pages };
        let complete = was_held.then(|| surroundings.complete(episode)).flatten();
        let diagnosis = self.store.pages.get_mut(slot).diagnosis_mut();
        complete.into_iter().for_each(|complete| *diagnosis = complete);
        diagnosis.forget_gauges(was_held);
        Some(())
    }

    #[inline(never)]
    fn resolve_dependencies(&mut self, slot: Slot) {
        let episode = self.store.pages.get(slot);
        let named =
            episode.diagnosis().into_iter().flat_map(|own| own.depends_on.iter().enumerate());
        let found = named.filter(|(_, on)| on.dataflow_id.is_none()).filter_map(|(at, on)| {
            Some((
                at,
                self.store
                    .pages
                    .get(self.store.current(&episode.run, &on.export_id)?)
                    .dataflow_id(),
            ))
        });
        for (at, dataflow_id) in found.collect::<Vec<_>>() {
            self.store.pages.get_mut(slot).diagnosis_mut().depends_on[at].dataflow_id =
                Some(dataflow_id);
        }
    }

    /// What is known at hydration and at the end goes to the journal, and nothing between.
    fn store_diagnosis(&mut self, slot: Slot, was_live: bool, is_live: bool) {
        let episode = self.store.pages.get_mut(slot);
        let is_hydrated = episode.hydrated_at().is_some();
        let is_routine = is_hydrated && !self.state.settings.keeps_history_of(episode);
        if is_routine && is_live {
            episode.diagnosis_mut().forget_profile();
            episode.measure_diagnosis();
        }
        if !is_live && (is_routine || episode.diagnosis_mut().is_empty()) {
            return episode.forget_diagnosis();
        }
        let diagnosis = episode.diagnosis_mut();
        if is_live && !was_live {
            let all = diagnosis.workers.iter_mut().flat_map(|worker| &mut worker.blockers);
            all.for_each(|blockers| blockers.retain(|own| own.cause != Cause::WorkerSilent));
        }
        let is_due =
            !is_live || is_hydrated && diagnosis.workers.iter().any(|own| own.is_changed.1);
        if is_due && self.departures.is_some() {
            let changes = diagnosis.take_changes().into_iter();
            let changes =
                changes.map(|own| if is_live { episode.without_gauges(own) } else { own });
            self.to_journal.extend(changes.map(|own| Observed::of(episode, self.state.now, own)));
        }
    }
}

/// For a ledger that may die before its live episodes end.
#[cfg(feature = "sql")]
impl Ledger {
    /// What is known of them, and of their workers, that the journal does not have. Each observation
    /// is dated by its episode's hydration.
    pub(crate) fn live_observations(&self) -> Vec<crate::ledger::Input> {
        let mut all = Vec::new();
        for run in self.state.replicas.live_runs() {
            all.extend(run.silent_workers.iter().map(|(id, silence)| {
                let (run, at, silence) = (run.id.clone(), silence.since, Some(*silence));
                crate::ledger::Input::Worker(WorkerState { run, worker_id: *id, at, silence })
            }));
        }
        for episode in self.store.pages.iter().filter(|own| own.end.is_none()) {
            let (known, at) = (episode.diagnosis().into_iter(), episode.hydrated_at());
            let observed = |own| Box::new(Observed::of(episode, at.unwrap_or_default(), own));
            let observations = known.flat_map(|known| known.observations(at.is_none()));
            all.extend(observations.map(observed).map(crate::ledger::Input::Observe));
        }
        all
    }

    /// Takes one of those back, unless its episode has hydrated or ended since.
    pub(crate) fn restore_live(&mut self, input: &crate::ledger::Input) -> Option<()> {
        if let crate::ledger::Input::Observe(observed) = input {
            let Observed { run, export_id, dataflow_id, at, .. } = &**observed;
            let slot =
                self.store.find(&self.state.replicas.get(run)?.id, export_id, *dataflow_id)?;
            let episode = self.store.pages.get(slot);
            if episode.end.is_some() || episode.hydrated_at().unwrap_or_default() != *at {
                return None;
            }
        }
        self.apply(self.state.now, input);
        Some(())
    }
}

impl Episode {
    /// Leaves out of an observation what a live episode's next would replace.
    pub(in crate::ledger) fn without_gauges(
        &self,
        (id, mut own): (u32, Observation),
    ) -> (u32, Observation) {
        own.blockers.take_if(|_| self.end.is_none() && self.hydrated_at().is_some());
        (id, Observation { frontier: None, ..own })
    }
}

impl Observed {
    fn of(episode: &Episode, at: Timestamp, (worker_id, observation): (u32, Observation)) -> Self {
        let (run, export_id) = (episode.run.clone(), episode.export_id().into());
        Self {
            run,
            export_id,
            dataflow_id: episode.dataflow_id(),
            worker_id,
            at,
            observation,
            origin: Origin::Stored,
        }
    }
}
