//! Finds episodes by their key, the current episode of an id, and the open episodes of a run.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;

use super::pages::{Pages, Slot};
use crate::ledger::{Episode, RunId};

/// The episodes, with three indexes that hold slots only.
///
/// `current` holds exactly the episodes that are not superseded. Runs are compared by address:
/// the ledger keeps one `Arc<RunId>` for each run.
#[derive(Debug, Default)]
pub(in crate::ledger) struct Store {
    pub pages: Pages,
    by_key: HashTable<Slot>,
    current: HashTable<Slot>,
    /// The episodes that some worker may still run, by their run's address.
    open: BTreeSet<(usize, Slot)>,
    hasher: Hasher,
    /// Only a guess: any episode may be there by now, or none.
    recent: Slot,
}

#[derive(Debug, Default)]
struct Hasher(foldhash::fast::RandomState);

impl Hasher {
    fn id(&self, run: &Arc<RunId>, id: &str) -> u64 {
        self.0.hash_one((Arc::as_ptr(run), id))
    }

    fn key(&self, run: &Arc<RunId>, id: &str, dataflow_id: u64) -> u64 {
        self.0.hash_one((Arc::as_ptr(run), dataflow_id, id))
    }

    fn id_of(&self, episode: &Episode) -> u64 {
        self.id(&episode.run, episode.export_id())
    }

    fn key_of(&self, episode: &Episode) -> u64 {
        self.key(&episode.run, episode.export_id(), episode.dataflow_id())
    }
}

/// Whether it holds under a third of what it could. Its `capacity` would not tell, since that leaves
/// out the places from which entries were removed.
fn is_sparse(table: &HashTable<Slot>) -> bool {
    table.len() < table.num_buckets() * 7 / 8 / 3
}

impl Store {
    /// An episode's events tend to come together, so the last one found is tried first.
    pub fn find(&mut self, run: &Arc<RunId>, id: &str, dataflow_id: u64) -> Option<Slot> {
        if (self.recent as usize) >= self.pages.len()
            || !self.is_at(self.recent, run, id, dataflow_id)
        {
            self.recent = self.look_up(run, id, dataflow_id)?;
        }
        Some(self.recent)
    }

    #[inline]
    pub fn look_up(&self, run: &Arc<RunId>, id: &str, dataflow_id: u64) -> Option<Slot> {
        let matches = |slot: &Slot| self.is_at(*slot, run, id, dataflow_id);
        self.by_key.find(self.hasher.key(run, id, dataflow_id), matches).copied()
    }

    #[inline]
    fn is_at(&self, slot: Slot, run: &Arc<RunId>, id: &str, dataflow_id: u64) -> bool {
        let held = self.pages.get(slot);
        held.dataflow_id() == dataflow_id && Arc::ptr_eq(&held.run, run) && held.export_id() == id
    }

    pub fn current(&self, run: &Arc<RunId>, id: &str) -> Option<Slot> {
        let matches = |slot: &Slot| {
            let held = self.pages.get(*slot);
            Arc::ptr_eq(&held.run, run) && held.export_id() == id
        };
        self.current.find(self.hasher.id(run, id), matches).copied()
    }

    /// Adds an episode. Unless it is superseded, its id must have no current episode.
    pub fn insert(&mut self, episode: Episode) -> Slot {
        let slot = self.pages.push(episode);
        if !self.pages.get(slot).is_closed() {
            self.update_open(slot);
        }
        let Self { pages, hasher, .. } = self;
        let key_hash = |slot: &Slot| hasher.key_of(pages.get(*slot));
        self.by_key.insert_unique(key_hash(&slot), slot, key_hash);
        if !pages.get(slot).superseded {
            let id_hash = |slot: &Slot| hasher.id_of(pages.get(*slot));
            self.current.insert_unique(id_hash(&slot), slot, id_hash);
        }
        slot
    }

    /// To be called when an episode has closed or reopened.
    pub fn update_open(&mut self, slot: Slot) {
        let episode = self.pages.get(slot);
        let entry = (address(&episode.run), slot);
        if episode.is_closed() {
            self.open.remove(&entry)
        } else {
            self.open.insert(entry)
        };
    }

    /// Takes the episode out of the `mz_introspection` relations, for all workers and for good.
    pub fn supersede(&mut self, slot: Slot) {
        relink(&mut self.current, self.hasher.id_of(self.pages.get(slot)), slot, None);
        self.pages.get_mut(slot).superseded = true;
    }

    /// Removes an episode; the last one moves into its slot.
    pub fn swap_remove(&mut self, slot: Slot) -> Arc<Episode> {
        let last = self.pages.len() as Slot - 1;
        for (from, to) in [(slot, None), (last, Some(slot))] {
            let episode = self.pages.get(from);
            relink(&mut self.by_key, self.hasher.key_of(episode), from, to);
            relink(&mut self.current, self.hasher.id_of(episode), from, to);
            if !episode.is_closed() && self.open.remove(&(address(&episode.run), from)) {
                self.open.extend(to.map(|to| (address(&episode.run), to)));
            }
        }
        let removed = self.pages.swap_remove(slot);
        let Self { pages, hasher, .. } = self;
        if is_sparse(&self.by_key) {
            self.by_key.shrink_to_fit(|slot| hasher.key_of(pages.get(*slot)));
        }
        if is_sparse(&self.current) {
            self.current.shrink_to_fit(|slot| hasher.id_of(pages.get(*slot)));
        }
        removed
    }

    /// The slots of the run's episodes that some worker may still run, oldest first.
    pub fn open_of_run(&self, run: &Arc<RunId>) -> Vec<Slot> {
        let entries = self.open.range((address(run), 0)..=(address(run), Slot::MAX));
        self.oldest_first(entries.map(|(_, slot)| *slot).collect())
    }

    /// The slots of all the run's episodes, oldest first. Reads every episode.
    pub fn of_run(&self, run: &Arc<RunId>) -> Vec<Slot> {
        let all = 0..self.pages.len() as Slot;
        self.oldest_first(all.filter(|s| Arc::ptr_eq(&self.pages.get(*s).run, run)).collect())
    }

    fn oldest_first(&self, mut slots: Vec<Slot>) -> Vec<Slot> {
        slots.sort_by_key(|slot| self.pages.get(*slot).dataflow_id());
        slots
    }
}

fn address(run: &Arc<RunId>) -> usize {
    Arc::as_ptr(run).addr()
}

fn relink(index: &mut HashTable<Slot>, hash: u64, from: Slot, to: Option<Slot>) {
    if let Ok(mut entry) = index.find_entry(hash, |slot| *slot == from) {
        match to {
            Some(to) => *entry.get_mut() = to,
            None => drop(entry.remove()),
        }
    }
}
