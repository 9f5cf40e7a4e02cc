//! Keeps the facts that keep changing out of an event file, but for their values at a drop.

use std::collections::BTreeMap;
use std::path::Path;

use crate::events::{SideFile, write_observation};
use crate::ledger::{
    Diagnosis, EpisodeKey, Event, Facts, Input, NOTICEABLE, Observation, Observed, Origin,
    Timestamp,
};

/// What one worker has last said of one episode, and when.
#[derive(Default)]
struct LastSaid {
    at: Timestamp,
    diagnosis: Diagnosis,
}

impl LastSaid {
    fn write(&self, key: &EpisodeKey, is_wanted: fn(&Observation) -> bool, out: &mut String) {
        for (worker_id, observation) in self.diagnosis.observations(Facts::ALL) {
            if is_wanted(&observation) {
                let (key, origin) = (key.clone(), Origin::Changing);
                let observed = Observed { key, worker_id, at: self.at, observation, origin };
                write_observation(&Input::Observe(Box::new(observed)), out);
            }
        }
    }
}

pub(super) struct ChangingFacts {
    file: SideFile,
    /// By episode and worker.
    latest: BTreeMap<(EpisodeKey, u32), LastSaid>,
    has_changed: bool,
    is_urgent: bool,
}

impl ChangingFacts {
    pub fn new(events: &Path) -> Self {
        Self {
            file: SideFile::new(events),
            latest: BTreeMap::new(),
            has_changed: false,
            is_urgent: false,
        }
    }

    pub fn add(&mut self, Observed { key, worker_id, at, observation, .. }: &Observed) {
        let wallclock = observation.frontier.as_ref().and_then(|frontier| frontier.wallclock);
        let latest = self.latest.entry((key.clone(), *worker_id)).or_insert_with(|| {
            self.is_urgent |= wallclock.is_some_and(|time| time.plus(NOTICEABLE) < *at);
            LastSaid::default()
        });
        latest.diagnosis.update(*worker_id, *at, observation.clone());
        (latest.at, self.has_changed) = (*at, true);
    }

    /// Whether an export's first frontier is behind the time of day, and is not stored yet.
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    /// Forgets the worker's part in the export, and appends its last line if that tells something.
    pub fn note_dropped(&mut self, dropped: &Event, out: &mut String) {
        if let Some(((key, _), latest)) =
            self.latest.remove_entry(&(dropped.key(), dropped.worker_id))
        {
            latest.write(&key, is_telling, out);
            self.has_changed = true;
        }
    }

    /// Failing to store these loses no event, and is passed over.
    pub fn store(&mut self) {
        self.is_urgent = false;
        if std::mem::take(&mut self.has_changed) {
            let mut lines = String::new();
            for ((key, _), latest) in &self.latest {
                latest.write(key, |_| true, &mut lines);
            }
            let _ = self.file.replace(&lines);
        }
    }
}

/// Whether it says more than that nothing held the export, and where a frontier of unknown lag was.
fn is_telling(observation: &Observation) -> bool {
    let mut rest = observation.clone();
    rest.blockers.take_if(|blockers| blockers.is_empty());
    rest.frontier.take_if(|frontier| !frontier.is_caught_up && frontier.inputs_passed_at.is_none());
    !rest.is_empty()
}
