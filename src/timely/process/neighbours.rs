//! Remembers which blocks were allocated around a sample, since one of them may point to it.
//!
//! A row of strings is a block that points to others. A batch points only to the row, which is seldom
//! sampled itself. But a row is made together with its parts, a little before or after them.

use std::cell::Cell;

use super::blocks::Sample;

pub(super) const COUNT: usize = 16;
/// How many of those come after the sample.
const LATER: usize = 4;
const ADDRESS_BITS: u32 = 48;

/// Each has a block's address, and above that its size, up to 64 KiB.
pub(super) type Neighbours = [u64; COUNT];

struct Latest {
    blocks: [Cell<u64>; COUNT],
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
        latest.blocks[count % COUNT].set((size as u64) << ADDRESS_BITS | address as u64);
        if count == latest.due.get() {
            latest.give();
        }
    });
}

/// Gives a new sample its earlier neighbours, and in time its later ones.
pub(super) fn introduce(sample: Sample) {
    LATEST.with(|latest| {
        latest.give();
        sample.set_neighbours(latest.blocks.each_ref().map(Cell::get));
        latest.waiting.set(Some(sample));
        latest.due.set(latest.count.get().wrapping_add(LATER));
    });
}

impl Latest {
    #[cold]
    #[inline(never)]
    fn give(&self) {
        if let Some(sample) = self.waiting.take() {
            sample.set_neighbours(self.blocks.each_ref().map(Cell::get));
        }
    }
}

/// The address and size of each.
pub(super) fn blocks(neighbours: Neighbours) -> impl Iterator<Item = (usize, usize)> {
    let split = |packed: u64| (packed % (1 << ADDRESS_BITS), packed >> ADDRESS_BITS);
    let blocks = neighbours.into_iter().filter(|packed| *packed != 0).map(split);
    blocks.map(|(address, size)| (address as usize, size as usize))
}
