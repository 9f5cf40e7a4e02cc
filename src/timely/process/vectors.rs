//! Says which of a worker's new blocks may be a batch's vectors, and so are to be [surveyed](super::survey).
//!
//! Short ones are too many to keep, and mostly lead to few bytes. So they count only for a while after the
//! worker has been making long records, such as documents.

use std::cell::Cell;

/// A block of this size may always be one. Timely's and differential's buffers are smaller.
pub(super) const VECTOR: usize = 16 << 10;
/// A merge of fewer strings or rows has no such block.
const VECTOR_RECORDS: usize = 512;
const SHORT_VECTOR: usize = 192;
const SHORT_VECTOR_RECORDS: usize = SHORT_VECTOR / size_of::<String>();
/// A string of this size is long.
const LONG_BYTES: usize = 2 << 10;
/// So many samples in a row, all long and of one origin, are records. A batch has fewer vectors.
const RUN: u32 = 8;
/// How many short vectors count after that.
const ALLOWANCE: u32 = 256;

thread_local! {
    // These have no destructor, so they can be used at any point in a thread's life.
    static LEAST: Cell<usize> = const { Cell::new(usize::MAX) };
    static ALLOWED: Cell<u32> = const { Cell::new(0) };
    /// The origin of the latest samples, and how many long ones in a row it has had.
    static LONG: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
}

/// This thread's worker has a surveyed dataflow. Until then no block is one.
pub(super) fn begin() {
    LEAST.set(LEAST.get().min(VECTOR));
}

/// Whether a new block may be a vector of records that point to other blocks.
#[inline(always)]
pub(super) fn may_point(size: usize, align: usize) -> bool {
    align >= align_of::<usize>() && size >= LEAST.get()
}

/// Whether a merge of so many records on this thread may have blocks that were kept.
pub(crate) fn may_be_kept(records: usize) -> bool {
    records >= if ALLOWED.get() > 0 { SHORT_VECTOR_RECORDS } else { VECTOR_RECORDS }
}

/// Notes a block that was kept. One that was not sampled has no `weight`.
pub(super) fn note(origin: u32, size: usize, align: usize, weight: usize) {
    if LEAST.get() == usize::MAX {
        return;
    }
    if size < VECTOR && may_point(size, align) {
        ALLOWED.set(ALLOWED.get().saturating_sub(1));
    } else if weight > 0 {
        let is_long = size >= if align < align_of::<usize>() { LONG_BYTES } else { VECTOR };
        let (earlier, count) = LONG.get();
        let count = if origin == earlier { count.saturating_add(1) } else { 1 };
        LONG.set((origin, if is_long { count } else { 0 }));
        if is_long && count >= RUN {
            ALLOWED.set(ALLOWANCE);
        }
    }
    LEAST.set(if ALLOWED.get() > 0 { SHORT_VECTOR } else { VECTOR });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_vectors_count_only_for_a_while_after_a_run_of_long_records() {
        let counts_after = |times, origins: u32, size, align| {
            (0..times).for_each(|time| note(time % origins, size, align, 1));
            may_point(1000, 8)
        };
        assert!(!counts_after(100, 1, 100_000, 1), "its worker is not surveyed");
        begin();
        assert!(!counts_after(100, 1, 300, 1), "short strings");
        assert!(!counts_after(100, 1, 8192, 8), "buffers");
        assert!(!counts_after(100, 2, 100_000, 8), "the vectors of batches");
        assert!(counts_after(100, 1, 100_000, 1) && may_be_kept(20));
        assert!(!counts_after(ALLOWANCE, 1, 1000, 8) && !may_be_kept(20));
    }
}
