//! The reading end of a worker's queue: turns its records into inputs, on the ledger's thread.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::gauge::{Gauge, Instants};
use super::open_export::OpenExport;
use super::pacing::is_growth;
use super::queue::{Extra, Queue, Record};
use super::run::RunSlot;
use super::spec::ExportSpec;
use super::watchdog::Watchdog;
use crate::ledger::{
    Details, EpisodeKey, Event, Input, Observation, Population, RunId, Settings, Stage, WorkerState,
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

impl Turn<'_> {
    fn resident_bytes(&self) -> u64 {
        self.resident_bytes.unwrap_or(0)
    }
}

/// What an event says beyond its stage and its time.
#[derive(Default)]
struct Description {
    name: Option<Arc<str>>,
    population: Option<Population>,
    details: Option<Details>,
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
    /// By handle.
    open: foldhash::HashMap<u64, OpenExport>,
    /// The handles whose pacer may have something to say.
    active: BTreeSet<u64>,
    /// The diagnosed handles that have yet to hydrate.
    hydrating: BTreeSet<u64>,
    /// A size of the process that all of those have seen.
    resident_bytes_seen: u64,
    /// By handle.
    gauges: BTreeMap<u64, Arc<dyn Gauge>>,
    gauges_read_at: Option<Instant>,
}

impl Drain {
    pub fn new(queue: Arc<Queue>, run: Arc<RunSlot>, worker_id: u32, workers: u32) -> Self {
        Self {
            queue,
            run,
            worker_id,
            workers,
            announced: false,
            watchdog: None,
            spare: Vec::new(),
            open: Default::default(),
            active: BTreeSet::new(),
            hydrating: BTreeSet::new(),
            resident_bytes_seen: 0,
            gauges: BTreeMap::new(),
            gauges_read_at: None,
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
        if let Some(watchdog) = &mut self.watchdog
            && let Some(silence) = watchdog.look(turn.settings, turn.clock)
        {
            let (run, worker_id, at) = (run.clone(), self.worker_id, turn.clock.now());
            out.push(Input::Worker(WorkerState { run, worker_id, at, silence }));
        }
        for record in records.drain(..) {
            self.read(record, run, turn, out);
        }
        self.spare = records;
        if !self.gauges.is_empty() {
            self.read_gauges(turn);
        }
        if !self.active.is_empty() || !self.hydrating.is_empty() {
            self.pace(run, turn, out);
        }
    }

    fn read(&mut self, mut record: Record, run: &Arc<RunId>, turn: &Turn, out: &mut Vec<Input>) {
        let description = match record.extra.take().map(|extra| *extra) {
            None => Description::default(),
            Some(Extra::Install(spec, dataflow_id)) => {
                self.install(&record, EpisodeKey::new(run, &spec.id, dataflow_id), spec, turn)
            }
            Some(Extra::Details(object)) => {
                Description { details: Some(Details::new(&object)), ..Description::default() }
            }
            Some(Extra::Observation(observation, instants)) => {
                if let Some(export) = self.open.get_mut(&record.handle) {
                    export.observe(*observation, instants, turn.clock);
                    self.active.insert(record.handle);
                }
                return;
            }
            Some(Extra::Gauge(gauge)) => {
                if self.open.contains_key(&record.handle) {
                    self.gauges.insert(record.handle, gauge);
                }
                return;
            }
        };
        self.reach_stage(&record, description, turn, out);
    }

    /// Opens the record's handle.
    fn install(
        &mut self,
        record: &Record,
        key: EpisodeKey,
        spec: ExportSpec,
        turn: &Turn,
    ) -> Description {
        let details = spec.details();
        let mut export = OpenExport::new(key, self.worker_id, turn.clock);
        if !spec.depends_on.is_empty() {
            export.pacer().add(Observation { depends_on: spec.depends_on, ..Default::default() });
            self.active.insert(record.handle);
        }
        if self.watchdog.is_some() {
            export.pacer().hydrating_since = Some(record.at);
            self.active.insert(record.handle);
            self.hydrating.insert(record.handle);
            self.resident_bytes_seen = self.resident_bytes_seen.min(turn.resident_bytes());
        }
        self.open.insert(record.handle, export);
        Description { name: spec.name.map(Arc::from), population: spec.population, details }
    }

    /// Adds the record's event, and closes its handle if that is a drop.
    fn reach_stage(
        &mut self,
        &Record { handle, stage, at, .. }: &Record,
        Description { name, population, details }: Description,
        turn: &Turn,
        out: &mut Vec<Input>,
    ) {
        let Some(export) = self.open.get_mut(&handle) else { return };
        let occurred_at = export.time(at, turn.clock);
        if matches!(stage, Stage::Hydrated | Stage::Dropped) {
            export.send_before(stage, occurred_at, || turn.resident_bytes(), out);
            self.hydrating.remove(&handle);
        }
        export.is_hydrated |= stage == Stage::Hydrated;
        let EpisodeKey { run, export_id, dataflow_id } = export.key.clone();
        if stage == Stage::Dropped {
            self.open.remove(&handle);
            self.gauges.remove(&handle);
        }
        out.push(Input::Event(Event {
            run,
            export_id,
            dataflow_id,
            worker_id: self.worker_id,
            stage,
            occurred_at,
            workers: Some(self.workers),
            name,
            population,
            details,
        }));
    }

    fn read_gauges(&mut self, turn: &Turn) {
        let now = Instant::now();
        let is_due = self.gauges_read_at.is_none_or(|at| now - at >= turn.settings.interval() / 8);
        if !is_due && !turn.is_flushing {
            return;
        }
        self.gauges_read_at = Some(now);
        for (handle, gauge) in &self.gauges {
            if let (Some(frontier), Some(export)) = (gauge.take(), self.open.get_mut(handle)) {
                let observation = Observation { frontier: Some(frontier), ..Default::default() };
                let instants = Instants { advanced_at: Some(now), ..Default::default() };
                export.observe(observation, instants, turn.clock);
                self.active.insert(*handle);
            }
        }
    }

    /// Adds the observations that are due.
    fn pace(&mut self, run: &Arc<RunId>, turn: &mut Turn, out: &mut Vec<Input>) {
        let speaks_for_process = !self.hydrating.is_empty() && !turn.spoken_for.contains(run);
        if speaks_for_process {
            turn.spoken_for.push(run.clone());
        }
        if !self.hydrating.is_empty() && is_growth(self.resident_bytes_seen, turn.resident_bytes())
        {
            self.resident_bytes_seen = turn.resident_bytes();
            self.active.extend(&self.hydrating);
        }
        let tick = if turn.is_flushing { Duration::ZERO } else { turn.settings.interval() };
        self.active.retain(|handle| {
            let Some(export) = self.open.get_mut(handle) else { return false };
            export.pacer().note_memory(|| turn.resident_bytes());
            if let Some(due) = export.pacer().take(tick, speaks_for_process) {
                export.send(due, export.time(Instant::now(), turn.clock), out);
            }
            export.pacer().is_active(speaks_for_process)
        });
    }
}
