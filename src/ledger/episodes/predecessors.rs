//! Remembers which superseded episodes still wait for a worker to move on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::ledger::{Episode, RunId, Stage};

/// The superseded episodes of one id that some worker may still run. Never empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct OpenPredecessors {
    pub open: BTreeSet<u64>,
    /// The newest dataflow that each worker has installed under this id.
    pub newest: BTreeMap<u16, u64>,
}

impl OpenPredecessors {
    /// Notes an installation, and gives the dataflows that the worker thereby leaves behind.
    ///
    /// Each is given once per worker, so a stuck worker does not make reuse slower for the rest.
    pub fn install(&mut self, worker: u16, dataflow_id: u64) -> Vec<u64> {
        let newest = self.newest.entry(worker).or_default();
        let from = std::mem::replace(newest, dataflow_id.max(*newest)).min(dataflow_id);
        self.open.range(from..dataflow_id).copied().collect()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PredecessorsById(pub BTreeMap<(Arc<RunId>, Arc<str>), Arc<OpenPredecessors>>);

impl PredecessorsById {
    pub fn get(&mut self, run: &Arc<RunId>, id: &Arc<str>) -> Option<&mut OpenPredecessors> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get_mut(&(run.clone(), id.clone())).map(Arc::make_mut)
    }

    /// Adds a superseded episode that is open. `current` is its id's current episode.
    pub fn add(&mut self, episode: &Episode, current: Option<&Episode>) -> &OpenPredecessors {
        let key = (episode.run.clone(), episode.export_id().into());
        let predecessors = Arc::make_mut(self.0.entry(key).or_insert_with(|| {
            let installed = current.into_iter().flat_map(|current| {
                let workers = current.workers().filter(|worker| worker.has(Stage::Installed));
                workers.map(|worker| (worker.id, current.dataflow_id()))
            });
            Arc::new(OpenPredecessors { open: BTreeSet::new(), newest: installed.collect() })
        }));
        predecessors.open.insert(episode.dataflow_id());
        predecessors
    }

    pub fn remove(&mut self, episode: &Episode) {
        if !episode.superseded || self.0.is_empty() {
            return;
        }
        let key = (episode.run.clone(), episode.export_id().into());
        if let Some(predecessors) = self.0.get_mut(&key).map(Arc::make_mut) {
            predecessors.open.remove(&episode.dataflow_id());
            if predecessors.open.is_empty() {
                self.0.remove(&key);
            }
        }
    }
}
