//! Gives and takes back what is known of live episodes and is not in the journal, for a ledger that
//! may die before they end.

use foldhash::{HashMap, HashSet};

use super::observed::{Observed, WorkerState};
use crate::ledger::episodes::pages::Slot;
use crate::ledger::{Episode, EpisodeKey, Facts, Input, Ledger, Observation, Timestamp};

/// What has been observed of live episodes since they were last stored.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// By episode and worker: the facts, and the time of the earliest new sample.
    observed: HashMap<(EpisodeKey, u32), (Facts, Timestamp)>,
    /// What was stored of these lapses when they hydrate.
    unhydrated: HashSet<EpisodeKey>,
}

impl Changes {
    /// Notes that `facts` of the observation are to be stored.
    pub fn note(&mut self, Observed { key, worker_id, observation, .. }: &Observed, facts: Facts) {
        let entry = self.observed.entry((key.clone(), *worker_id));
        let (noted, samples_from) = entry.or_insert((Facts::NONE, Timestamp::MAX));
        *noted |= facts;
        for point in observation.samples.points() {
            *samples_from = point.from.min(*samples_from);
        }
    }

    /// How many workers' observations wait.
    pub fn count(&self) -> usize {
        self.observed.len()
    }

    /// Lets go of those, since all is to be stored again.
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    /// All that is known and `wanted`.
    pub fn take_all(&mut self, ledger: &Ledger, wanted: fn(&Episode) -> Facts) -> Vec<Input> {
        self.forget();
        let mut inputs = Vec::new();
        for episode in ledger.store.pages.iter().filter(|episode| episode.end.is_none()) {
            for observation in episode.observations(unjournalled(episode) & wanted(episode)) {
                self.give(episode, observation, &mut inputs);
            }
        }
        inputs
    }

    /// As much of that as has changed.
    pub fn take(&mut self, ledger: &Ledger, wanted: fn(&Episode) -> Facts) -> Vec<Input> {
        let live = |key: &EpisodeKey| Some(&**ledger.store.pages.get(ledger.live_slot(key)?));
        let (mut inputs, mut hydrated) = (Vec::new(), Vec::new());
        self.unhydrated.retain(|key| {
            hydrated.extend(live(key).filter(|episode| episode.hydrated_at().is_some()));
            live(key).is_some_and(|episode| episode.hydrated_at().is_none())
        });
        for episode in hydrated {
            for observation in episode.observations(unjournalled(episode) & wanted(episode)) {
                self.give(episode, observation, &mut inputs);
            }
        }
        for ((key, worker_id), (facts, samples_from)) in std::mem::take(&mut self.observed) {
            let Some(episode) = live(&key) else { continue };
            let facts = facts & unjournalled(episode) & wanted(episode);
            let known = episode.diagnosis().and_then(|it| it.observation_of(worker_id, facts));
            if let Some(mut observation) = known {
                observation.samples.keep_from(samples_from);
                self.give(episode, (worker_id, observation), &mut inputs);
            }
        }
        inputs
    }

    /// Each observation is dated by its episode's hydration.
    fn give(&mut self, episode: &Episode, said: (u32, Observation), inputs: &mut Vec<Input>) {
        if said.1.is_empty() {
            return;
        }
        if episode.hydrated_at().is_none() {
            self.unhydrated.insert(episode.key());
        }
        let at = episode.hydrated_at().unwrap_or_default();
        inputs.push(Input::Observe(Box::new(Observed::of(episode, at, said))));
    }
}

fn unjournalled(episode: &Episode) -> Facts {
    if episode.hydrated_at().is_some() { Facts::changing(true) } else { Facts::ALL }
}

impl Ledger {
    fn live_slot(&self, key: &EpisodeKey) -> Option<Slot> {
        let run = &self.state.replicas.get(&key.run)?.id;
        let slot = self.store.look_up(run, &key.export_id, key.dataflow_id)?;
        self.store.pages.get(slot).end.is_none().then_some(slot)
    }

    /// The workers of live runs that are silent.
    pub(crate) fn live_silences(&self) -> Vec<Input> {
        let mut inputs = Vec::new();
        for run in self.state.replicas.live_runs() {
            inputs.extend(run.silent_workers.iter().map(|(id, silence)| {
                let (run, at, silence) = (run.id.clone(), silence.since, Some(silence.clone()));
                Input::Worker(WorkerState { run, worker_id: *id, at, silence })
            }));
        }
        inputs
    }

    /// Takes back what was stored, but no observation whose episode has hydrated or ended since.
    pub(crate) fn restore_live(&mut self, input: &Input) -> Option<()> {
        if let Input::Observe(observed) = input {
            let episode = self.store.pages.get(self.live_slot(&observed.key)?);
            if episode.hydrated_at().is_none() != (observed.at == Timestamp::default()) {
                return None;
            }
        }
        self.apply(self.state.now, input);
        Some(())
    }

    /// The ledger was killed, so a later word may be lost of any frontier that a sender gave.
    pub(crate) fn doubt_frontiers(&mut self) {
        let runs = self.state.replicas.live_runs().filter(|run| !run.in_process);
        for run in Vec::from_iter(runs.map(|run| run.id.clone())) {
            for slot in self.store.open_of_run(&run) {
                if self.store.pages.get(slot).diagnosis().is_some() {
                    self.store.pages.get_mut(slot).diagnosis_mut().doubt_frontiers();
                }
            }
        }
    }
}
