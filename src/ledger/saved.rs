//! What a checkpoint saves of a ledger, and how it is put back. The format is not known here.

use std::sync::Arc;

pub(crate) use super::episodes::additions::Loss;
pub(crate) use super::episodes::episode::End;
pub(crate) use super::episodes::predecessors::OpenPredecessors;
pub(crate) use super::episodes::stage_times::{Presence, WorkerStages};
pub(crate) use super::retention::past::Past;
pub(crate) use super::retention::summary::{Histogram, Period};
pub(crate) use super::runs::jumps::Jump;
pub(crate) use super::runs::roster::{Awaited, Kept, Reason, Roster};
pub(crate) use super::runs::run::{Process, Replica, Status};
pub(crate) use super::state::State;
pub(crate) use super::values::note::Notes;
use super::{Details, Episode, Facts, Ledger, Observation, Population, RunId, Snapshot, Stage};

/// All of a ledger at one instant.
pub(crate) struct SavedLedger {
    pub snapshot: Snapshot,
    pub past: Past,
}

/// An episode, apart from its run and its layout in memory.
pub(crate) struct SavedEpisode<'a> {
    pub export_id: &'a str,
    pub dataflow_id: u64,
    pub name: Option<&'a str>,
    pub details: Option<&'a str>,
    pub population: Population,
    pub superseded: bool,
    /// Zero if no sender gave their number.
    pub declared_workers: u16,
    pub workers: Vec<WorkerStages>,
    /// The `details` of these workers' rows for a stage, where they differ from the episode's.
    pub row_details: Vec<(Stage, &'a str, Vec<u16>)>,
    pub end: Option<End>,
    pub loss: Option<Loss>,
    pub observations: Vec<(u32, Observation)>,
    pub has_left: bool,
}

impl Episode {
    pub(crate) fn save(&self) -> SavedEpisode<'_> {
        let additions = self.additions.iter().flat_map(|additions| &additions.rows);
        let durable = match self.end {
            Some(_) => Facts::ALL,
            None => !Facts::changing(self.hydrated_at().is_some()),
        };
        SavedEpisode {
            export_id: self.export_id(),
            dataflow_id: self.dataflow_id(),
            name: self.name(),
            details: self.details(),
            population: self.population(),
            superseded: self.superseded,
            declared_workers: self.declared,
            workers: self.workers().collect(),
            row_details: additions
                .map(|row| (row.stage, row.details.as_str(), row.workers.clone()))
                .collect(),
            end: self.end,
            loss: self.loss(),
            observations: self.observations(durable).collect(),
            has_left: self.has_left,
        }
    }
}

impl SavedEpisode<'_> {
    pub fn into_episode(self, run: Arc<RunId>) -> Episode {
        let (id, name) = (self.export_id, self.name.unwrap_or_default());
        let mut episode = Episode::new(run, id, self.dataflow_id, self.population);
        episode.text = [id, name, self.details.unwrap_or_default()].concat().into();
        episode.name_end = (id.len() + name.len()) as u16;
        (episode.superseded, episode.declared) = (self.superseded, self.declared_workers);
        for (stage, details, workers) in self.row_details {
            let details = Details::from_canonical(details);
            episode.additions.get_or_insert_default().add(stage, details, &workers);
        }
        for worker in self.workers {
            episode.update(&WorkerStages::default(), worker);
        }
        (episode.end, episode.has_left) = (self.end, self.has_left);
        episode.set_loss(self.loss);
        for (worker, observation) in self.observations {
            let (at, diagnosis) = (episode.installed_at(), episode.diagnosis_mut());
            diagnosis.update(worker, at, observation);
            diagnosis.set_changed(Facts::NONE);
        }
        episode.measure_diagnosis();
        if self.end.is_some() {
            episode.pack();
        }
        episode
    }
}

impl Ledger {
    pub(crate) fn save(&self) -> SavedLedger {
        SavedLedger { snapshot: self.snapshot(), past: self.past.clone() }
    }

    /// Puts an episode back and counts it, once the [`State`] is back. `None` if its run is not.
    pub(crate) fn restore(&mut self, run: &RunId, saved: SavedEpisode) -> Option<()> {
        let run = self.state.replicas.run(run)?;
        run.episodes += 1;
        let episode = saved.into_episode(run.id.clone());
        self.insert(episode);
        Some(())
    }

    /// Has the next step work out anew what falls due when.
    pub(crate) fn finish_restoring(&mut self) {
        self.due = self.state.now;
    }
}
