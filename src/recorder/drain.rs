//! The reading end of a worker's queue: turns its records into inputs, on the ledger's thread.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::gauge::{Gauge, Instants};
use super::open_export::OpenExport;
use super::pacing::is_growth;
use super::queue::{Extra, Queue, Record};
use super::run::RunSlot;
use super::spec::ExportSpec;
use super::usage::process::Size;
use super::usage::window::Condition;
use super::watchdog::{Sight, Watchdog};
use crate::ledger::{
    Details, EpisodeKey, Event, Input, News, Note, Observation, Population, RunId, Settings, Stage,
    Timestamp, WorkerState,
};

/// How many of a worker's dropped exports may wait for their places.
const LATE: usize = 256;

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

impl<'a> Turn<'a> {
    pub fn new(clock: &'a Clock, settings: &'a Settings, is_flushing: bool) -> Self {
        let resident_bytes = LazyCell::new((|| Some(Size::read()?.resident)) as fn() -> _);
        Self { clock, settings, is_flushing, resident_bytes, spoken_for: Vec::new() }
    }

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
    /// The thread that made its recorder.
    pub thread: ThreadId,
    /// Some of its exports were turned away, and that has been noted.
    pub has_left_out: bool,
    pub watchdog: Option<Watchdog>,
    /// What its worker was doing at the latest reading of counters.
    pub sight: Option<Sight>,
    spare: Vec<Record>,
    /// By handle.
    open: foldhash::HashMap<u64, OpenExport>,
    /// The handles whose pacer may have something to say.
    active: BTreeSet<u64>,
    /// The exports that were dropped while they awaited their operators' places.
    late: Vec<OpenExport>,
    /// The diagnosed handles that have yet to hydrate.
    hydrating: BTreeSet<u64>,
    /// A size of the process that all of those have seen.
    resident_bytes_seen: u64,
    /// By handle.
    gauges: BTreeMap<u64, Arc<dyn Gauge>>,
    gauges_read_at: Option<Instant>,
    /// How many of the open exports have counters.
    counted: usize,
}

impl Drain {
    pub fn new(queue: Arc<Queue>, run: Arc<RunSlot>, worker_id: u32, workers: u32) -> Self {
        Self {
            queue,
            run,
            worker_id,
            workers,
            announced: false,
            thread: std::thread::current().id(),
            has_left_out: false,
            watchdog: None,
            sight: None,
            spare: Vec::new(),
            open: Default::default(),
            active: BTreeSet::new(),
            late: Vec::new(),
            hydrating: BTreeSet::new(),
            resident_bytes_seen: 0,
            gauges: BTreeMap::new(),
            gauges_read_at: None,
            counted: 0,
        }
    }

    /// Whether nothing can ever be pushed again.
    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.queue) == 1
    }

    pub fn has_open_exports(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn has_counted_exports(&self) -> bool {
        self.counted > 0
    }

    /// Each with what this worker is doing.
    pub fn counted_exports(
        &mut self,
        tick: Duration,
    ) -> impl Iterator<Item = (&mut OpenExport, Condition<'_>)> {
        let sight = self.sight.as_ref();
        let counted = self.open.values_mut().filter(|export| export.window.is_some());
        counted.take(self.counted).map(move |export| {
            let condition = sight.map(|sight| sight.condition(export.key.dataflow_id, tick));
            (export, condition.unwrap_or_default())
        })
    }

    /// Whether its process goes by this worker's id.
    pub fn numbers_its_process(&self) -> bool {
        self.run.process.get() == Some(&self.worker_id)
    }

    /// Whether it has something to say again, once symbols have been read.
    pub fn awaits_places(&self) -> bool {
        let mut active = self.active.iter().filter_map(|handle| self.open.get(handle));
        !self.late.is_empty() || active.any(OpenExport::awaits_places)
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
        self.late.retain_mut(|export| {
            if let Some(observation) = export.take_placed() {
                export.send(observation, export.time(Instant::now(), turn.clock), out);
            }
            export.awaits_places()
        });
        if !self.gauges.is_empty() {
            self.read_gauges(turn);
        }
        if !self.active.is_empty() || !self.hydrating.is_empty() {
            self.pace(run, turn, out);
        }
    }

    /// Drops every export that is open, for a worker that will not do so itself.
    pub fn drop_all(&mut self, details: Option<&Details>, turn: &Turn, out: &mut Vec<Input>) {
        for handle in BTreeSet::from_iter(self.open.keys().copied()) {
            let record = Record { handle, stage: Stage::Dropped, at: Instant::now(), extra: None };
            let description = Description { details: details.cloned(), ..Description::default() };
            self.reach_stage(&record, description, turn, out);
        }
    }

    /// A note of this process, at `at`, on the drain's run. `None` until that is announced.
    pub fn note(&self, at: Timestamp, news: News) -> Option<Input> {
        let (run, process) = (self.run.agreed.get()?.clone(), *self.run.process.get()?);
        Some(Input::Note(Box::new(Note { run, process, at: Some(at), news })))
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
            Some(Extra::Observation(observation, instants, annotator)) => {
                if let Some(export) = self.open.get_mut(&record.handle) {
                    export.observe(*observation, instants, annotator, turn.clock);
                    self.active.insert(record.handle);
                }
                return;
            }
            Some(Extra::Counters { counters, is_transient }) => {
                let sends_graph = self.numbers_its_process();
                if let Some(export) = self.open.get_mut(&record.handle) {
                    self.counted += usize::from(export.window.is_none());
                    export.count_with(counters, record.at, turn.clock);
                    (export.owes_graph, export.may_be_routine) = (sends_graph, is_transient);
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
        if stage == Stage::Dropped && export.window.is_some() {
            export.close_window(turn.clock, turn.settings.interval());
            self.counted -= 1;
        }
        if matches!(stage, Stage::Hydrated | Stage::Dropped) {
            export.send_before(stage, occurred_at, || turn.resident_bytes(), out);
            self.hydrating.remove(&handle);
        }
        export.note_stage(stage, occurred_at);
        let EpisodeKey { run, export_id, dataflow_id } = export.key.clone();
        if stage == Stage::Dropped {
            let export = self.open.remove(&handle);
            self.late
                .extend(export.filter(|export| export.awaits_places() && self.late.len() < LATE));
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
                export.observe(observation, instants, None, turn.clock);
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
            export.catch_up_on_places();
            export.pacer().note_memory(|| turn.resident_bytes());
            if let Some(due) = export.pacer().take(tick, speaks_for_process) {
                export.send(due, export.time(Instant::now(), turn.clock), out);
            }
            export.pacer().is_active(speaks_for_process) || export.awaits_places()
        });
    }
}
