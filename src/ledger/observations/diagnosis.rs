//! The latest observations of one episode, by worker.

use std::time::Duration;

use super::costs::Labels;
use super::observation::DEPENDENCIES;
use crate::ledger::{Blocker, Dependency, Frontier, Observation, Timestamp};

/// Names that are no longer used are let go when all take this many bytes, or twice as many as the
/// last time.
const LABEL_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, Default)]
pub(in crate::ledger) struct OnWorker {
    pub id: u32,
    pub blockers: Option<Vec<Blocker>>,
    costs: Option<Box<[u8]>>,
    peak_records: Option<u64>,
    frontier: Option<Box<Frontier>>,
    /// What has changed since [`Diagnosis::take_changes`]: anything, and more than blockers and the
    /// frontier.
    pub is_changed: (bool, bool),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Diagnosis {
    /// Ordered by id.
    pub(in crate::ledger) workers: Vec<OnWorker>,
    labels: Labels,
    labels_in_use: usize,
    peak_memory: Option<u64>,
    pub(in crate::ledger) depends_on: Vec<Dependency>,
    /// Since when it had been lagging at its frontier's last move, and when it last stopped.
    pub(in crate::ledger) lagged: (Option<Timestamp>, Option<Timestamp>),
}

impl Diagnosis {
    pub(in crate::ledger) fn worker(&mut self, id: u32) -> &mut OnWorker {
        let index = self.workers.binary_search_by_key(&id, |own| own.id).unwrap_or_else(|index| {
            self.workers.insert(index, OnWorker { id, ..OnWorker::default() });
            index
        });
        &mut self.workers[index]
    }

    /// Whether the worker has given an observation.
    pub(in crate::ledger) fn knows(&self, id: u32) -> bool {
        self.workers.binary_search_by_key(&id, |own| own.id).is_ok()
    }

    /// Takes what a worker observed at `at`.
    pub fn update(&mut self, worker_id: u32, at: Timestamp, mut observation: Observation) {
        observation.bound();
        let Observation {
            mut blockers,
            operators,
            peak_records,
            peak_memory,
            depends_on,
            mut frontier,
        } = observation;
        let costs = operators.map(|operators| self.labels.pack(&operators));
        let mut is_more = peak_memory > self.peak_memory;
        self.peak_memory = self.peak_memory.max(peak_memory);
        for new in depends_on {
            let is_new = self.depends_on.iter().all(|known| known.export_id != new.export_id);
            if is_new && self.depends_on.len() < DEPENDENCIES {
                self.depends_on.push(new);
                is_more = true;
            }
        }
        let own = self.worker(worker_id);
        for new in blockers.iter_mut().flatten() {
            let old = own.blockers.iter().flatten().find(|old| old.is_same_as(new));
            new.since = new.since.or(old.and_then(|old| old.since)).or(Some(at));
        }
        if let Some(new) = &mut frontier {
            let old = own.frontier.as_ref().filter(|old| old.time == new.time);
            new.advanced_at = new.advanced_at.or(old.and_then(|old| old.advanced_at)).or(Some(at));
        }
        own.is_changed.0 |= replace(&mut own.frontier, frontier.map(Box::new));
        is_more |= replace(&mut own.costs, costs) | replace(&mut own.peak_records, peak_records);
        own.is_changed.0 |= replace(&mut own.blockers, blockers) | is_more;
        own.is_changed.1 |= is_more;
        if self.labels.0.len() > LABEL_BYTES.max(2 * self.labels_in_use) {
            let old = std::mem::take(&mut self.labels);
            let all = self.workers.iter_mut().filter_map(|worker| worker.costs.as_mut());
            all.for_each(|costs| *costs = self.labels.pack(&old.unpack(costs)));
            self.labels_in_use = self.labels.0.len();
        }
    }

    /// What is known of a worker: all, or only its blockers and its frontier.
    fn observation(&self, worker: &OnWorker, is_whole: bool) -> (u32, Observation) {
        let (blockers, frontier) = (worker.blockers.clone(), worker.frontier.as_deref().cloned());
        let mut observation = Observation { blockers, frontier, ..Default::default() };
        if is_whole {
            observation.operators = worker.costs.as_ref().map(|costs| self.labels.unpack(costs));
            (observation.peak_records, observation.peak_memory) =
                (worker.peak_records, self.peak_memory);
            observation.depends_on = self.depends_on.clone();
        }
        (worker.id, observation)
    }

    /// An observation for each worker.
    pub fn observations(&self, is_whole: bool) -> impl Iterator<Item = (u32, Observation)> {
        self.workers.iter().map(move |worker| self.observation(worker, is_whole))
    }

    /// What has changed since this was last called.
    pub fn take_changes(&mut self) -> Vec<(u32, Observation)> {
        let changed = self.workers.iter().filter(|worker| worker.is_changed.0);
        let changes = changed.map(|own| self.observation(own, own.is_changed.1)).collect();
        self.mark_all(false);
        changes
    }

    pub(in crate::ledger) fn frontiers(&self) -> impl Iterator<Item = &Frontier> + Clone {
        self.workers.iter().filter_map(|worker| worker.frontier.as_deref())
    }

    /// Since when it has been further behind than `threshold`, if it is at `now`.
    pub(in crate::ledger) fn lagging_since(
        &self,
        now: Timestamp,
        threshold: Duration,
    ) -> Option<Timestamp> {
        let since = self.frontiers().filter_map(Frontier::behind_since).min()?.plus(threshold);
        (since < now).then(|| self.lagged.0.map_or(since, |earlier| earlier.min(since)))
    }

    pub(in crate::ledger) fn forget_blockers(&mut self, worker_id: u32) {
        if let Ok(at) = self.workers.binary_search_by_key(&worker_id, |own| own.id) {
            self.workers[at].blockers = None;
        }
    }

    /// For an episode that has ended, whose blockers are then to be stored, if it keeps them.
    pub(super) fn forget_gauges(&mut self, keeps_blockers: bool) {
        for worker in &mut self.workers {
            worker.blockers.take_if(|_| !keeps_blockers);
            worker.is_changed.0 = worker.blockers.is_some() || worker.is_changed.1;
            worker.frontier = None;
        }
    }

    /// Keeps only blockers and frontiers.
    pub(super) fn forget_profile(&mut self) {
        (self.labels, self.labels_in_use, self.peak_memory, self.depends_on) = Default::default();
        for worker in &mut self.workers {
            (worker.costs, worker.peak_records, worker.is_changed.1) = Default::default();
        }
    }

    pub(in crate::ledger) fn is_empty(&self) -> bool {
        let says_nothing = |own: &OnWorker| {
            own.blockers.as_ref().is_none_or(Vec::is_empty)
                && (&own.costs, own.peak_records, &own.frontier) == (&None, None, &None)
        };
        self.peak_memory.is_none()
            && self.depends_on.is_empty()
            && self.workers.iter().all(says_nothing)
    }

    pub fn mark_all(&mut self, is_changed: bool) {
        self.workers.iter_mut().for_each(|worker| worker.is_changed = (is_changed, is_changed));
    }

    /// The memory that this holds, counting itself.
    pub fn bytes(&self) -> usize {
        let blocker = |Blocker { operator, address, time, explanation, .. }: &Blocker| {
            size_of::<Blocker>()
                + [operator, address, time, explanation]
                    .into_iter()
                    .flatten()
                    .map(String::len)
                    .sum::<usize>()
        };
        let workers = self.workers.iter().map(|worker| {
            worker.costs.as_ref().map_or(0, |costs| costs.len())
                + worker.frontier.as_ref().map_or(0, |own| size_of::<Frontier>() + own.time.len())
                + worker.blockers.iter().flatten().map(blocker).sum::<usize>()
        });
        let dependencies =
            self.depends_on.iter().map(|on| size_of::<Dependency>() + on.export_id.len());
        let own = size_of::<Self>() + self.workers.capacity() * size_of::<OnWorker>();
        own + self.labels.0.len() + workers.chain(dependencies).sum::<usize>()
    }
}

/// Says whether `new` is something, and something else.
fn replace<T: PartialEq>(held: &mut Option<T>, new: Option<T>) -> bool {
    let is_change = new.is_some() && new != *held;
    if is_change {
        *held = new;
    }
    is_change
}
