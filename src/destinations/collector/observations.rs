//! Holds this process's latest observations, so that a collector which has none can have them all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::ledger::{
    Diagnosis, EpisodeKey, Facts, Input, Note, Observation, Observed, Origin, RunId, Timestamp,
    WorkerState,
};

const LATE: usize = 256;

/// About the size of its line.
fn text_bytes(observation: &Observation) -> usize {
    500 + 4 * observation.heap_bytes()
}

#[derive(Debug, Default)]
pub(super) struct Observations {
    by_episode: foldhash::HashMap<EpisodeKey, Diagnosis>,
    unsent: BTreeSet<EpisodeKey>,
    /// Each worker's state, by its run and its id.
    workers: BTreeMap<(Arc<RunId>, u32), WorkerState>,
    unsent_workers: BTreeSet<(Arc<RunId>, u32)>,
    /// The latest note of each kind for each run, oldest first.
    notes: Vec<Note>,
    has_unsent_notes: bool,
    /// Those that came after their episodes had been delivered, as a first one's places may. They are
    /// sent once.
    late: Vec<Observed>,
}

impl Observations {
    pub fn add(&mut self, Observed { key, worker_id, at, observation, .. }: &Observed) {
        let diagnosis = self.by_episode.entry(key.clone()).or_default();
        diagnosis.update(*worker_id, *at, observation.clone());
        self.unsent.insert(key.clone());
    }

    pub fn add_late(&mut self, observed: &Observed) {
        if self.late.len() < LATE {
            self.late.push(observed.clone());
        }
    }

    pub fn add_worker(&mut self, state: &WorkerState) {
        let worker = (state.run.clone(), state.worker_id);
        self.workers.insert(worker.clone(), state.clone());
        self.unsent_workers.insert(worker);
    }

    pub fn add_note(&mut self, note: Note) {
        let kind = |note: &Note| std::mem::discriminant(&note.news);
        self.notes.retain(|earlier| earlier.run != note.run || kind(earlier) != kind(&note));
        self.notes.push(note);
        self.has_unsent_notes = true;
    }

    pub fn remove(&mut self, key: &EpisodeKey) {
        if self.by_episode.remove(key).is_some() {
            self.unsent.remove(key);
        }
    }

    pub fn forget_runs(&mut self, runs: &[Arc<RunId>]) {
        self.notes.retain(|note| !runs.contains(&note.run));
        self.workers.retain(|(run, _), _| !runs.contains(run));
        self.unsent_workers.retain(|(run, _)| !runs.contains(run));
    }

    pub fn bytes(&self, key: &EpisodeKey) -> usize {
        self.by_episode.get(key).map_or(0, Diagnosis::bytes)
    }

    pub fn has_unsent(&self, key: &EpisodeKey) -> bool {
        self.unsent.contains(key)
    }

    pub fn is_sent(&self) -> bool {
        self.unsent.is_empty()
            && self.unsent_workers.is_empty()
            && !self.has_unsent_notes
            && self.late.is_empty()
    }

    /// Has all of it sent again.
    pub fn resend(&mut self) {
        for diagnosis in self.by_episode.values_mut() {
            diagnosis.set_changed(Facts::ALL);
        }
        self.unsent = self.by_episode.keys().cloned().collect();
        self.has_unsent_notes = !self.notes.is_empty();
        self.unsent_workers = self.workers.keys().cloned().collect();
    }

    /// Takes about `limit` bytes of what is unsent, for episodes that `is_known` to the collector.
    pub fn take(
        &mut self,
        now: Timestamp,
        limit: usize,
        is_known: impl Fn(&EpisodeKey) -> bool,
    ) -> (Vec<Input>, Vec<EpisodeKey>) {
        let workers = std::mem::take(&mut self.unsent_workers);
        let states = workers.iter().filter_map(|worker| self.workers.get(worker));
        let mut inputs: Vec<_> = states.cloned().map(Input::Worker).collect();
        if std::mem::take(&mut self.has_unsent_notes) {
            inputs.extend(self.notes.iter().cloned().map(Box::new).map(Input::Note));
        }
        let (mut bytes, mut keys) = (0, Vec::new());
        while bytes < limit
            && let Some(observed) = self.late.pop()
        {
            bytes += text_bytes(&observed.observation);
            inputs.push(Input::Observe(Box::new(observed)));
        }
        for key in self.unsent.iter().filter(|key| is_known(key)) {
            if bytes >= limit {
                break;
            }
            keys.push(key.clone());
            let Some(diagnosis) = self.by_episode.get_mut(key) else { continue };
            for (worker_id, observation) in diagnosis.take_changes(Facts::ALL) {
                bytes += text_bytes(&observation);
                let (key, origin) = (key.clone(), Origin::Sender);
                let observed = Observed { key, worker_id, at: now, observation, origin };
                inputs.push(Input::Observe(Box::new(observed)));
            }
        }
        for key in &keys {
            self.unsent.remove(key);
        }
        (inputs, keys)
    }
}
