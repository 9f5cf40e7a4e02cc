//! Remembers the latest runs and episodes to have left the ledger, in bounded memory.
//!
//! No relation shows any of it. It is what tells a resend from news, and what gives a late row the
//! rest of its episode.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use crate::ledger::runs::run::{Process, Run};
use crate::ledger::{Episode, EpisodeKey, Fate, Population, RunId, Timestamp};

/// Memory for runs, and the least for each population's unfinished episodes.
const BYTES: u64 = 4 << 20;
/// A population remembers one finished episode for this many bytes of its budget, in a thirtieth
/// of them.
const BUDGET_PER_FINISHED: u64 = 4096;
/// About what a run's notes and its emptied roster take.
const NOTES_BYTES: usize = 400;
/// An entry's share of the maps that find it.
const INDEX_BYTES: u64 = 256;

/// Values by key, which also knows their total size and which of them is the oldest.
#[derive(Clone, Debug)]
struct Aging<K, V> {
    values: BTreeMap<K, Aged<V>>,
    by_age: BTreeMap<u64, K>,
    bytes: u64,
}

#[derive(Clone, Debug)]
struct Aged<V> {
    /// A lower number is older.
    age: u64,
    bytes: u64,
    value: V,
}

impl<K, V> Default for Aging<K, V> {
    fn default() -> Self {
        Self { values: BTreeMap::new(), by_age: BTreeMap::new(), bytes: 0 }
    }
}

impl<K: Clone + Ord, V> Aging<K, V> {
    fn insert(&mut self, key: K, value: V, bytes: u64) {
        self.remove(&key);
        let age = self.by_age.last_key_value().map_or(0, |(age, _)| age + 1);
        self.by_age.insert(age, key.clone());
        self.values.insert(key, Aged { age, bytes: bytes + INDEX_BYTES, value });
        self.bytes += bytes + INDEX_BYTES;
    }

    fn remove(&mut self, key: &K) -> Option<V> {
        let Aged { age, bytes, value } = self.values.remove(key)?;
        self.by_age.remove(&age);
        self.bytes -= bytes;
        Some(value)
    }

    fn pop_oldest(&mut self) -> Option<V> {
        self.remove(&self.by_age.values().next()?.clone())
    }

    fn oldest_first(&self) -> impl Iterator<Item = &V> {
        self.by_age.values().filter_map(|key| Some(&self.values.get(key)?.value))
    }
}

/// No run or episode is both here and in the ledger.
#[derive(Clone, Debug, Default)]
pub(crate) struct Past {
    runs: Aging<RunId, Run>,
    /// Episodes that can get no more rows, with the time of the last.
    finished: foldhash::HashMap<EpisodeKey, Timestamp>,
    /// The same by population, oldest first, with the time at which each ended.
    finished_order: [VecDeque<(EpisodeKey, Timestamp)>; 2],
    /// Episodes that can, because they were lost or their number of workers was never given.
    unfinished: [Aging<EpisodeKey, Arc<Episode>>; 2],
    /// Those of `unfinished` that some worker may still run.
    open: BTreeSet<EpisodeKey>,
}

/// All that is left of an episode for which the past has no more room.
pub(in crate::ledger) struct Forgotten {
    pub key: EpisodeKey,
    pub last_event_at: Timestamp,
    pub was_lost: bool,
}

impl Past {
    /// Gives the runs that this pushes out.
    pub fn add_run(&mut self, mut run: Run) -> Vec<Run> {
        let processes = run.processes.len() * size_of::<Process>() + run.synced_through.len() * 16;
        run.roster = Arc::new(run.roster.emptied());
        let bytes = 2 * (size_of::<Run>() + processes) + run.id.replica.len() + NOTES_BYTES;
        self.runs.insert(RunId::clone(&run.id), run, bytes as u64);
        std::iter::from_fn(|| (self.runs.bytes > BYTES).then(|| self.runs.pop_oldest())?).collect()
    }

    pub fn add_finished(
        &mut self,
        key: EpisodeKey,
        population: Population,
        [last_event_at, ended_at]: [Timestamp; 2],
    ) {
        self.finished_order[population as usize].push_back((key.clone(), ended_at));
        self.finished.insert(key, last_event_at);
    }

    pub fn add_unfinished(&mut self, episode: Arc<Episode>) {
        let (key, bytes) = (episode.key(), episode.bytes() + episode.export_id().len() as u64);
        if !episode.is_closed() {
            self.open.insert(key.clone());
        }
        self.unfinished[episode.population() as usize].insert(key, episode, bytes);
    }

    /// Removes one of the population's oldest episodes, if it has too many for its `budget`, or
    /// one that ended by `horizon`.
    pub(in crate::ledger) fn pop(
        &mut self,
        population: Population,
        budget: u64,
        horizon: Timestamp,
    ) -> Option<Forgotten> {
        let order = &mut self.finished_order[population as usize];
        let is_over = order.len() as u64 >= budget / BUDGET_PER_FINISHED;
        if let Some((key, _)) = order.pop_front_if(|(_, ended_at)| is_over || *ended_at <= horizon)
        {
            let last_event_at = self.finished.remove(&key)?;
            if order.len() < order.capacity() / 3 {
                order.shrink_to_fit();
                self.finished.shrink_to_fit();
            }
            return Some(Forgotten { key, last_event_at, was_lost: false });
        }
        let episodes = &mut self.unfinished[population as usize];
        let is_due = episodes.oldest_first().next()?.ended_at() <= Some(horizon);
        let episode =
            (is_due || episodes.bytes > BYTES.max(budget / 2)).then(|| episodes.pop_oldest())??;
        let (key, was_lost) = (episode.key(), episode.fate() == Fate::Lost);
        self.open.remove(&key);
        Some(Forgotten { key, last_event_at: episode.last_event_at(), was_lost })
    }

    /// The earliest end among the episodes that [`Self::pop`] would look at.
    pub(super) fn next_end(&self) -> Option<Timestamp> {
        let finished = self.finished_order.iter().filter_map(|order| Some(order.front()?.1));
        let unfinished = self
            .unfinished
            .iter()
            .filter_map(|episodes| episodes.oldest_first().next()?.ended_at());
        finished.chain(unfinished).min()
    }
}

impl Past {
    pub(in crate::ledger) fn run(&mut self, id: &RunId) -> Option<&mut Run> {
        Some(&mut self.runs.values.get_mut(id)?.value)
    }

    /// The newest run of the replica that is older than `id`.
    pub(in crate::ledger) fn run_before(&mut self, id: &RunId) -> Option<&mut Run> {
        let (before, Aged { value: run, .. }) = self.runs.values.range_mut(..id).next_back()?;
        (before.replica == id.replica).then_some(run)
    }

    pub(in crate::ledger) fn runs_after(&self, id: &RunId) -> impl Iterator<Item = &Run> {
        let after = self.runs.values.range((Bound::Excluded(id), Bound::Unbounded));
        after.map(|(_, run)| &run.value).take_while(|run| run.id.replica == id.replica)
    }

    pub(in crate::ledger) fn take_run(&mut self, id: &RunId) -> Option<Run> {
        self.runs.remove(id)
    }

    /// The time of the episode's last row, if it is known to have had all its rows.
    pub(in crate::ledger) fn finished(&self, key: &EpisodeKey) -> Option<Timestamp> {
        self.finished.get(key).copied()
    }

    pub(in crate::ledger) fn unfinished(&self, key: &EpisodeKey) -> Option<&Episode> {
        self.unfinished.iter().find_map(|episodes| Some(&*episodes.values.get(key)?.value))
    }

    pub(super) fn take_unfinished(&mut self, key: &EpisodeKey) -> Option<Arc<Episode>> {
        self.open.remove(key);
        self.unfinished.iter_mut().find_map(|episodes| episodes.remove(key))
    }

    pub(in crate::ledger) fn remove(&mut self, key: &EpisodeKey) {
        self.take_unfinished(key);
        if self.finished.remove(key).is_some() {
            for order in &mut self.finished_order {
                order.retain(|(held, _)| held != key);
            }
        }
    }

    /// The run's episodes that some worker may still run: all of them, or those of one id.
    pub(in crate::ledger) fn open(
        &self,
        run: &Arc<RunId>,
        id: Option<&Arc<str>>,
    ) -> Vec<EpisodeKey> {
        if self.open.is_empty() {
            return Vec::new();
        }
        let first = EpisodeKey::new(run, id.map_or("", |id| id), 0);
        let is_asked =
            |key: &&EpisodeKey| key.run == *run && id.is_none_or(|id| key.export_id == *id);
        self.open.range(first..).take_while(is_asked).cloned().collect()
    }

    /// Compares `key` with the newest unfinished episode of its id. Marks that one superseded if it is
    /// older, and returns true if it is newer.
    pub(in crate::ledger) fn supersede(&mut self, key: &EpisodeKey) -> bool {
        let mut is_superseded = false;
        for episodes in self.unfinished.iter_mut().filter(|episodes| !episodes.values.is_empty()) {
            let of_id = key.with_dataflow(0)..=key.with_dataflow(u64::MAX);
            match episodes.values.range_mut(of_id).next_back() {
                Some((newest, _)) if newest.dataflow_id > key.dataflow_id => is_superseded = true,
                Some((_, older)) => Arc::make_mut(&mut older.value).superseded = true,
                None => {}
            }
        }
        is_superseded
    }
}

/// What a checkpoint saves, each kind oldest first.
#[cfg(feature = "sql")]
impl Past {
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.oldest_first()
    }

    /// With the times of the last row and of the end.
    pub fn all_finished(&self) -> impl Iterator<Item = (&EpisodeKey, Population, [Timestamp; 2])> {
        Population::ALL.into_iter().flat_map(move |population| {
            let keys = self.finished_order[population as usize].iter();
            keys.filter_map(move |(key, ended_at)| {
                Some((key, population, [self.finished(key)?, *ended_at]))
            })
        })
    }

    pub fn all_unfinished(&self) -> impl Iterator<Item = &Episode> {
        self.unfinished.iter().flat_map(Aging::oldest_first).map(|episode| &**episode)
    }
}
