//! Estimates the bytes that each operator holds, from a sample of its allocations.
//!
//! On average one byte in each [`GAP`] is sampled, and its allocation stands for that many. A large
//! allocation always counts, at its true size. No header is added to a block: a free looks its
//! address up in a table of marks, and nearly always finds none.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::time::Instant;

use super::merges::{Block, Merge};
use super::operator;
use super::raw::arc_slot::ArcSlot;
use crate::recorder::{allocation_failed, wait_for_last_word};

const GAP: usize = 128 << 10;
/// No gap between samples is as long as this.
const LARGE: usize = GAP + GAP / 2;
const MARK_BITS: u32 = 20;
const BUCKET_BITS: u32 = 15;
const WAYS: usize = 8;
/// How many of a worker's latest large blocks may be [claimed](Holdings::claim).
const RECENT: usize = 64;
/// Memory that is given back when an allocation fails, so that hydralog's threads can tell of that.
const RESERVE_BYTES: usize = 8 << 20;

/// One operator's bytes. Any thread may free them, also after the operator has gone.
#[derive(Debug, Default)]
pub(crate) struct Account {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl Account {
    pub fn now(&self) -> u64 {
        self.now.load(Relaxed) as u64
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed) as u64
    }

    fn add(&self, bytes: usize) {
        self.peak.fetch_max(self.now.fetch_add(bytes, Relaxed).wrapping_add(bytes), Relaxed);
    }
}

/// What a block counts for in an account, until this is dropped.
pub(super) struct Charge(Arc<Account>, usize);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.now.fetch_sub(self.1, Relaxed);
    }
}

/// Sampled allocations. A way belongs to whoever has the block at its address, or is free with 0.
struct Bucket {
    addresses: [AtomicUsize; WAYS],
    accounts: [ArcSlot<Account>; WAYS],
    /// How many sampled bytes lie in the block.
    hits: [AtomicU8; WAYS],
}

/// For each group of addresses, how many are sampled. Neighbouring blocks have neighbouring marks.
static MARKS: [AtomicU8; 1 << MARK_BITS] = [const { AtomicU8::new(0) }; _];
static BUCKETS: [Bucket; 1 << BUCKET_BITS] = [const {
    Bucket {
        addresses: [const { AtomicUsize::new(0) }; WAYS],
        accounts: [const { ArcSlot::new() }; WAYS],
        hits: [const { AtomicU8::new(0) }; WAYS],
    }
}; _];
static RESERVE: ArcSlot<Vec<u8>> = ArcSlot::new();
static IS_TRACKING: AtomicBool = AtomicBool::new(false);

thread_local! {
    // These have no destructor, so they can be used at any point in a thread's life.
    static UNTIL_SAMPLE: Cell<isize> = const { Cell::new(0) };
    static SEED: Cell<u64> = const { Cell::new(0) };
    /// Set on a worker: where in `LATEST` the next large block goes.
    static NEXT: Cell<Option<usize>> = const { Cell::new(None) };
    /// Those that it has not freed.
    static LATEST: [Cell<Option<Block>>; RECENT] = const { [const { Cell::new(None) }; _] };
    /// By operator id. The allocator looks here only inside an operator.
    static ACCOUNTS: RefCell<BTreeMap<usize, Arc<Account>>> = const { RefCell::new(BTreeMap::new()) };
}

/// Whether the host's allocator is `Tracking`. Its first allocation says so.
pub(super) fn is_tracking() -> bool {
    IS_TRACKING.load(Relaxed)
}

#[inline(always)]
fn mark_of(address: usize) -> usize {
    (address >> 8 ^ address >> 20) % MARKS.len()
}

/// All the addresses of a mark have one bucket, so its count cannot pass [`WAYS`].
fn bucket_of(mark: usize) -> &'static Bucket {
    &BUCKETS[((mark as u32).wrapping_mul(0x9e37_79b9) >> (32 - BUCKET_BITS)) as usize]
}

fn weight(size: usize, hits: u8) -> usize {
    if size >= LARGE { size } else { usize::from(hits) * GAP }
}

#[cold]
#[inline(never)]
pub(super) fn note_failure(size: usize) {
    allocation_failed(size, operator::current(), || drop(RESERVE.replace(None)));
}

#[inline(always)]
pub(super) fn note_allocation(address: usize, size: usize) {
    let left = UNTIL_SAMPLE.get().wrapping_sub_unsigned(size);
    UNTIL_SAMPLE.set(left);
    if left < 0 {
        sample(address, size);
    }
}

#[inline(always)]
pub(super) fn note_free(address: usize, size: usize) {
    if is_marked(address) {
        free(address, size);
    }
}

#[inline(always)]
pub(super) fn is_marked(address: usize) -> bool {
    MARKS[mark_of(address)].load(Relaxed) != 0
}

#[cold]
#[inline(never)]
fn free(address: usize, size: usize) {
    drop(release(address, size));
}

#[cold]
#[inline(never)]
fn sample(address: usize, size: usize) {
    if !is_tracking() {
        IS_TRACKING.store(true, Relaxed);
    }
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
    let account_of = |id| ACCOUNTS.try_with(|all| all.try_borrow().ok()?.get(&id).cloned()).ok()?;
    let operator = operator::current();
    let (account, next) = (operator.and_then(account_of), NEXT.get().filter(|_| size >= LARGE));
    if operator.is_some() {
        wait_for_last_word();
    }
    if account.is_none() && next.is_none() {
        return;
    }
    let mark = mark_of(address);
    let bucket = bucket_of(mark);
    let claim = |way: &AtomicUsize| way.compare_exchange(0, address, Acquire, Relaxed).is_ok();
    let Some(way) = bucket.addresses.iter().position(claim) else { return };
    if let Some(account) = &account {
        account.add(weight(size, hits));
    }
    bucket.hits[way].store(hits, Relaxed);
    bucket.accounts[way].replace(account);
    MARKS[mark].fetch_add(1, Relaxed);
    if let Some(next) = next {
        let stack = (&raw const left).addr();
        let recent = Block { address, size, at: Instant::now(), stack, operator };
        LATEST.with(|latest| latest[next].set(Some(recent)));
        NEXT.set(Some((next + 1) % RECENT));
    }
}

fn way_of(address: usize) -> Option<(&'static Bucket, usize)> {
    let bucket = bucket_of(mark_of(address));
    Some((bucket, bucket.addresses.iter().position(|way| way.load(Relaxed) == address)?))
}

/// Forgets a block, which counts in its account until the result is dropped.
#[cold]
#[inline(never)]
pub(super) fn release(address: usize, size: usize) -> Option<Charge> {
    let (bucket, way) = way_of(address)?;
    let (account, hits) = (bucket.accounts[way].replace(None), bucket.hits[way].load(Relaxed));
    MARKS[mark_of(address)].fetch_sub(1, Relaxed);
    bucket.addresses[way].store(0, Release);
    if size >= LARGE {
        LATEST.with(|latest| {
            for recent in latest {
                recent.set(recent.get().filter(|recent| recent.address != address));
            }
        });
    }
    Some(Charge(account?, weight(size, hits)))
}

/// Counts what one operator of this thread's worker allocates, until this is dropped.
pub(crate) struct Holdings {
    operator: usize,
    pub account: Arc<Account>,
    /// The most records that its trace has had as a merge began.
    peak_records: Cell<u64>,
}

impl Holdings {
    /// `None` if that cannot be known: without `Tracking`, or on timely 0.31.
    pub fn of(operator: usize) -> Option<Self> {
        static HAS_RESERVE: std::sync::Once = std::sync::Once::new();
        if is_tracking() {
            let reserve = || Some(Arc::new(Vec::with_capacity(RESERVE_BYTES)));
            HAS_RESERVE.call_once(|| drop(RESERVE.replace(reserve())));
        }
        let account = (is_tracking() && cfg!(feature = "timely")).then(Arc::<Account>::default)?;
        ACCOUNTS.try_with(|all| all.borrow_mut().insert(operator, account.clone())).ok()?;
        NEXT.set(NEXT.get().or(Some(0)));
        Some(Self { operator, account, peak_records: Cell::new(1) })
    }

    /// Takes over the large blocks of a merge in this operator's trace, which has `records` in all.
    pub fn claim(&self, merge: Merge, records: u64) {
        self.peak_records.set(self.peak_records.get().max(records));
        let record_bytes = self.account.peak() / self.peak_records.get();
        let latest = LATEST.with(|latest| latest.iter().filter_map(Cell::get).collect());
        for Block { address, size, .. } in merge.own(latest, record_bytes) {
            if let Some((bucket, way)) = way_of(address) {
                if let Some(earlier) = bucket.accounts[way].replace(Some(self.account.clone())) {
                    earlier.now.fetch_sub(size, Relaxed);
                }
                self.account.add(size);
            }
        }
    }
}

impl Drop for Holdings {
    fn drop(&mut self) {
        let _ = ACCOUNTS.try_with(|all| all.borrow_mut().remove(&self.operator));
    }
}
