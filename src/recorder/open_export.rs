//! What the ledger's thread remembers of a handle that is not yet dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::gauge::Instants;
use super::pacing::Pacer;
use super::places::Annotator;
use crate::ledger::{EpisodeKey, Facts, Input, Observation, Observed, Origin, Stage, Timestamp};

#[derive(Debug)]
pub(super) struct OpenExport {
    pub key: EpisodeKey,
    worker_id: u32,
    /// How far the clock had been stepped at its installation. Later steps would count as its time.
    stepped: i64,
    /// Made at its first observation.
    pacer: Option<Box<Pacer>>,
    pub is_hydrated: bool,
    unplaced: Option<Box<Unplaced>>,
}

/// What was said before its operators' places were known, to be said again with them.
#[derive(Debug)]
struct Unplaced {
    observation: Observation,
    annotator: Arc<dyn Annotator>,
}

impl OpenExport {
    pub fn new(key: EpisodeKey, worker_id: u32, clock: &Clock) -> Self {
        Self {
            key,
            worker_id,
            stepped: clock.stepped,
            pacer: None,
            is_hydrated: false,
            unplaced: None,
        }
    }

    pub fn time(&self, at: Instant, clock: &Clock) -> Timestamp {
        (clock.at(at).micros() - (clock.stepped - self.stepped)).into()
    }

    pub fn pacer(&mut self) -> &mut Pacer {
        self.pacer.get_or_insert_default()
    }

    /// Dates an observation by `instants`, and hands it to the pacer.
    pub fn observe(
        &mut self,
        mut observation: Observation,
        instants: Instants,
        annotator: Option<Arc<dyn Annotator>>,
        clock: &Clock,
    ) {
        let time = |at: Instant| self.time(at, clock);
        for (blocker, since) in observation.blockers.iter_mut().flatten().zip(instants.blockers) {
            blocker.since = Some(time(since));
        }
        if let Some(frontier) = &mut observation.frontier {
            frontier.advanced_at = instants.advanced_at.map(time).or(frontier.advanced_at);
            frontier.inputs_passed_at =
                instants.inputs_passed_at.map(time).or(frontier.inputs_passed_at);
        }
        // Read first, so that nothing is missed if it becomes so meanwhile.
        let is_ready = annotator.as_ref().is_none_or(|annotator| annotator.is_ready());
        self.catch_up_on_places();
        if let Some(annotator) = annotator {
            annotator.annotate(&mut observation);
            if !is_ready {
                let new = || Box::new(Unplaced { observation: Observation::default(), annotator });
                let said = observation.clone().take(Facts::BLOCKERS | Facts::OPERATORS);
                self.unplaced.get_or_insert_with(new).observation.merge(said);
            }
        }
        self.pacer().add(observation);
    }

    pub fn awaits_places(&self) -> bool {
        self.unplaced.is_some()
    }

    /// What lacked its places, once they are known.
    pub fn take_placed(&mut self) -> Option<Observation> {
        let mut unplaced = self.unplaced.take_if(|unplaced| unplaced.annotator.is_ready())?;
        unplaced.annotator.annotate(&mut unplaced.observation);
        Some(unplaced.observation)
    }

    /// Hands that to the pacer, to go at once.
    pub fn catch_up_on_places(&mut self) {
        if let Some(observation) = self.take_placed() {
            self.pacer().add(observation);
            self.pacer().hurry();
        }
    }

    /// Adds the inputs for an observation, with the facts that keep changing apart from the rest.
    pub fn send(&self, mut observation: Observation, at: Timestamp, out: &mut Vec<Input>) {
        let changing = observation.take(Facts::changing(self.is_hydrated));
        for (observation, origin) in [(observation, Origin::Sender), (changing, Origin::Changing)] {
            if !observation.is_empty() {
                let (key, worker_id) = (self.key.clone(), self.worker_id);
                out.push(Input::Observe(Box::new(Observed {
                    key,
                    worker_id,
                    at,
                    observation,
                    origin,
                })));
            }
        }
    }

    /// Sends what is known just before `stage`, which ends its hydration, so that the two are stored
    /// together.
    pub fn send_before(
        &mut self,
        stage: Stage,
        occurred_at: Timestamp,
        resident_bytes: impl FnOnce() -> u64,
        out: &mut Vec<Input>,
    ) {
        self.catch_up_on_places();
        if let Some(unplaced) = &mut self.unplaced {
            unplaced.observation.blockers = None;
        }
        let Some(pacer) = &mut self.pacer else { return };
        pacer.note_memory(resident_bytes);
        if stage == Stage::Hydrated {
            pacer.clear_blockers();
        }
        let known = pacer.take(Duration::ZERO, false);
        pacer.hydrating_since = None;
        pacer.hurry();
        if let Some(known) = known {
            self.send(known, occurred_at.minus(Duration::from_micros(1)), out);
        }
    }
}
