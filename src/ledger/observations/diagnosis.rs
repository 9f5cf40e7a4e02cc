//! All that has been observed of one episode. The ledger and every sender keep it in this form.

use std::time::Duration;

use super::facts::{Kind, Scope};
use super::labels::Labels;
use super::observation::Facts;
use super::packed::Packed;
use crate::ledger::{
    Blocker, Dependency, Frontier, NOTICEABLE, Observation, ProcessMemory, Timestamp,
};

/// Names that are no longer used are let go when all take this many bytes, or twice as many as the
/// last time.
const LABEL_BYTES: usize = 16 << 10;
/// Up to this many, the list of workers has no spare room.
const FEW_WORKERS: usize = 32;

#[derive(Clone, Debug, Default)]
pub(in crate::ledger) struct OnWorker {
    pub id: u32,
    /// Without those that are `packed`.
    facts: Observation,
    packed: Packed,
    /// What its words have changed since [`Diagnosis::take_changes`].
    changed: Facts,
    /// If its samples have, the earliest time at which.
    samples_changed_from: Timestamp,
}

impl OnWorker {
    fn mark_changed(&mut self, facts: Facts) {
        self.changed |= facts;
        if facts.overlaps(Facts::SAMPLES) {
            self.samples_changed_from = Timestamp::MIN;
        }
    }

    /// `None` if it has not looked.
    pub fn blockers(&self) -> Option<&[Blocker]> {
        self.facts.blockers.as_deref()
    }

    pub fn set_blockers(&mut self, blockers: Vec<Blocker>) {
        self.changed |=
            self.facts.merge(Observation { blockers: Some(blockers), ..Default::default() });
    }
}

/// What the ledger remembers of an episode's lag, from one move of its frontier to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::ledger) struct Lagged {
    /// Since when it had been lagging at the last move, if it still is.
    pub since: Option<Timestamp>,
    /// When it last stopped lagging.
    pub recovered_at: Option<Timestamp>,
    /// The longest that its frontier has stood behind its inputs, and then moved on.
    pub longest_micros: i64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Diagnosis {
    /// Ordered by id.
    pub(in crate::ledger) workers: Vec<OnWorker>,
    /// The facts that are about the whole episode.
    shared: Observation,
    labels: Labels,
    labels_in_use: usize,
    pub(in crate::ledger) lagged: Lagged,
}

impl Diagnosis {
    fn position(&self, worker_id: u32) -> Result<usize, usize> {
        self.workers.binary_search_by_key(&worker_id, |worker| worker.id)
    }

    pub(in crate::ledger) fn worker(&mut self, id: u32) -> &mut OnWorker {
        let index = self.position(id).unwrap_or_else(|index| {
            if self.workers.len() < FEW_WORKERS {
                self.workers.reserve_exact(1);
            }
            self.workers.insert(index, OnWorker { id, ..OnWorker::default() });
            index
        });
        &mut self.workers[index]
    }

    /// Whether the worker has given an observation.
    pub(in crate::ledger) fn knows(&self, worker_id: u32) -> bool {
        self.position(worker_id).is_ok()
    }

    pub fn depends_on(&self) -> &[Dependency] {
        &self.shared.depends_on
    }

    pub(in crate::ledger) fn unfollowed(&self) -> Option<&str> {
        self.shared.unfollowed.as_deref()
    }

    pub(in crate::ledger) fn has_blockers(&self) -> bool {
        self.workers.iter().filter_map(OnWorker::blockers).any(|blockers| !blockers.is_empty())
    }

    /// Says which episodes some of its dependencies are.
    pub(super) fn resolve(&mut self, depends_on: Vec<Dependency>) {
        self.shared.merge(Observation { depends_on, ..Default::default() });
    }

    /// Takes what a worker observed at `at`.
    pub fn update(&mut self, worker_id: u32, at: Timestamp, mut observation: Observation) {
        observation.bound();
        let shared_changes = self.shared.merge(observation.take(Facts::of_scope(Scope::Episode)));
        let mut labels = std::mem::take(&mut self.labels);
        let worker = self.worker(worker_id);
        observation.fill_in_dates(&worker.facts, at);
        worker.changed |= worker.packed.take(&mut observation, &mut labels);
        if let Some(first) = observation.samples.points().first() {
            let earlier = worker.changed.overlaps(Facts::SAMPLES);
            let earlier = if earlier { worker.samples_changed_from } else { Timestamp::MAX };
            worker.samples_changed_from = first.from.min(earlier);
        }
        worker.changed |= shared_changes | worker.facts.merge(observation);
        self.labels = labels;
        if self.labels.0.len() > LABEL_BYTES.max(2 * self.labels_in_use) {
            self.repack(Facts::ALL);
        }
    }

    /// Keeps only these of the packed facts, and only the labels that they use.
    fn repack(&mut self, facts: Facts) {
        let old = std::mem::take(&mut self.labels);
        for worker in &mut self.workers {
            let mut kept = std::mem::take(&mut worker.packed).unpack(facts, &old);
            worker.packed.take(&mut kept, &mut self.labels);
        }
        self.labels_in_use = self.labels.0.len();
    }

    fn observation(&self, worker: &OnWorker, facts: Facts) -> Observation {
        let mut observation = worker.facts.copy(facts);
        observation.merge(self.shared.copy(facts));
        observation.merge(worker.packed.unpack(facts, &self.labels));
        observation
    }

    /// These facts, for each worker. Each has those that are about the whole episode, but only the
    /// first has the graph, which is large.
    pub fn observations(&self, mut facts: Facts) -> impl Iterator<Item = (u32, Observation)> {
        self.workers.iter().map(move |worker| {
            let observation = self.observation(worker, facts);
            facts = facts & !Facts::GRAPH;
            (worker.id, observation)
        })
    }

    /// These facts of one worker, if it has given any.
    #[cfg(feature = "sql")]
    pub(super) fn observation_of(&self, worker_id: u32, facts: Facts) -> Option<Observation> {
        Some(self.observation(&self.workers[self.position(worker_id).ok()?], facts))
    }

    /// Marks as stale each frontier that could have moved or fallen behind.
    #[cfg(feature = "sql")]
    pub(super) fn doubt_frontiers(&mut self) {
        for frontier in self.workers.iter_mut().flat_map(|worker| &mut worker.facts.frontier) {
            frontier.is_stale = frontier.time != Frontier::EMPTY;
        }
    }

    pub(super) fn has_changed(&self, facts: Facts) -> bool {
        self.workers.iter().any(|worker| worker.changed.overlaps(facts))
    }

    /// Those of `facts` that have changed since this was last called. A worker's blockers and frontier go
    /// with any change, so that a reader who missed one has them at the next.
    pub fn take_changes(&mut self, mut facts: Facts) -> Vec<(u32, Observation)> {
        let mut changes = Vec::new();
        for worker in &self.workers {
            if worker.changed.overlaps(facts) {
                let wanted = (worker.changed | Facts::READINESS) & facts;
                let mut change = self.observation(worker, wanted);
                change.samples.keep_from(worker.samples_changed_from);
                facts = facts & !(wanted & Facts::GRAPH);
                changes.extend((!change.is_empty()).then_some((worker.id, change)));
            }
        }
        self.set_changed(Facts::NONE);
        changes
    }

    pub fn set_changed(&mut self, facts: Facts) {
        for worker in &mut self.workers {
            worker.changed = Facts::NONE;
            worker.mark_changed(facts);
        }
    }

    pub(in crate::ledger) fn processes(&self) -> impl Iterator<Item = &ProcessMemory> {
        self.workers.iter().flat_map(|worker| worker.facts.processes.iter().flatten())
    }

    pub(in crate::ledger) fn frontiers(&self) -> impl Iterator<Item = &Frontier> + Clone {
        self.workers.iter().filter_map(|worker| worker.facts.frontier.as_ref())
    }

    /// Since when it has been behind its inputs, if it is.
    pub(super) fn inputs_passed_at(&self) -> Option<Timestamp> {
        self.frontiers().filter_map(|frontier| frontier.inputs_passed_at).min()
    }

    /// Since when it has been further behind than `threshold`, if it is at `now`.
    pub(in crate::ledger) fn lagging_since(
        &self,
        now: Timestamp,
        threshold: Duration,
    ) -> Option<Timestamp> {
        let since = self.frontiers().filter_map(Frontier::behind_since).min()?.plus(threshold);
        (since < now).then(|| self.lagged.since.map_or(since, |earlier| earlier.min(since)))
    }

    pub(in crate::ledger) fn forget_blockers(&mut self, worker_id: u32) {
        if let Ok(at) = self.position(worker_id) {
            self.workers[at].facts.blockers = None;
        }
    }

    /// The episode has ended, so the last values of its changing facts are now to be stored.
    pub(super) fn end(&mut self) {
        for worker in &mut self.workers {
            worker.mark_changed(Facts::changing(true));
        }
    }

    /// An episode that ended `at` keeps a frontier only as a sign that it was behind then.
    pub(super) fn forget_frontiers_unless_behind(&mut self, at: Timestamp, threshold: Duration) {
        let is_behind = |frontier: &Frontier| {
            frontier.inputs_passed_at.is_some_and(|since| since.plus(NOTICEABLE) < at)
                || frontier.behind_since().is_some_and(|since| since.plus(threshold) < at)
        };
        for worker in &mut self.workers {
            worker.facts.frontier.take_if(|frontier| !is_behind(frontier));
        }
    }

    /// Keeps only the latest values.
    pub(super) fn forget_profile(&mut self) {
        let kept = Facts::of_kind(Kind::Latest);
        self.repack(kept);
        self.shared.take(!kept);
        for worker in &mut self.workers {
            worker.facts.take(!kept);
            worker.changed = worker.changed & kept;
        }
    }

    /// Whether it says nothing, or only that nothing holds the episode back.
    pub(in crate::ledger) fn is_empty(&self) -> bool {
        let unblocked = Observation { blockers: Some(Vec::new()), ..Default::default() };
        let says_nothing = |worker: &OnWorker| {
            worker.packed == Packed::default()
                && (worker.facts.is_empty() || worker.facts == unblocked)
        };
        self.shared.is_empty() && self.workers.iter().all(says_nothing)
    }

    /// The memory that this holds, counting itself.
    pub fn bytes(&self) -> usize {
        let on_workers = self
            .workers
            .iter()
            .map(|worker| worker.facts.heap_bytes() + worker.packed.heap_bytes());
        size_of::<Self>()
            + self.shared.heap_bytes()
            + self.labels.0.len()
            + self.workers.capacity() * size_of::<OnWorker>()
            + on_workers.sum::<usize>()
    }
}
