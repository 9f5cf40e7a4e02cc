//! One incarnation of an export, with everything that its workers have reported.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::progress::{Progress, WorkerStages, Workers};
use super::{Details, Event, Population, RunId, Stage, Timestamp, time};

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
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct End {
    pub at: Timestamp,
    /// Orders ends that share an instant.
    pub sequence: NonZeroU64,
}

/// The `details` of those rows that have more than the episode's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Additions(Vec<(Stage, Details, Vec<u16>)>);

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
    pub(super) run: Arc<RunId>,
    /// The export id, the name and the details, end to end.
    text: Box<str>,
    id_end: u16,
    name_end: u16,
    dataflow_id: u64,
    population: Population,
    pub(super) superseded: bool,
    /// The number of workers that senders gave, or zero.
    declared: u16,
    counts: Counts,
    first_installed: Timestamp,
    first_started: Timestamp,
    last_hydrated: Timestamp,
    progress: Progress,
    additions: Option<Box<Additions>>,
    pub(super) end: Option<End>,
}

impl Episode {
    /// An episode with no rows yet.
    pub(super) fn new(run: Arc<RunId>, id: &str, dataflow_id: u64, population: Population) -> Self {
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
            progress: Progress::Open(Vec::new()),
            additions: None,
            end: None,
        }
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
        } else if self.counts.dropped == self.worker_count() {
            Fate::Dropped { at: self.last_event_at() }
        } else {
            Fate::Lost
        }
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
        let mut additions = self.additions.iter().flat_map(|additions| &additions.0);
        let own = additions.find(|(s, _, ids)| *s == stage && ids.contains(&(worker as u16)));
        own.map(|(_, details, _)| details.as_str()).or(self.details())
    }

    #[inline]
    pub(crate) fn workers(&self) -> Workers<'_> {
        self.progress.workers(self.first_installed)
    }

    #[cfg(feature = "sql")]
    #[inline]
    pub(crate) fn grid(&self) -> Option<super::progress::Grid<'_>> {
        // A run lost early can leave an episode whose later workers never came.
        self.progress
            .grid(self.first_installed)
            .filter(|_| self.counts.installed == self.worker_count())
    }

    pub(super) fn worker(&self, id: u16) -> WorkerStages {
        self.progress.worker(id, self.first_installed)
    }

    /// The number of workers that senders gave.
    pub(super) fn declared(&self) -> Option<u16> {
        Some(self.declared).filter(|count| *count > 0)
    }

    pub(super) fn last_event_at(&self) -> Timestamp {
        self.rows().map(|(_, _, at)| at).max().unwrap_or(self.first_installed)
    }

    /// Whether every worker has dropped it or moved on.
    pub(super) fn is_closed(&self) -> bool {
        self.counts.closed == self.worker_count()
    }

    /// Replaces `old`, the worker's present state, with `new`, which has no fewer stages.
    pub(super) fn update(&mut self, old: &WorkerStages, new: WorkerStages) {
        let shift = |count: &mut u16, holds: fn(&WorkerStages) -> bool| {
            *count = *count + u16::from(holds(&new)) - u16::from(holds(old));
        };
        shift(&mut self.counts.installed, |w| w.has(Stage::Installed));
        shift(&mut self.counts.hydrated, |w| w.has(Stage::Hydrated));
        shift(&mut self.counts.dropped, |w| w.has(Stage::Dropped));
        shift(&mut self.counts.closed, WorkerStages::is_closed);
        shift(&mut self.counts.skipped, |w| w.is_closed() && !w.has(Stage::Installed));
        self.counts.rows += new.row_count() - old.row_count();
        self.progress.put(new, self.first_installed);
        let or_never = |stage| new.at(stage).unwrap_or(Timestamp::MAX);
        self.first_installed = self.first_installed.min(or_never(Stage::Installed));
        self.first_started = self.first_started.min(or_never(Stage::Started));
        self.last_hydrated =
            self.last_hydrated.max(new.at(Stage::Hydrated).unwrap_or(Timestamp::MIN));
    }

    /// Takes what an accepted event says beyond its stage and time.
    pub(super) fn describe(&mut self, event: &Event) {
        self.declared = self.declared.max(event.workers.unwrap_or(0) as u16);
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
        if Some(merged.as_str()) == self.details() {
            return;
        }
        let additions = &mut self.additions.get_or_insert_default().0;
        match additions.iter_mut().find(|(s, details, _)| *s == stage && *details == merged) {
            Some((_, _, workers)) => workers.push(worker),
            None => {
                additions.reserve_exact(1);
                additions.push((stage, merged, vec![worker]));
            }
        }
    }

    pub(super) fn pack(&mut self) {
        self.progress.pack(self.first_installed);
    }

    /// The memory that the episode holds, counting the `Arc` around it.
    pub(super) fn bytes(&self) -> u64 {
        const ARC: usize = 2 * size_of::<usize>();
        let additions = self.additions.as_ref().map_or(0, |additions| {
            let each = additions.0.iter().map(|addition @ (_, details, workers)| {
                size_of_val(addition) + ARC + details.as_str().len() + 2 * workers.capacity()
            });
            size_of::<Additions>() + each.sum::<usize>()
        });
        (ARC + size_of::<Self>() + self.text.len() + self.progress.heap_bytes() + additions) as u64
    }
}

/// An episode as a checkpoint stores it, apart from its layout in memory.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedEpisode {
    pub run: Arc<RunId>,
    text: [String; 3],
    dataflow_id: u64,
    population: Population,
    superseded: bool,
    declared: u16,
    workers: Vec<WorkerStages>,
    additions: Option<Box<Additions>>,
    end: Option<End>,
}

impl From<&Episode> for SavedEpisode {
    fn from(episode: &Episode) -> Self {
        let text = [Some(episode.export_id()), episode.name(), episode.details()];
        Self {
            run: episode.run.clone(),
            text: text.map(|part| part.unwrap_or_default().into()),
            dataflow_id: episode.dataflow_id,
            population: episode.population,
            superseded: episode.superseded,
            declared: episode.declared,
            workers: episode.workers().collect(),
            additions: episode.additions.clone(),
            end: episode.end,
        }
    }
}

impl From<SavedEpisode> for Episode {
    fn from(saved: SavedEpisode) -> Self {
        let [id, name, _] = &saved.text;
        let mut episode = Self {
            text: saved.text.concat().into(),
            name_end: (id.len() + name.len()) as u16,
            superseded: saved.superseded,
            declared: saved.declared,
            additions: saved.additions,
            end: saved.end,
            ..Self::new(saved.run, id, saved.dataflow_id, saved.population)
        };
        for worker in saved.workers {
            episode.update(&WorkerStages::default(), worker);
        }
        if episode.end.is_some() {
            episode.pack();
        }
        episode
    }
}
