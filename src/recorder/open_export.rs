//! What the ledger's thread remembers of a handle that is not yet dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::gauge::Instants;
use super::pacing::Pacer;
use super::places::Annotator;
use super::usage::counters::Counters;
use super::usage::window::Window;
use crate::ledger::{EpisodeKey, Facts, Input, Observation, Observed, Origin, Stage, Timestamp};

#[derive(Debug)]
pub(super) struct OpenExport {
    pub key: EpisodeKey,
    worker_id: u32,
    /// How far the clock had been stepped at its installation. Later steps would count as its time.
    stepped: i64,
    /// Made at its first observation.
    pacer: Option<Box<Pacer>>,
    /// The time of its latest observation.
    said_at: Timestamp,
    is_hydrated: bool,
    is_dropped: bool,
    /// Both are set once its dataflow is counted.
    pub window: Option<Box<Window>>,
    counted_from: Option<Instant>,
    /// Its window need not be read until then, while its dataflow's stirs stay at this count.
    pub rest: Option<(Instant, u32)>,
    /// This worker is to send its dataflow's graph, and has not.
    pub owes_graph: bool,
    /// It has sent the channels, and not yet where their operators were built.
    owes_sites: bool,
    /// It is transient, and nothing has been sent of its counters.
    pub may_be_routine: bool,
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
            said_at: Timestamp::MIN,
            is_hydrated: false,
            is_dropped: false,
            window: None,
            counted_from: None,
            rest: None,
            owes_graph: false,
            owes_sites: false,
            may_be_routine: false,
            unplaced: None,
        }
    }

    pub fn time(&self, at: Instant, clock: &Clock) -> Timestamp {
        (clock.at(at).micros() - (clock.stepped - self.stepped)).into()
    }

    pub fn pacer(&mut self) -> &mut Pacer {
        self.pacer.get_or_insert_default()
    }

    pub fn note_stage(&mut self, stage: Stage, at: Timestamp) {
        self.is_hydrated |= stage == Stage::Hydrated;
        self.is_dropped |= stage == Stage::Dropped;
        if let Some(window) = self.window.as_mut().filter(|_| stage == Stage::Hydrated) {
            window.note_hydrated(at);
            self.rest = None;
        }
    }

    /// For a dataflow that was built `at`.
    pub fn count_with(&mut self, counters: Arc<dyn Counters>, at: Instant, clock: &Clock) {
        let built_at = self.time(at, clock);
        (self.window, self.counted_from) = (Some(Window::new(counters, built_at).into()), Some(at));
        if self.is_hydrated {
            self.note_stage(Stage::Hydrated, built_at);
        }
    }

    /// Whether it is transient, and too young to be worth reading.
    pub fn is_fleeting(&self, now: Instant, tick: Duration) -> bool {
        self.may_be_routine && self.counted_from.is_some_and(|from| now - from < tick / 2)
    }

    /// Adds what its window has to `observation`. If that lacks its places, returns what will have them.
    pub fn add_activity(
        &mut self,
        tick: Duration,
        observation: &mut Observation,
    ) -> Option<Arc<dyn Annotator>> {
        let window = self.window.as_ref()?;
        let annotator = window.counters.annotator();
        let is_ready = annotator.is_ready();
        observation.merge(window.observation(tick));
        if std::mem::take(&mut self.owes_graph) {
            observation.channels = window.counters.channels();
            self.owes_sites = true;
        }
        self.annotate(observation, &*annotator, is_ready);
        observation.bound();
        self.may_be_routine = false;
        (!is_ready).then_some(annotator)
    }

    /// `is_ready` is what the annotator said beforehand.
    fn annotate(
        &mut self,
        observation: &mut Observation,
        annotator: &dyn Annotator,
        is_ready: bool,
    ) {
        annotator.annotate(observation);
        if is_ready && std::mem::take(&mut self.owes_sites) {
            observation.sites = annotator.sites();
        }
    }

    /// Hands its last activity to the pacer, and lets go of its counters.
    pub fn close_window(&mut self, clock: &Clock, tick: Duration) {
        let (now, is_fleeting) =
            (self.time(Instant::now(), clock), self.is_fleeting(Instant::now(), tick));
        if let Some(window) = self.window.as_mut().filter(|_| !is_fleeting) {
            window.read_last(now, tick);
            let mut last = Observation::default();
            let unplaced = self.add_activity(tick, &mut last);
            self.observe(last, Instants::default(), unplaced, clock);
        }
        self.window = None;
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
        for (progress, since) in observation.loops.iter_mut().flatten().zip(instants.loops) {
            progress.since = Some(time(since));
        }
        if let Some((window, frontier)) = self.window.as_mut().zip(observation.frontier.as_ref()) {
            window.note_frontier(frontier);
            self.rest = None;
        }
        // Read first, so that nothing is missed if it becomes so meanwhile.
        let is_ready = annotator.as_ref().is_none_or(|annotator| annotator.is_ready());
        self.catch_up_on_places();
        if let Some(annotator) = annotator {
            self.annotate(&mut observation, &*annotator, is_ready);
            if !is_ready {
                let new = || Box::new(Unplaced { observation: Observation::default(), annotator });
                let said = observation.copy(Facts::PLACED);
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
        self.annotate(&mut unplaced.observation, &*unplaced.annotator, true);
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
    ///
    /// It is dated after the last one, since a replay goes by time. A stage is dated by its worker, so
    /// what goes with it may have an `at` before that of something older.
    pub fn send(&mut self, mut observation: Observation, at: Timestamp, out: &mut Vec<Input>) {
        let at = at.max(self.said_at.plus(Duration::from_micros(1)));
        let changing =
            if self.is_dropped { Facts::NONE } else { Facts::changing(self.is_hydrated) };
        let changing = observation.take(changing);
        for (observation, origin) in [(observation, Origin::Sender), (changing, Origin::Changing)] {
            if !observation.is_empty() {
                self.said_at = at;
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
