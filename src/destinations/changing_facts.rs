//! Keeps the facts that keep changing out of an event file, but for their values at a drop.
//!
//! Each change is appended to a side file, which is replaced by the latest values once it has doubled.

use std::collections::BTreeMap;
use std::path::Path;

use crate::events::{SideFile, write_observation};
use crate::ledger::{
    Diagnosis, EpisodeKey, Event, Facts, Input, Observation, Observed, Origin, Timestamp,
};

/// A side file may always grow by this many bytes.
const SLACK: usize = 64 << 10;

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
    /// The lines that the file lacks.
    unwritten: String,
    /// How many bytes may yet be appended. `None` if the file is to be replaced.
    room: Option<usize>,
    /// The file has lines of an export that has been dropped since.
    has_dropped: bool,
}

impl ChangingFacts {
    pub fn new(events: &Path) -> Self {
        let (latest, unwritten, room, has_dropped) = Default::default();
        Self { file: SideFile::new(events), latest, unwritten, room, has_dropped }
    }

    pub fn add(&mut self, observed: &Observed) {
        let Observed { key, worker_id, at, observation, .. } = observed;
        let latest = self.latest.entry((key.clone(), *worker_id)).or_default();
        latest.diagnosis.update(*worker_id, *at, observation.clone());
        latest.at = *at;
        write_observation(&Input::Observe(Box::new(observed.clone())), &mut self.unwritten);
    }

    /// Forgets the worker's part in the export, and appends its last line if that tells something.
    pub fn note_dropped(&mut self, dropped: &Event, out: &mut String) {
        if let Some(((key, _), latest)) =
            self.latest.remove_entry(&(dropped.key(), dropped.worker_id))
        {
            latest.write(&key, is_telling, out);
            self.has_dropped = true;
        }
    }

    /// Failing to store these loses no event, and is passed over.
    pub fn store(&mut self) {
        let unwritten = std::mem::take(&mut self.unwritten);
        if !unwritten.is_empty() {
            self.room = self.room.and_then(|room| room.checked_sub(unwritten.len()));
            if self.room.is_none() || self.file.append(&unwritten).is_err() {
                self.replace();
            }
        }
    }

    /// Removes the file once no export is left.
    pub fn tidy(&mut self) {
        if self.has_dropped && self.latest.is_empty() {
            self.replace();
        }
    }

    fn replace(&mut self) {
        let mut lines = String::new();
        for ((key, _), latest) in &self.latest {
            latest.write(key, |_| true, &mut lines);
        }
        self.room = self.file.replace(&lines).ok().map(|()| lines.len() + SLACK);
        self.has_dropped = false;
    }
}

/// Whether it says more than that nothing held the export, and where a frontier of unknown lag was.
fn is_telling(observation: &Observation) -> bool {
    let mut rest = observation.clone();
    rest.blockers.take_if(|blockers| blockers.is_empty());
    rest.frontier.take_if(|frontier| !frontier.is_caught_up && frontier.inputs_passed_at.is_none());
    !rest.is_empty()
}
