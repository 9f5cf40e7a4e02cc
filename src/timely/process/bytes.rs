//! Estimates the bytes that each operator holds, from a sample of its allocations.
//!
//! On average one byte in each [`GAP`] is sampled, and its allocation stands for that many. A large
//! allocation always counts, at its true size.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use super::account::{Account, Charge};
use super::blocks::{self, NewBlock, Standing};
use super::merges::{Block, Merge};
use super::raw::arc_slot::ArcSlot;
use super::vectors::{self, VECTOR, may_point};
use super::{guesses, neighbours, operator};
use crate::recorder::{allocation_failed, wait_for_last_word};

const GAP: usize = 128 << 10;
/// No gap between samples is as long as this.
const LARGE: usize = GAP + GAP / 2;
/// How many of a worker's latest large blocks may be [claimed](Holdings::claim), and as many of each lesser kind.
const RECENT: usize = 64;
/// Memory that is given back when an allocation fails, so that hydralog's threads can tell of that.
const RESERVE_BYTES: usize = 8 << 20;

static RESERVE: ArcSlot<Vec<u8>> = ArcSlot::new();
static WORKERS: AtomicU64 = AtomicU64::new(0);
static IS_TRACKING: AtomicBool = AtomicBool::new(false);

/// Some of a worker's latest blocks that it has not freed.
struct Latest {
    blocks: [Cell<Option<Block>>; RECENT],
    /// How many there have ever been.
    count: Cell<usize>,
}

impl Latest {
    fn push(&self, block: Block) {
        self.blocks[self.count.replace(self.count.get().wrapping_add(1)) % RECENT].set(Some(block));
    }

    fn forget(&self, address: usize) {
        let is_it = |it: &&Cell<Option<Block>>| it.get().is_some_and(|it| it.address == address);
        self.blocks.iter().take(self.count.get()).filter(is_it).for_each(|it| it.set(None));
    }
}

thread_local! {
    // These have no destructor, so they can be used at any point in a thread's life.
    static UNTIL_SAMPLE: Cell<isize> = const { Cell::new(0) };
    static SEED: Cell<u64> = const { Cell::new(0) };
    /// On a worker, a number that no other thread has had.
    static WORKER: Cell<Option<u64>> = const { Cell::new(None) };
    /// By [`kind`].
    static LATEST: [Latest; 3] = const {
        [const { Latest { blocks: [const { Cell::new(None) }; _], count: Cell::new(0) } }; _]
    };
    /// By operator id. The allocator looks here only inside an operator.
    static ACCOUNTS: RefCell<BTreeMap<usize, Arc<Account>>> = const { RefCell::new(BTreeMap::new()) };
}

/// Whether the host's allocator is `Tracking`. Its first allocation says so.
pub(crate) fn is_tracking() -> bool {
    IS_TRACKING.load(Relaxed)
}

#[cold]
#[inline(never)]
pub(super) fn note_failure(size: usize) {
    allocation_failed(size, operator::current(), || drop(RESERVE.replace(None)));
}

/// Returns whether the block must go on to [`sample`].
#[inline(always)]
pub(super) fn note_allocation(address: usize, size: usize, align: usize) -> bool {
    let left = UNTIL_SAMPLE.get().wrapping_sub_unsigned(size);
    UNTIL_SAMPLE.set(left);
    if align >= align_of::<usize>() {
        neighbours::note(address, size);
    }
    left < 0 || may_point(size, align)
}

/// Short vectors, other vectors and large blocks are kept apart, so that none crowds out a larger.
fn kind(size: usize) -> usize {
    usize::from(size >= VECTOR) + usize::from(size >= LARGE)
}

#[inline(always)]
pub(super) fn note_free(address: usize, size: usize) {
    if blocks::is_marked(address) {
        free(address, size);
    }
}

#[cold]
#[inline(never)]
fn free(address: usize, size: usize) {
    drop(release(address, size));
}

/// The bytes that the thread's latest block stands for.
fn weigh(size: usize) -> usize {
    let (mut left, mut hits) = (UNTIL_SAMPLE.get(), 0);
    if size >= LARGE {
        left = left.wrapping_add_unsigned(size);
    }
    // Gaps of one length could fall in step with a program's pattern of allocations.
    let mut random = fastrand::Rng::with_seed(SEED.get());
    while left < 0 {
        (left, hits) = (left + random.usize(GAP / 2..LARGE) as isize, hits + 1);
    }
    SEED.set(random.get_seed());
    UNTIL_SAMPLE.set(left);
    if size >= LARGE { size } else { hits * GAP }
}

/// A block that no operator allocated is kept too, since an arrangement may come to hold it.
#[inline(never)]
pub(super) fn sample(address: usize, size: usize, align: usize) {
    if !is_tracking() {
        IS_TRACKING.store(true, Relaxed);
    }
    let (weight, operator) = (weigh(size), operator::current());
    if operator.is_some() {
        wait_for_last_word();
    }
    let account_of = |id| ACCOUNTS.try_with(|all| all.try_borrow().ok()?.get(&id).cloned()).ok()?;
    let (may_point, stack) = (may_point(size, align), (&raw const weight).addr());
    let origin = WORKER.get().map(|worker| guesses::origin(worker, operator, stack, align));
    vectors::note(origin.unwrap_or(0), size, align, weight);
    let maker = operator.and_then(account_of);
    let may_be_part_of_record = maker.as_ref().is_none_or(|maker| maker.is_surveyed);
    let Some(sample) = blocks::insert(NewBlock {
        address,
        size,
        weight,
        origin: origin.unwrap_or(0),
        may_point,
        maker,
        guessed_holder: origin.and_then(guesses::holder).and_then(account_of),
    }) else {
        return;
    };
    if may_be_part_of_record {
        neighbours::introduce(sample);
    }
    if may_point || size >= LARGE && origin.is_some() {
        let block = Block { address, size, at: Instant::now(), stack, operator };
        LATEST.with(|latest| latest[kind(size)].push(block));
    }
}

/// Forgets a block, which counts in its account until the result is dropped.
#[cold]
#[inline(never)]
pub(super) fn release(address: usize, size: usize) -> Option<Charge> {
    let charge = blocks::remove(address)?;
    LATEST.with(|latest| latest[kind(size)].forget(address));
    charge
}

/// Counts what one operator of this thread's worker allocates, until this is dropped.
pub(crate) struct Holdings {
    pub account: Arc<Account>,
    /// The most records that its trace has had as a merge began.
    peak_records: Cell<u64>,
}

impl Holdings {
    /// `None` if that cannot be known: without `Tracking`, or on timely 0.31. With `is_surveyed`, what its
    /// records point to is followed.
    pub fn of(operator: usize, is_surveyed: bool) -> Option<Self> {
        static HAS_RESERVE: std::sync::Once = std::sync::Once::new();
        if is_tracking() {
            let reserve = || Some(Arc::new(Vec::with_capacity(RESERVE_BYTES)));
            HAS_RESERVE.call_once(|| drop(RESERVE.replace(reserve())));
        }
        let account = (is_tracking() && cfg!(feature = "timely"))
            .then(|| Arc::new(Account::new(operator, is_surveyed)))?;
        ACCOUNTS.try_with(|all| all.borrow_mut().insert(operator, account.clone())).ok()?;
        WORKER.set(WORKER.get().or_else(|| Some(WORKERS.fetch_add(1, Relaxed))));
        if is_surveyed {
            vectors::begin();
        }
        Some(Self { account, peak_records: Cell::new(1) })
    }

    /// Takes over the vectors of a merge in this operator's trace, which has `records` in all.
    pub fn claim(&self, merge: Merge, records: u64) {
        self.peak_records.set(self.peak_records.get().max(records));
        let record_bytes = self.account.peak() / self.peak_records.get();
        let latest = LATEST.with(|latest| {
            latest.iter().flat_map(|latest| &latest.blocks).filter_map(Cell::get).collect()
        });
        let own = merge.own(latest, record_bytes);
        for sample in own.iter().filter_map(|block| blocks::find(block.address)) {
            sample.give(Some(&self.account), Standing::Placed);
        }
    }
}

impl Drop for Holdings {
    fn drop(&mut self) {
        self.account.close();
        let _ = ACCOUNTS.try_with(|all| all.borrow_mut().remove(&self.account.operator));
    }
}
