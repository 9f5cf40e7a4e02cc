//! The reading end of a worker's queue: turns its records into inputs, on the ledger's thread.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::gauge::{Gauge, Instants};
use super::pacing::{Pacer, is_growth};
use super::queue::{Extra, Queue, Record};
use super::run::RunSlot;
use super::watchdog::Watchdog;
use crate::ledger::{
    Details, Event, Input, Observation, Observed, Origin, RunId, Settings, Stage, Timestamp,
    WorkerState,
};

/// What the drains of one turn share.
pub(super) struct Turn<'a> {
    pub clock: &'a Clock,
    pub settings: &'a Settings,
    /// Nothing may wait for its tick.
    pub is_flushing: bool,
    pub resident_bytes: LazyCell<Option<u64>>,
    /// The runs for whose process a drain has spoken.
    pub spoken_for: Vec<Arc<RunId>>,
}

/// A handle that is not yet dropped.
#[derive(Debug)]
struct Open {
    export_id: Arc<str>,
    dataflow_id: u64,
    /// How far the clock had been stepped at its installation. Later steps would count as its time.
    stepped: i64,
    pacer: Option<Box<Pacer>>,
    is_hydrated: bool,
}

impl Open {
    fn time(&self, at: Instant, clock: &Clock) -> Timestamp {
        (clock.at(at).micros() - (clock.stepped - self.stepped)).into()
    }

    /// The inputs for an observation, with its gauges apart from the rest.
    fn observed(
        &self,
        (run, worker_id): (&Arc<RunId>, u32),
        at: Timestamp,
        mut rest: Observation,
    ) -> impl Iterator<Item = Input> {
        let (frontier, blockers) =
            (rest.frontier.take(), rest.blockers.take_if(|_| self.is_hydrated));
        let gauges = Observation { frontier, blockers, ..Default::default() };
        let parts = [(rest, Origin::Sender), (gauges, Origin::Gauge)].into_iter();
        parts.filter(|part| part.0 != Observation::default()).map(move |(observation, origin)| {
            let (run, export_id, dataflow_id) =
                (run.clone(), self.export_id.clone(), self.dataflow_id);
            Input::Observe(Box::new(Observed {
                run,
                export_id,
                dataflow_id,
                worker_id,
                at,
                observation,
                origin,
            }))
        })
    }

    fn add(&mut self, mut observation: Observation, instants: Instants, clock: &Clock) {
        let time = |at: Option<Instant>| at.map(|at| self.time(at, clock));
        let blockers = observation.blockers.iter_mut().flatten().zip(instants.blockers);
        blockers.for_each(|(blocker, since)| blocker.since = time(Some(since)));
        if let Some(own) = &mut observation.frontier {
            own.advanced_at = time(instants.advanced_at).or(own.advanced_at);
            own.inputs_passed_at = time(instants.inputs_passed_at).or(own.inputs_passed_at);
        }
        self.pacer.get_or_insert_default().add(observation);
    }
}

#[derive(Debug)]
pub(super) struct Drain {
    queue: Arc<Queue>,
    pub run: Arc<RunSlot>,
    pub worker_id: u32,
    pub workers: u32,
    pub announced: bool,
    pub watchdog: Option<Watchdog>,
    spare: Vec<Record>,
    open: foldhash::HashMap<u64, Open>,
    /// The handles whose pacer may have something to say.
    active: BTreeSet<u64>,
    /// The diagnosed handles that have yet to hydrate, and a size of the process that all have seen.
    hydrating: (BTreeSet<u64>, u64),
    /// By handle, and when they were last read.
    gauges: (BTreeMap<u64, Arc<dyn Gauge>>, Option<Instant>),
}

impl Drain {
    pub fn new(queue: Arc<Queue>, run: Arc<RunSlot>, worker_id: u32, workers: u32) -> Self {
        let (announced, watchdog, spare, open, active, hydrating, gauges) = Default::default();
        Self {
            queue,
            run,
            worker_id,
            workers,
            announced,
            watchdog,
            spare,
            open,
            active,
            hydrating,
            gauges,
        }
    }

    /// Whether nothing can ever be pushed again.
    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.queue) == 1
    }

    pub fn has_open_exports(&self) -> bool {
        !self.open.is_empty()
    }

    /// How many exports its full queue has turned away.
    pub fn refused(&self) -> u64 {
        self.queue.refused.load(Relaxed)
    }

    /// Moves everything recorded so far to `out`, and the observations that are due.
    pub fn take(&mut self, run: &Arc<RunId>, turn: &mut Turn, out: &mut Vec<Input>) {
        let mut records = self.queue.take(std::mem::take(&mut self.spare));
        if self.watchdog.is_none() {
            self.watchdog = self.queue.vitals.get().cloned().map(Watchdog::new);
        }
        if let Some(silence) =
            self.watchdog.as_mut().and_then(|own| own.look(turn.settings, turn.clock))
        {
            let (run, worker_id, at) = (run.clone(), self.worker_id, turn.clock.now());
            out.push(Input::Worker(WorkerState { run, worker_id, at, silence }));
        }
        records.drain(..).for_each(|record| _ = self.read(record, run, turn, out));
        self.spare = records;
        if !self.gauges.0.is_empty() {
            self.read_gauges(turn);
        }
        if !self.active.is_empty() || !self.hydrating.0.is_empty() {
            self.pace(run, turn, out);
        }
    }

    fn read_gauges(&mut self, turn: &Turn) {
        let (now, (gauges, read_at)) = (Instant::now(), &mut self.gauges);
        if !turn.is_flushing && read_at.is_some_and(|at| now - at < turn.settings.interval() / 8) {
            return;
        }
        *read_at = Some(now);
        for (handle, frontier) in
            gauges.iter().filter_map(|(handle, own)| Some((handle, own.take()?)))
        {
            let Some(open) = self.open.get_mut(handle) else { continue };
            let observation = Observation { frontier: Some(frontier), ..Default::default() };
            open.add(
                observation,
                Instants { advanced_at: Some(now), ..Default::default() },
                turn.clock,
            );
            self.active.insert(*handle);
        }
    }

    fn pace(&mut self, run: &Arc<RunId>, turn: &mut Turn, out: &mut Vec<Input>) {
        let (hydrating, seen) = &mut self.hydrating;
        let speaks_for_process = !hydrating.is_empty() && !turn.spoken_for.contains(run);
        turn.spoken_for.extend(speaks_for_process.then(|| run.clone()));
        if !hydrating.is_empty() && is_growth(*seen, turn.resident_bytes.unwrap_or(0)) {
            *seen = turn.resident_bytes.unwrap_or(0);
            self.active.extend(&*hydrating);
        }
        let tick = if turn.is_flushing { Duration::ZERO } else { turn.settings.interval() };
        self.active.retain(|handle| {
            let Some(open) = self.open.get_mut(handle) else { return false };
            let pacer = open.pacer.get_or_insert_default();
            pacer.note_memory(|| turn.resident_bytes.unwrap_or(0));
            let due = pacer.take(tick, speaks_for_process);
            let is_active = pacer.is_active(speaks_for_process);
            let now = || open.time(Instant::now(), turn.clock);
            due.into_iter()
                .for_each(|due| out.extend(open.observed((run, self.worker_id), now(), due)));
            is_active
        });
    }

    fn read(
        &mut self,
        record: Record,
        run: &Arc<RunId>,
        turn: &Turn,
        out: &mut Vec<Input>,
    ) -> Option<()> {
        let Record { handle, stage, at, extra } = record;
        let (mut name, mut population, mut details) = (None, None, None);
        match extra.map(|extra| *extra) {
            Some(Extra::Install(spec, dataflow_id)) => {
                details = spec.details();
                (name, population) = (spec.name.map(Arc::from), spec.population);
                let mut open = Open {
                    export_id: spec.id.into(),
                    dataflow_id,
                    stepped: turn.clock.stepped,
                    pacer: None,
                    is_hydrated: false,
                };
                if self.watchdog.is_some() || !spec.depends_on.is_empty() {
                    let pacer = open.pacer.get_or_insert_default();
                    pacer.hydrating_since = self.watchdog.is_some().then_some(at);
                    pacer.add(Observation { depends_on: spec.depends_on, ..Default::default() });
                    self.active.insert(handle);
                }
                if self.watchdog.is_some() {
                    self.hydrating.0.insert(handle);
                    self.hydrating.1 = self.hydrating.1.min(turn.resident_bytes.unwrap_or(0));
                }
                self.open.insert(handle, open);
            }
            Some(Extra::Details(object)) => details = Some(Details::new(&object)),
            Some(Extra::Observation(observation, instants)) => {
                self.open.get_mut(&handle)?.add(observation, instants, turn.clock);
                self.active.insert(handle);
                return None;
            }
            Some(Extra::Gauge(gauge)) => {
                self.gauges.0.extend(self.open.contains_key(&handle).then_some((handle, gauge)));
                return None;
            }
            None => {}
        }
        let open = self.open.get_mut(&handle)?;
        let occurred_at = open.time(at, turn.clock);
        if let Some(pacer) =
            open.pacer.as_mut().filter(|_| matches!(stage, Stage::Hydrated | Stage::Dropped))
        {
            pacer.note_memory(|| turn.resident_bytes.unwrap_or(0));
            if stage == Stage::Hydrated {
                pacer.clear_blockers();
            }
            // What is known goes before the stage, so that it is stored with that.
            let known = pacer.take(Duration::ZERO, false);
            pacer.hydrating_since = None;
            self.hydrating.0.remove(&handle);
            pacer.hurry();
            let at = occurred_at.minus(Duration::from_micros(1));
            known
                .into_iter()
                .for_each(|own| out.extend(open.observed((run, self.worker_id), at, own)));
        }
        open.is_hydrated |= stage == Stage::Hydrated;
        let (export_id, dataflow_id) = (open.export_id.clone(), open.dataflow_id);
        if stage == Stage::Dropped {
            self.open.remove(&handle);
            self.gauges.0.remove(&handle);
        }
        let (run, worker_id, workers) = (run.clone(), self.worker_id, Some(self.workers));
        out.push(Input::Event(Event {
            run,
            export_id,
            dataflow_id,
            worker_id,
            stage,
            occurred_at,
            workers,
            name,
            population,
            details,
        }));
        None
    }
}
