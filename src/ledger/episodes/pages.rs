//! A dense list of episodes whose clones share memory.

use std::hash::BuildHasher;
use std::sync::Arc;

use crate::ledger::Episode;

const PAGE: usize = 128;

/// A position in [`Pages`]. Removing an episode moves the last one into its slot.
pub(in crate::ledger) type Slot = u32;

#[derive(Clone, Debug, Default)]
struct Page {
    /// A hash of each episode's export id, so that a search by id reads four bytes an episode.
    tags: Vec<u32>,
    episodes: Vec<Arc<Episode>>,
}

/// A clone costs one pointer per page. Changing an episode that a clone shares copies that
/// episode and its page of pointers, once.
#[derive(Clone, Debug, Default)]
pub(in crate::ledger) struct Pages {
    pages: Vec<Arc<Page>>,
}

fn tag(export_id: &str) -> u32 {
    foldhash::fast::FixedState::default().hash_one(export_id) as u32
}

impl Pages {
    pub fn len(&self) -> usize {
        self.pages.last().map_or(0, |last| (self.pages.len() - 1) * PAGE + last.episodes.len())
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &Arc<Episode> {
        &self.pages[slot as usize / PAGE].episodes[slot as usize % PAGE]
    }

    #[inline]
    pub fn get_mut(&mut self, slot: Slot) -> &mut Episode {
        let page = Arc::make_mut(&mut self.pages[slot as usize / PAGE]);
        Arc::make_mut(&mut page.episodes[slot as usize % PAGE])
    }

    pub fn push(&mut self, episode: Episode) -> Slot {
        let slot = self.len();
        if slot.is_multiple_of(PAGE) {
            self.pages.push(Arc::default());
        }
        let page = Arc::make_mut(&mut self.pages[slot / PAGE]);
        page.tags.push(tag(episode.export_id()));
        page.episodes.push(Arc::new(episode));
        slot as Slot
    }

    pub fn swap_remove(&mut self, slot: Slot) -> Arc<Episode> {
        let last = self.len() - 1;
        let page = Arc::make_mut(&mut self.pages[last / PAGE]);
        let (tag, mut episode) = (page.tags.remove(last % PAGE), page.episodes.remove(last % PAGE));
        self.pages.truncate(last.div_ceil(PAGE));
        if (slot as usize) < last {
            let page = Arc::make_mut(&mut self.pages[slot as usize / PAGE]);
            page.tags[slot as usize % PAGE] = tag;
            std::mem::swap(&mut page.episodes[slot as usize % PAGE], &mut episode);
        }
        episode
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Episode>> {
        self.pages.iter().flat_map(|page| &page.episodes)
    }

    /// The slots of every episode of `export_id`, in any run.
    pub fn find(&self, export_id: &str) -> Vec<Slot> {
        let wanted = tag(export_id);
        let mut slots = Vec::new();
        for (number, page) in self.pages.iter().enumerate() {
            if page.tags.contains(&wanted) {
                let hits = page.tags.iter().enumerate().filter(|(_, tag)| **tag == wanted);
                slots.extend(hits.map(|(index, _)| (number * PAGE + index) as Slot));
            }
        }
        slots.retain(|slot| self.get(*slot).export_id() == export_id);
        slots
    }

    /// The slots whose episode `other` does not hold, unchanged, in the same slot.
    pub fn changed_from(&self, other: &Self) -> Vec<Slot> {
        let mut slots = Vec::new();
        for (number, page) in self.pages.iter().enumerate() {
            let theirs = other.pages.get(number);
            if theirs.is_some_and(|theirs| Arc::ptr_eq(page, theirs)) {
                continue;
            }
            for (index, episode) in page.episodes.iter().enumerate() {
                let twin = theirs.and_then(|theirs| theirs.episodes.get(index));
                if !twin.is_some_and(|twin| Arc::ptr_eq(episode, twin)) {
                    slots.push((number * PAGE + index) as Slot);
                }
            }
        }
        slots
    }
}
