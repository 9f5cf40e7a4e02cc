//! Holds this process's latest observations, so that a collector which has none can have them all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::ledger::{Diagnosis, Input, Observed, Origin, RunId, Timestamp, WorkerState};

pub(super) type Key = (Arc<RunId>, Arc<str>, u64);

#[derive(Debug, Default)]
pub(super) struct Observations {
    by_episode: foldhash::HashMap<Key, Diagnosis>,
    unsent: BTreeSet<Key>,
    /// Each worker's state, and whether that is still to be sent.
    workers: BTreeMap<(Arc<RunId>, u32), (WorkerState, bool)>,
}

impl Observations {
    pub fn add(
        &mut self,
        Observed { run, export_id, dataflow_id, worker_id, at, observation, .. }: &Observed,
    ) {
        let key = (run.clone(), export_id.clone(), *dataflow_id);
        self.by_episode.entry(key.clone()).or_default().update(
            *worker_id,
            *at,
            observation.clone(),
        );
        self.unsent.insert(key);
    }

    pub fn add_worker(&mut self, state: &WorkerState) {
        self.workers.insert((state.run.clone(), state.worker_id), (state.clone(), true));
    }

    pub fn remove(&mut self, key: &Key) {
        if self.by_episode.remove(key).is_some() {
            self.unsent.remove(key);
        }
    }

    pub fn forget_runs(&mut self, runs: &[Arc<RunId>]) {
        self.workers.retain(|(run, _), _| !runs.contains(run));
    }

    pub fn bytes(&self, key: &Key) -> usize {
        self.by_episode.get(key).map_or(0, Diagnosis::bytes)
    }

    pub fn has_unsent(&self, key: &Key) -> bool {
        self.unsent.contains(key)
    }

    pub fn is_sent(&self) -> bool {
        self.unsent.is_empty() && self.workers.values().all(|(_, is_unsent)| !is_unsent)
    }

    /// Has all of it sent again.
    pub fn resend(&mut self) {
        self.by_episode.values_mut().for_each(|diagnosis| diagnosis.mark_all(true));
        self.unsent = self.by_episode.keys().cloned().collect();
        self.workers.values_mut().for_each(|(_, is_unsent)| *is_unsent = true);
    }

    /// Takes about `limit` bytes of what is unsent, for episodes that `is_known` to the collector.
    pub fn take(
        &mut self,
        now: Timestamp,
        limit: usize,
        is_known: impl Fn(&Key) -> bool,
    ) -> (Vec<Input>, Vec<Key>) {
        let workers = self.workers.values_mut().filter(|(_, is_unsent)| *is_unsent);
        let mut inputs: Vec<_> = workers
            .map(|(state, is_unsent)| {
                *is_unsent = false;
                Input::Worker(state.clone())
            })
            .collect();
        let (mut bytes, by_episode) = (0, &mut self.by_episode);
        let fits = |key: &&Key| {
            let has_room = bytes < limit;
            // As text, an observation is about eight times its size here.
            bytes += 8 * by_episode.get(*key).map_or(0, Diagnosis::bytes);
            has_room
        };
        let keys: Vec<_> =
            self.unsent.iter().filter(|key| is_known(key)).take_while(fits).cloned().collect();
        for key @ (run, export_id, dataflow_id) in &keys {
            self.unsent.remove(key);
            for (worker_id, observation) in
                by_episode.get_mut(key).map(Diagnosis::take_changes).unwrap_or_default()
            {
                let (run, export_id, dataflow_id) = (run.clone(), export_id.clone(), *dataflow_id);
                inputs.push(Input::Observe(Box::new(Observed {
                    run,
                    export_id,
                    dataflow_id,
                    worker_id,
                    at: now,
                    observation,
                    origin: Origin::Sender,
                })));
            }
        }
        (inputs, keys)
    }
}
