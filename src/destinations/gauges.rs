//! Keeps an event file's frontiers out of it, but for what held an export when it was dropped.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::events::{GaugeFile, write_observation};
use crate::ledger::{Diagnosis, Event, Input, Observation, Observed, Origin, RunId, Timestamp};

/// A run, an export id, a dataflow id and a worker.
type Key = (Arc<RunId>, Arc<str>, u64, u32);

pub(super) struct Gauges {
    file: GaugeFile,
    latest: BTreeMap<Key, (Timestamp, Diagnosis)>,
    has_changed: bool,
}

impl Gauges {
    pub fn new(events: &Path) -> Self {
        Self { file: GaugeFile::new(events), latest: BTreeMap::new(), has_changed: false }
    }

    pub fn add(&mut self, own: &Observed) {
        let key = (own.run.clone(), own.export_id.clone(), own.dataflow_id, own.worker_id);
        let (at, latest) = self.latest.entry(key).or_default();
        latest.update(own.worker_id, own.at, own.observation.clone());
        (*at, self.has_changed) = (own.at, true);
    }

    /// Forgets the worker's part in the export, and appends its line if that is a diagnosis.
    pub fn note_dropped(&mut self, own: &Event, out: &mut String) {
        let key = (own.run.clone(), own.export_id.clone(), own.dataflow_id, own.worker_id);
        if let Some(latest) = self.latest.remove(&key) {
            write(&key, &latest, is_diagnosis, out);
            self.has_changed = true;
        }
    }

    /// Failing to store these loses no event, and is passed over.
    pub fn store(&mut self) {
        if std::mem::take(&mut self.has_changed) {
            let mut lines = String::new();
            self.latest.iter().for_each(|(key, latest)| write(key, latest, |_| true, &mut lines));
            let _ = self.file.replace(&lines);
        }
    }
}

fn is_diagnosis(Observation { blockers, frontier, .. }: &Observation) -> bool {
    blockers.as_ref().is_some_and(|all| !all.is_empty())
        || frontier.as_ref().is_some_and(|own| own.is_caught_up || own.inputs_passed_at.is_some())
}

fn write(
    (run, export_id, dataflow_id, _): &Key,
    (at, latest): &(Timestamp, Diagnosis),
    is_wanted: fn(&Observation) -> bool,
    out: &mut String,
) {
    for (worker_id, observation) in latest.observations(false).filter(|own| is_wanted(&own.1)) {
        let (run, export_id, dataflow_id) = (run.clone(), export_id.clone(), *dataflow_id);
        let (at, origin) = (*at, Origin::Gauge);
        let observed = Observed { run, export_id, dataflow_id, worker_id, at, observation, origin };
        write_observation(&Input::Observe(Box::new(observed)), out);
    }
}
