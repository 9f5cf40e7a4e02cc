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

use super::operator;
use super::raw::arc_slot::ArcSlot;

const GAP: usize = 128 << 10;
/// No gap between samples is as long as this.
const LARGE: usize = GAP + GAP / 2;
const MARK_BITS: u32 = 20;
const BUCKET_BITS: u32 = 15;
const WAYS: usize = 8;

/// One operator's bytes. Any thread may free them, also after the operator has gone.
#[derive(Debug, Default)]
struct Account {
    now: AtomicUsize,
    peak: AtomicUsize,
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
static IS_TRACKING: AtomicBool = AtomicBool::new(false);

thread_local! {
    // These two have no destructor, so they can be used at any point in a thread's life.
    static UNTIL_SAMPLE: Cell<isize> = const { Cell::new(0) };
    static SEED: Cell<u64> = const { Cell::new(0) };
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

/// `address` is 0 if the allocation failed.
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
    if MARKS[mark_of(address)].load(Relaxed) != 0 {
        release(address, size);
    }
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
    let Some(account) = operator::current().filter(|_| address != 0).and_then(account_of) else {
        return;
    };
    let (mark, bytes) = (mark_of(address), weight(size, hits));
    let bucket = bucket_of(mark);
    let claim = |way: &AtomicUsize| way.compare_exchange(0, address, Acquire, Relaxed).is_ok();
    if let Some(way) = bucket.addresses.iter().position(claim) {
        account.peak.fetch_max(account.now.fetch_add(bytes, Relaxed).wrapping_add(bytes), Relaxed);
        bucket.hits[way].store(hits, Relaxed);
        bucket.accounts[way].replace(Some(account));
        MARKS[mark].fetch_add(1, Relaxed);
    }
}

#[cold]
#[inline(never)]
fn release(address: usize, size: usize) {
    let mark = mark_of(address);
    let bucket = bucket_of(mark);
    if let Some(way) = bucket.addresses.iter().position(|way| way.load(Relaxed) == address) {
        let (account, hits) = (bucket.accounts[way].replace(None), bucket.hits[way].load(Relaxed));
        MARKS[mark].fetch_sub(1, Relaxed);
        bucket.addresses[way].store(0, Release);
        if let Some(account) = account {
            account.now.fetch_sub(weight(size, hits), Relaxed);
        }
    }
}

/// Counts what one operator of this thread's worker allocates, until this is dropped.
pub(crate) struct Holdings {
    operator: usize,
    account: Arc<Account>,
}

impl Holdings {
    /// `None` if that cannot be known: without `Tracking`, or on timely 0.31.
    pub fn of(operator: usize) -> Option<Self> {
        let account = (is_tracking() && cfg!(feature = "timely")).then(Arc::<Account>::default)?;
        ACCOUNTS.try_with(|all| all.borrow_mut().insert(operator, account.clone())).ok()?;
        Some(Self { operator, account })
    }

    pub fn peak(&self) -> u64 {
        self.account.peak.load(Relaxed) as u64
    }
}

impl Drop for Holdings {
    fn drop(&mut self) {
        let _ = ACCOUNTS.try_with(|all| all.borrow_mut().remove(&self.operator));
    }
}
