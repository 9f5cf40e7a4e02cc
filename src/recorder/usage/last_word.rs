//! Holds a thread whose allocation has failed until that has left the process, which then usually aborts.
//!
//! The allocator's side neither allocates nor takes a lock.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// How long the ledgers' threads have to deliver it.
pub(in crate::recorder) const DELIVERY: Duration = Duration::from_secs(2);
/// A program that survives failures, as with `try_reserve`, is not held again for this long.
const REST: Duration = Duration::from_secs(60);

/// Set from a failure until its [`REST`] is over.
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
/// Set while threads are being held.
#[cfg(feature = "timely-adapter")]
static IS_HOLDING: AtomicBool = AtomicBool::new(false);
/// The latest failure's number, its size, and the id of its operator plus one.
static NUMBER: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);
static OPERATOR: AtomicUsize = AtomicUsize::new(0);
/// How many ledgers' threads listen, and how many have dealt with the latest failure.
static LISTENERS: AtomicUsize = AtomicUsize::new(0);
static ANSWERS: AtomicUsize = AtomicUsize::new(0);

#[cfg(feature = "timely-adapter")]
fn wait_while(is_pending: impl Fn() -> bool) {
    let began = Instant::now();
    while is_pending() && began.elapsed() < DELIVERY + DELIVERY / 10 {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Reports a failure, and waits for that to be delivered. `make_room` runs first, if anybody listens.
#[cfg(feature = "timely-adapter")]
pub(crate) fn allocation_failed(bytes: usize, operator: Option<usize>, make_room: fn()) {
    if LISTENERS.load(SeqCst) == 0 || HAS_FAILED.swap(true, SeqCst) {
        return wait_for_last_word();
    }
    IS_HOLDING.store(true, SeqCst);
    make_room();
    BYTES.store(bytes, SeqCst);
    OPERATOR.store(operator.map_or(0, |id| id + 1), SeqCst);
    ANSWERS.store(0, SeqCst);
    NUMBER.fetch_add(1, SeqCst);
    wait_while(|| ANSWERS.load(SeqCst) < LISTENERS.load(SeqCst));
    IS_HOLDING.store(false, SeqCst);
}

/// Keeps the caller from taking the memory that the last word needs, or from aborting before it.
#[cfg(feature = "timely-adapter")]
#[inline]
pub(crate) fn wait_for_last_word() {
    if IS_HOLDING.load(SeqCst) {
        wait_while(|| IS_HOLDING.load(SeqCst));
    }
}

/// The size of a failed allocation, and the id of the operator that asked for it.
#[derive(Clone, Copy, Debug)]
pub(in crate::recorder) struct Failure {
    pub bytes: u64,
    pub operator: Option<u64>,
}

/// One ledger's thread.
#[derive(Debug)]
pub(in crate::recorder) struct Listener {
    heard: u64,
    heard_at: Option<Instant>,
}

impl Default for Listener {
    fn default() -> Self {
        let heard = NUMBER.load(SeqCst);
        LISTENERS.fetch_add(1, SeqCst);
        Self { heard, heard_at: None }
    }
}

impl Listener {
    /// A failure that is new. The caller must then [answer](Self::answer).
    pub fn take(&mut self) -> Option<Failure> {
        if self.heard_at.take_if(|at| at.elapsed() > REST).is_some() {
            HAS_FAILED.store(false, SeqCst);
        }
        let number = NUMBER.load(SeqCst);
        (std::mem::replace(&mut self.heard, number) != number).then(|| {
            self.heard_at = Some(Instant::now());
            let operator = (OPERATOR.load(SeqCst) as u64).checked_sub(1);
            Failure { bytes: BYTES.load(SeqCst) as u64, operator }
        })
    }

    pub fn answer(&self) {
        ANSWERS.fetch_add(1, SeqCst);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if LISTENERS.fetch_sub(1, SeqCst) == 1 {
            HAS_FAILED.store(false, SeqCst);
        }
    }
}
