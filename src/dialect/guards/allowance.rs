//! What a statement may use: a part of the one bound on memory, and time until it is interrupted.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

use crate::pg::{SqlError, SqlResult, code};
use crate::sync::lock;

/// How long a statement may keep a thread of the server's runtime from other statements.
const TURN: Duration = Duration::from_millis(50);

thread_local! {
    /// The allowance of the statement that this thread is working on.
    static CURRENT: RefCell<Option<Arc<Allowance>>> = const { RefCell::new(None) };
    /// On a thread that takes turns, when its turn began.
    static TURN_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The memory of all the statements on one database.
#[derive(Debug)]
pub(crate) struct QueryMemory {
    pub limit: usize,
    used: AtomicUsize,
}

impl QueryMemory {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }
}

/// While it is raised, the statements that have it fail at their next checkpoint.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn set(&self, is_raised: bool) {
        self.0.store(is_raised, Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Raises an interrupt when it is dropped.
pub(crate) struct RaiseOnDrop(pub Interrupt);

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        self.0.set(true);
    }
}

/// One statement's account. Whatever it still holds is given back when it is dropped.
#[derive(Debug)]
pub(crate) struct Allowance {
    memory: Arc<QueryMemory>,
    /// Its session's, and its own.
    interrupts: [Interrupt; 2],
    used: AtomicUsize,
    /// Arrays that count for as long as anything holds them, with their sizes.
    tracked: Mutex<Vec<(Weak<dyn Array>, usize)>>,
}

impl Allowance {
    pub fn new(memory: &Arc<QueryMemory>, session: &Interrupt) -> Arc<Self> {
        let (interrupts, used, tracked) =
            ([session.clone(), Interrupt::default()], 0.into(), Mutex::default());
        Arc::new(Self { memory: memory.clone(), interrupts, used, tracked })
    }

    /// The allowance of the statement that this thread is working on, if it is.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// The bound on all statements together.
    pub fn limit(&self) -> usize {
        self.memory.limit
    }

    /// Stops the statement's work, on whichever threads, once this is dropped.
    pub fn stop_on_drop(&self) -> RaiseOnDrop {
        RaiseOnDrop(self.interrupts[1].clone())
    }

    /// Takes `bytes` if there is room. The last eighth is only for statements that hold little, so
    /// that they still run beside one that would take everything.
    pub fn take(&self, bytes: usize) -> SqlResult<()> {
        self.try_take(bytes).or_else(|_| {
            self.forget_dropped();
            self.try_take(bytes)
        })
    }

    fn try_take(&self, bytes: usize) -> SqlResult<()> {
        let limit = self.limit();
        let is_small = self.used.load(Relaxed).saturating_add(bytes) <= limit / 64;
        let most = if is_small || bytes == 0 { limit } else { limit - limit / 8 };
        let add = |used: usize| used.checked_add(bytes).filter(|used| *used <= most);
        self.memory
            .used
            .fetch_update(Relaxed, Relaxed, add)
            .map_err(|_| SqlError::out_of_memory())?;
        self.used.fetch_add(bytes, Relaxed);
        Ok(())
    }

    pub fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
        self.memory.used.fetch_sub(bytes, Relaxed);
    }

    /// Takes `bytes` until the reservation is dropped.
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Result<MemoryReservation> {
        let reservation = MemoryConsumer::new("").register(&(self.clone() as Arc<dyn MemoryPool>));
        reservation.try_grow(bytes).map(|()| reservation)
    }

    /// Takes `bytes` until nothing holds `array` any more.
    pub fn track(&self, array: &ArrayRef, bytes: usize) -> SqlResult<()> {
        self.forget_dropped();
        self.take(bytes)?;
        lock(&self.tracked).push((Arc::downgrade(array), bytes));
        Ok(())
    }

    fn forget_dropped(&self) {
        let mut tracked = lock(&self.tracked);
        let dropped = tracked.extract_if(.., |(array, _)| array.strong_count() == 0);
        self.give_back(dropped.map(|(_, bytes)| bytes).sum());
    }

    /// Has the checkpoints within `work` answer to this allowance.
    pub fn enter<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Leave(Option<Arc<Allowance>>);
        impl Drop for Leave {
            fn drop(&mut self) {
                CURRENT.replace(self.0.take());
            }
        }
        let outer = Leave(CURRENT.replace(Some(self.clone())));
        if outer.0.is_none() {
            TURN_BEGAN.set(TURN_BEGAN.get().map(|_| Instant::now()));
        }
        work()
    }

    /// As [`Self::enter`], for each poll of `work`.
    pub async fn scope<T>(self: Arc<Self>, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|context| self.enter(|| work.as_mut().poll(context))).await
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.give_back(self.used.load(Relaxed));
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Allowance {
    fn name(&self) -> &str {
        "query_memory"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
        self.memory.used.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.give_back(bytes);
    }

    fn try_grow(&self, _: &MemoryReservation, bytes: usize) -> Result<()> {
        // Operators that can do with less look for this variant.
        let exhausted = datafusion::error::DataFusionError::ResourcesExhausted;
        self.take(bytes).map_err(|error| exhausted(error.message))
    }

    fn reserved(&self) -> usize {
        self.used.load(Relaxed)
    }
}

/// Has statements on this thread, of a multi-threaded runtime, make way for others.
#[cfg(feature = "server")]
pub(crate) fn take_turns() {
    TURN_BEGAN.set(Some(Instant::now()));
}

/// Fails if the statement that this thread is working on has been interrupted.
pub(crate) fn checkpoint() -> Result<()> {
    let is_raised = |own: &Arc<Allowance>| own.interrupts.iter().any(Interrupt::is_raised);
    match CURRENT.with_borrow(|own| own.as_ref().map(is_raised)) {
        Some(true) => return Err(SqlError::new(code::QUERY_CANCELED, "canceling statement").into()),
        Some(false) if TURN_BEGAN.get().is_some_and(|at| at.elapsed() > TURN) => {
            // The runtime gives this thread's other tasks to a new one, and the work goes on here.
            tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(1)));
            TURN_BEGAN.set(Some(Instant::now()));
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use arrow::array::Int8Array;

    use super::*;

    #[test]
    fn statements_share_the_bound_and_a_small_one_still_runs_beside_a_greedy_one() {
        let memory = QueryMemory::new(6400);
        let [greedy, large, small] =
            [(); 3].map(|()| Allowance::new(&memory, &Interrupt::default()));
        assert!(greedy.take(5600).is_ok() && greedy.take(1).is_err());
        assert!(large.take(101).is_err() && small.take(100).is_ok());
        drop(greedy);
        assert!(large.take(5500).is_ok());
    }

    #[test]
    fn an_array_counts_until_it_is_dropped() {
        let own = Allowance::new(&QueryMemory::new(6400), &Interrupt::default());
        let array: ArrayRef = Arc::new(Int8Array::from(vec![1]));
        own.track(&array, 5000).unwrap();
        assert!(own.take(5000).is_err());
        drop(array);
        assert!(own.take(5000).is_ok());
    }
}
