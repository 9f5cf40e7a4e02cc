//! Remembers which blocks were allocated around a sample, since one of them may point to it.
//!
//! A row of strings is a block that points to others. A batch points only to the row, which is seldom
//! sampled itself. But a row is made together with its parts, a little before or after them.

use std::cell::Cell;

use super::blocks::{NEIGHBOUR_COUNT, Neighbours, Sample};

/// A sample has the blocks just before it, a few from further back, and those just after it.
const NEAR: usize = 8;
const FAR: usize = 4;
const LATER: usize = NEIGHBOUR_COUNT - NEAR - FAR;
const REMEMBERED: usize = 256;
const ADDRESS_BITS: u32 = 48;

struct Latest {
    blocks: [Cell<u64>; REMEMBERED],
    count: Cell<usize>,
    /// A sample that awaits its later neighbours, and the count at which it has them.
    waiting: Cell<Option<Sample>>,
    due: Cell<usize>,
}

thread_local! {
    /// It has no destructor, so it can be used at any point in a thread's life.
    static LATEST: Latest = const {
        Latest {
            blocks: [const { Cell::new(0) }; _],
            count: Cell::new(0),
            waiting: Cell::new(None),
            due: Cell::new(0),
        }
    };
}

/// For each block that is aligned for pointers.
#[inline(always)]
pub(super) fn note(address: usize, size: usize) {
    LATEST.with(|latest| {
        let (count, size) = (latest.count.get().wrapping_add(1), size.min(u16::MAX.into()));
        latest.count.set(count);
        latest.blocks[count % REMEMBERED].set((size as u64) << ADDRESS_BITS | address as u64);
        if count == latest.due.get() {
            latest.give_later();
        }
    });
}

/// Gives a new sample its earlier neighbours, and in time its later ones.
pub(super) fn introduce(sample: Sample) {
    LATEST.with(|latest| {
        latest.give_later();
        // One that is further back has room to point to all since, and is not one of a run of like parts.
        let may_be_whole = |steps: &usize| {
            let [size, next] = [*steps, steps - 1].map(|steps| split(latest.back(steps)).1);
            size >= steps * size_of::<usize>() && size != next
        };
        let steps = (0..NEAR).chain((NEAR..REMEMBERED).filter(may_be_whole).take(FAR));
        sample.set_neighbours(0, steps.map(|steps| latest.back(steps)).chain([0; NEIGHBOUR_COUNT]));
        latest.waiting.set(Some(sample));
        latest.due.set(latest.count.get().wrapping_add(LATER));
    });
}

impl Latest {
    fn back(&self, steps: usize) -> u64 {
        self.blocks[self.count.get().wrapping_sub(steps) % REMEMBERED].get()
    }

    #[cold]
    #[inline(never)]
    fn give_later(&self) {
        if let Some(sample) = self.waiting.take() {
            sample.set_neighbours(NEAR + FAR, (0..LATER).map(|steps| self.back(steps)));
        }
    }
}

fn split(packed: u64) -> (usize, usize) {
    ((packed % (1 << ADDRESS_BITS)) as usize, (packed >> ADDRESS_BITS) as usize)
}

/// The address and size of each.
pub(super) fn blocks(neighbours: Neighbours) -> impl Iterator<Item = (usize, usize)> {
    neighbours.into_iter().filter(|packed| *packed != 0).map(split)
}
