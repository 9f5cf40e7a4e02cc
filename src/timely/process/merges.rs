//! Tells the large blocks of an arrangement's merge from whatever the worker allocated next.
//!
//! Differential logs that a merge begins, and at once takes the room for its result. So if it has large
//! blocks, they are the first after that event. The question is how many it has, which may be none.

use std::time::{Duration, Instant};

use super::vectors::VECTOR;

/// A batch has this many vectors.
const MOST_BLOCKS: usize = 6;
/// A worker that keeps its core allocates a merge's next block within this time.
const PROMPT: Duration = Duration::from_millis(1);
/// A merge's blocks are allocated within 500 bytes of stack, and its caller is several kilobytes away.
const STACK_BYTES: usize = 1500;
/// No record is taken to be wider, apart from what it points to.
const WIDEST_RECORD: u64 = 4096;
/// A merge of this many bytes is taken to have large blocks, however late they come.
const SURELY_LARGE: u64 = 2_000_000;

/// A large block that a worker has allocated.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub address: usize,
    pub size: usize,
    pub at: Instant,
    /// Where the worker's stack had got to.
    pub stack: usize,
    pub operator: Option<usize>,
}

/// A merge that has begun.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Merge {
    pub began: Instant,
    /// When differential next logged anything.
    pub next_event: Option<Instant>,
    pub records: u64,
}

impl Merge {
    /// Its own among `blocks`. `record_bytes` is what a record of its arrangement takes on average.
    pub(super) fn own(&self, mut blocks: Vec<Block>, record_bytes: u64) -> Vec<Block> {
        blocks.retain(|it| self.began <= it.at && self.next_event.is_none_or(|at| it.at <= at));
        let is_exact = |size: u64| size.is_multiple_of(self.records * size_of::<usize>() as u64);
        // Short blocks are too common for their time to tell.
        blocks.retain(|it| it.size >= VECTOR || is_exact(it.size as u64));
        blocks.sort_by_key(|block| block.at);
        let Some(&first) = blocks.first() else { return blocks };
        let (expected, mut previous) = (self.records.saturating_mul(record_bytes), self.began);
        let is_own = |block: &Block| {
            let (size, gap) = (block.size as u64, block.at - previous);
            previous = block.at;
            // On a busy machine the worker often loses its core just here, so then only the size can tell.
            let is_as_expected = expected >= SURELY_LARGE && size / 2 <= expected;
            // An allocator can be as slow, when it has many small frees to tidy up.
            let is_in_time = gap <= PROMPT || is_exact(size);
            let could_be_filled = size / WIDEST_RECORD <= self.records;
            block.operator == first.operator
                && block.stack.abs_diff(first.stack) <= STACK_BYTES
                && (is_as_expected || could_be_filled && is_in_time)
        };
        blocks.into_iter().take(MOST_BLOCKS).take_while(is_own).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1_000_000;

    /// How many blocks belong to a merge of records of 100 bytes. Each is given by its microseconds
    /// after the merge began, its size and its stack.
    fn own(records: u64, blocks: &[(u64, usize, usize)]) -> usize {
        let began = Instant::now();
        let after = |micros| began + Duration::from_micros(micros);
        let block = |&(micros, size, stack)| Block {
            address: 0,
            size,
            at: after(micros),
            stack,
            operator: None,
        };
        let merge = Merge { began, next_event: Some(after(1_000_000)), records };
        merge.own(blocks.iter().map(block).collect(), 100).len()
    }

    #[test]
    fn a_large_merge_has_its_blocks_however_long_the_worker_was_kept_from_its_core() {
        assert_eq!(own(100_000, &[(10, MB, 500), (20, 9 * MB, 0)]), 2);
        assert_eq!(own(100_000, &[(15_000, MB, 500), (120_000, 9 * MB, 0)]), 2);
    }

    #[test]
    fn what_follows_a_merge_is_not_its_own() {
        assert_eq!(own(100_000, &[(10, MB, 0), (20, MB, 6000), (30, MB, 0)]), 1);
        assert_eq!(own(100_000, &[(10, MB, 0), (15_000, 50 * MB, 0)]), 1);
        assert_eq!(own(100_000, &[(10, MB, 0), (2_000_000, MB, 0)]), 1);
    }

    #[test]
    fn a_small_merge_has_only_a_prompt_block_that_its_records_could_fill() {
        assert_eq!(own(2000, &[(10, MB / 4, 0)]), 1);
        assert_eq!(own(2000, &[(15_000, MB / 4, 0)]), 0);
        assert_eq!(own(2000, &[(10, 100 * MB, 0)]), 0);
    }

    #[test]
    fn a_short_block_is_a_merges_only_if_it_has_whole_words_for_just_its_records() {
        assert_eq!(own(20, &[(10, 464, 0)]), 0);
        assert_eq!(own(20, &[(10, 464, 0), (20, 20 * 24, 0)]), 1);
    }

    #[test]
    fn a_late_block_is_a_small_merges_if_it_has_whole_words_for_just_its_records() {
        assert_eq!(own(1600, &[(15_000, 1600 * 24, 0)]), 1);
        assert_eq!(own(1600, &[(15_000, 1601 * 24, 0)]), 0);
        assert_eq!(own(1600, &[(15_000, 1600 * 8000, 0)]), 0);
    }
}
