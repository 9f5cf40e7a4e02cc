//! One incarnation of an export, with everything that its workers have reported.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use super::additions::{ARC, Additions, Loss, PANIC};
use super::stage_times::{StageTimes, WorkerStages, Workers};
use crate::ledger::observations::diagnosis::Diagnosis;
use crate::ledger::values::ended_by::EndedBy;
use crate::ledger::values::key::lasting_id;
use crate::ledger::values::time;
use crate::ledger::{
    Dependency, Details, EpisodeKey, Event, Facts, Observation, Population, RunId, Stage, Timestamp,
};

/// Packing costs a step for each worker, so an episode with more than these is packed only
/// [`PACKINGS`] times while more rows can come.
const FEW_WORKERS: u16 = 32;
const PACKINGS: u8 = 4;

/// What became of an episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It has not ended.
    Live,
    /// Every worker dropped it.
    Dropped {
        /// The latest worker's time.
        at: Timestamp,
    },
    /// It ended, but some worker never reported dropping it.
    Lost,
}

impl Fate {
    /// The value in the `fate` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Dropped { .. } => "dropped",
            Self::Lost => "lost",
        }
    }
}

/// When the ledger learned that an episode ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    pub at: Timestamp,
    /// Orders ends that share an instant.
    pub sequence: NonZeroU64,
}

/// How many workers have reached each point.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    installed: u16,
    hydrated: u16,
    dropped: u16,
    closed: u16,
    /// Closed without ever having installed.
    skipped: u16,
    rows: u16,
}

/// One incarnation of an export: `(replica, run, export_id, dataflow_id)`.
///
/// Once ended it takes three allocations: itself, its text, and a few bytes for each row.
#[derive(Clone, Debug)]
pub struct Episode {
    pub(in crate::ledger) run: Arc<RunId>,
    /// The export id, the name and the details, end to end.
    pub(in crate::ledger) text: Box<str>,
    id_end: u16,
    pub(in crate::ledger) name_end: u16,
    dataflow_id: u64,
    population: Population,
    pub(in crate::ledger) superseded: bool,
    /// The number of workers that senders gave, or zero.
    pub(in crate::ledger) declared: u16,
    counts: Counts,
    first_installed: Timestamp,
    first_started: Timestamp,
    last_hydrated: Timestamp,
    times: StageTimes,
    packings: u8,
    pub(in crate::ledger) additions: Option<Box<Additions>>,
    pub(in crate::ledger) end: Option<End>,
    /// It has left the ledger since it ended, and was counted then.
    pub(in crate::ledger) has_left: bool,
}

impl Episode {
    /// An episode with no rows yet.
    pub(in crate::ledger) fn new(
        run: Arc<RunId>,
        id: &str,
        dataflow_id: u64,
        population: Population,
    ) -> Self {
        Self {
            run,
            text: id.into(),
            id_end: id.len() as u16,
            name_end: id.len() as u16,
            dataflow_id,
            population,
            superseded: false,
            declared: 0,
            counts: Counts::default(),
            first_installed: Timestamp::MAX,
            first_started: Timestamp::MAX,
            last_hydrated: Timestamp::MIN,
            times: StageTimes::Open(Vec::new()),
            packings: 0,
            additions: None,
            end: None,
            has_left: false,
        }
    }

    pub(crate) fn key(&self) -> EpisodeKey {
        EpisodeKey::new(&self.run, self.export_id(), self.dataflow_id)
    }

    /// The run that the episode belongs to.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// The export's id.
    #[inline]
    pub fn export_id(&self) -> &str {
        &self.text[..usize::from(self.id_end)]
    }

    /// Tells the episodes of one id apart; larger is newer.
    pub fn dataflow_id(&self) -> u64 {
        self.dataflow_id
    }

    /// The name that the host gave, if any.
    pub fn name(&self) -> Option<&str> {
        Some(&self.text[self.id_end.into()..self.name_end.into()]).filter(|name| !name.is_empty())
    }

    /// The JSON object given at installation, if any.
    pub fn details(&self) -> Option<&str> {
        Some(&self.text[self.name_end.into()..]).filter(|details| !details.is_empty())
    }

    /// The population whose delay and budget the episode shares.
    pub fn population(&self) -> Population {
        self.population
    }

    /// Whether a newer episode of the same id has been installed.
    pub fn is_superseded(&self) -> bool {
        self.superseded
    }

    /// The number of workers given, or else the number that have installed it so far.
    pub fn worker_count(&self) -> u16 {
        self.declared.max(self.counts.installed + self.counts.skipped)
    }

    /// The number of lifecycle rows.
    pub fn row_count(&self) -> u16 {
        self.counts.rows
    }

    /// When the earliest worker installed it.
    pub fn installed_at(&self) -> Timestamp {
        self.first_installed
    }

    /// When the earliest worker started it.
    pub fn started_at(&self) -> Option<Timestamp> {
        Some(self.first_started).filter(|at| *at != Timestamp::MAX || self.counts.hydrated > 0)
    }

    /// When the latest worker hydrated it, once all have.
    pub fn hydrated_at(&self) -> Option<Timestamp> {
        (self.counts.hydrated == self.worker_count().max(1)).then_some(self.last_hydrated)
    }

    /// When its output was stored.
    pub fn written_at(&self) -> Option<Timestamp> {
        self.workers().filter_map(|worker| worker.at(Stage::Written)).max()
    }

    /// Microseconds from [`Self::started_at`] to [`Self::hydrated_at`].
    pub fn hydration_micros(&self) -> Option<i64> {
        Some(self.hydrated_at()?.micros_since(self.first_started))
    }

    /// When the ledger learned of the end, on its own clock.
    pub fn ended_at(&self) -> Option<Timestamp> {
        self.end.map(|end| end.at)
    }

    /// The furthest stage reached, never [`Stage::Dropped`].
    pub fn stage(&self) -> Stage {
        if self.hydrated_at().is_none() {
            return self.started_at().map_or(Stage::Installed, |_| Stage::Started);
        }
        let rows = self.workers().flat_map(|worker| worker.rows(!Stage::Dropped.bit()));
        rows.map(|(stage, _)| stage).max().unwrap_or(Stage::Hydrated)
    }

    /// What became of it.
    pub fn fate(&self) -> Fate {
        if self.end.is_none() {
            Fate::Live
        } else if self.is_dropped_everywhere() {
            Fate::Dropped { at: self.last_event_at() }
        } else {
            Fate::Lost
        }
    }

    /// When it was dropped or, if it was lost, the last moment at which it is known to have been
    /// alive. On the sender's clock.
    pub fn alive_until(&self) -> Option<Timestamp> {
        let run = self.loss().and_then(|loss| loss.alive_until);
        self.end.and_then(|_| run.max(Some(self.last_event_at())))
    }

    /// `panic` if any worker dropped it for that; else how it was lost; else the cause of a drop.
    pub fn cause(&self) -> Option<&str> {
        let of_drop = self.additions.as_ref().and_then(|additions| additions.cause());
        let lost_by = self.loss().and_then(|loss| loss.by).filter(|_| of_drop != Some(PANIC));
        lost_by.map(EndedBy::name).or(of_drop)
    }

    /// Whether it ended before hydrating, or hydrated slower than `threshold`.
    pub fn is_notable(&self, threshold: Duration) -> bool {
        self.hydration_micros().map_or(self.end.is_some(), |took| took > time::micros(threshold))
    }

    /// Its lifecycle rows, as `(worker, stage, time)`.
    pub fn rows(&self) -> impl Iterator<Item = (u32, Stage, Timestamp)> {
        self.workers()
            .flat_map(|w| w.rows(u8::MAX).map(move |(stage, at)| (w.id.into(), stage, at)))
    }

    /// The `details` of one of its rows.
    pub fn row_details(&self, worker: u32, stage: Stage) -> Option<&str> {
        let of_row = self.additions.as_ref().and_then(|all| all.of(worker as u16, stage));
        of_row.or(self.details())
    }

    #[inline]
    pub(crate) fn workers(&self) -> Workers<'_> {
        self.times.workers(self.first_installed)
    }

    #[cfg(feature = "sql")]
    #[inline]
    pub(crate) fn grid(&self) -> Option<super::stage_times::Grid<'_>> {
        // A run lost early can leave an episode whose later workers never came.
        self.times
            .grid(self.first_installed)
            .filter(|_| self.counts.installed == self.worker_count())
    }

    pub(in crate::ledger) fn worker(&self, id: u16) -> WorkerStages {
        self.times.worker(id, self.first_installed)
    }

    /// As [`Self::worker`] for each of `ids`, which are in order, in one pass.
    pub(in crate::ledger) fn workers_among(
        &self,
        ids: &[u16],
    ) -> impl Iterator<Item = WorkerStages> {
        let mut held = self.workers().peekable();
        ids.iter().map(move |&id| {
            while held.next_if(|worker| worker.id < id).is_some() {}
            held.next_if(|worker| worker.id == id).unwrap_or(WorkerStages::absent(id))
        })
    }

    /// The number of workers that senders gave.
    pub(in crate::ledger) fn declared(&self) -> Option<u16> {
        Some(self.declared).filter(|count| *count > 0)
    }

    pub(in crate::ledger) fn last_event_at(&self) -> Timestamp {
        self.rows().map(|(_, _, at)| at).max().unwrap_or(self.first_installed)
    }

    pub(in crate::ledger) fn is_dropped_everywhere(&self) -> bool {
        self.counts.dropped == self.worker_count()
    }

    /// Whether every worker has dropped it or moved on.
    pub(in crate::ledger) fn is_closed(&self) -> bool {
        self.counts.closed == self.worker_count()
    }

    /// Whether any worker has dropped it or moved on.
    pub(crate) fn is_closed_somewhere(&self) -> bool {
        self.counts.closed > 0
    }

    /// Replaces `old`, the worker's present state, with `new`, which has no fewer stages.
    pub(in crate::ledger) fn update(&mut self, old: &WorkerStages, new: WorkerStages) {
        let shift = |count: &mut u16, holds: fn(&WorkerStages) -> bool| {
            *count = *count + u16::from(holds(&new)) - u16::from(holds(old));
        };
        shift(&mut self.counts.installed, |w| w.has(Stage::Installed));
        shift(&mut self.counts.hydrated, |w| w.has(Stage::Hydrated));
        shift(&mut self.counts.dropped, |w| w.has(Stage::Dropped));
        shift(&mut self.counts.closed, WorkerStages::is_closed);
        shift(&mut self.counts.skipped, |w| w.is_closed() && !w.has(Stage::Installed));
        self.counts.rows += new.row_count() - old.row_count();
        self.times.put(new, self.first_installed);
        let or_never = |stage| new.at(stage).unwrap_or(Timestamp::MAX);
        self.first_installed = self.first_installed.min(or_never(Stage::Installed));
        self.first_started = self.first_started.min(or_never(Stage::Started));
        self.last_hydrated =
            self.last_hydrated.max(new.at(Stage::Hydrated).unwrap_or(Timestamp::MIN));
    }

    /// Takes what an accepted event says beyond its stage and time.
    pub(in crate::ledger) fn describe(&mut self, event: &Event, workers: Option<u32>) {
        self.declared = self.declared.max(workers.unwrap_or(0) as u16);
        if event.stage == Stage::Hydrated && self.diagnosis().is_some() {
            self.diagnosis_mut().forget_blockers(event.worker_id);
        }
        if event.name.is_none() && event.details.is_none() {
            return;
        }
        let given = event.details.as_ref();
        let name = self.name().or(event.name.as_deref());
        let at_install = given.filter(|_| event.stage == Stage::Installed).map(Details::as_str);
        let details = self.details().or(at_install);
        if (name, details) != (self.name(), self.details()) {
            let name = name.unwrap_or_default();
            let text = [self.export_id(), name, details.unwrap_or_default()].concat();
            self.name_end = self.id_end + name.len() as u16;
            self.text = text.into();
        }
        if let Some(given) = given.filter(|given| Some(given.as_str()) != self.details()) {
            self.add_details(event.stage, event.worker_id as u16, given);
        }
    }

    fn add_details(&mut self, stage: Stage, worker: u16, given: &Details) {
        let merged = given.added_to(self.details().unwrap_or("{}"));
        if Some(merged.as_str()) != self.details() {
            self.additions.get_or_insert_default().add(stage, merged, &[worker]);
        }
    }

    pub(in crate::ledger) fn loss(&self) -> Option<Loss> {
        self.additions.as_ref()?.loss
    }

    pub(in crate::ledger) fn set_loss(&mut self, loss: Option<Loss>) {
        if loss.is_some() || self.additions.is_some() {
            self.additions.get_or_insert_default().loss = loss;
            self.additions.take_if(|additions| additions.is_empty());
        }
    }

    #[inline]
    pub(crate) fn diagnosis(&self) -> Option<&Diagnosis> {
        self.additions.as_ref()?.diagnosis.as_deref()
    }

    /// These facts, for each worker that has given an observation.
    pub(crate) fn observations(&self, facts: Facts) -> impl Iterator<Item = (u32, Observation)> {
        self.diagnosis().into_iter().flat_map(move |diagnosis| diagnosis.observations(facts))
    }

    /// The processes in which it holds, or held, more than any other export.
    pub(crate) fn processes(&self) -> impl Iterator<Item = &crate::ledger::ProcessMemory> {
        self.diagnosis().into_iter().flat_map(Diagnosis::processes)
    }

    /// Why its frontier cannot be followed, if it cannot.
    pub(crate) fn unfollowed(&self) -> Option<&str> {
        self.diagnosis()?.unfollowed()
    }

    pub(crate) fn lasting_id(&self) -> &str {
        lasting_id(self.export_id(), self.name())
    }

    pub(crate) fn depends_on(&self) -> &[Dependency] {
        self.diagnosis().map_or(&[], Diagnosis::depends_on)
    }

    pub(in crate::ledger) fn diagnosis_mut(&mut self) -> &mut Diagnosis {
        Arc::make_mut(self.additions.get_or_insert_default().diagnosis.get_or_insert_default())
    }

    pub(in crate::ledger) fn forget_diagnosis(&mut self) {
        if let Some(additions) = &mut self.additions {
            additions.diagnosis = None;
        }
        self.additions.take_if(|additions| additions.is_empty());
    }

    pub(in crate::ledger) fn pack(&mut self) {
        if self.worker_count() > FEW_WORKERS && !(self.is_closed() && self.declared > 0) {
            if self.packings == PACKINGS {
                return;
            }
            self.packings += 1;
        }
        self.times.pack(self.first_installed);
    }

    /// Notes the size of the diagnosis, for [`Self::live_bytes`].
    pub(in crate::ledger) fn measure_diagnosis(&mut self) {
        let bytes = self.diagnosis().map_or(0, Diagnosis::bytes);
        if let Some(additions) = &mut self.additions {
            additions.observed_bytes = bytes;
        }
    }

    /// About the memory that it will hold once all its workers have installed it; `None` if it has ended.
    #[inline]
    pub(in crate::ledger) fn live_bytes(&self) -> Option<u64> {
        let additions = self.additions.as_ref().map_or(0, |additions| additions.estimated_bytes());
        let times = usize::from(self.worker_count()) * size_of::<WorkerStages>();
        self.end.is_none().then(|| (size_of::<Self>() + self.text.len() + times + additions) as u64)
    }

    /// The memory that the episode holds, counting the `Arc` around it.
    pub(in crate::ledger) fn bytes(&self) -> u64 {
        let additions = self.additions.as_ref().map_or(0, |additions| additions.bytes());
        (ARC + size_of::<Self>() + self.text.len() + self.times.heap_bytes() + additions) as u64
    }
}
