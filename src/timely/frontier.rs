//! An export's output frontier: in words, as a time of day, and where another thread can read it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::td::progress::{Antichain, Timestamp};
use crate::ledger::{self, Frontier};
use crate::recorder::{Gauge, Recorder};
use crate::sync::lock;

pub(super) type Wallclock<T> = Arc<dyn Fn(&T) -> Duration + Send + Sync>;

impl Recorder {
    /// Says that timestamps of type `T` stand for times of day, so that the exports which this
    /// worker installs from now on have a `wallclock_lag`. Call it on every worker.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let hydralog = hydralog::Hydralog::start()?;
    /// timely::execute_directly(move |worker| {
    ///     let recorder = hydralog.watch_all::<u64>(worker);
    ///     recorder.set_wallclock(|millis: &u64| Duration::from_millis(*millis));
    /// });
    /// # Ok::<(), hydralog::Error>(())
    /// ```
    pub fn set_wallclock<T: Timestamp>(
        &self,
        since_1970: impl Fn(&T) -> Duration + Send + Sync + 'static,
    ) {
        let wallclock: Wallclock<T> = Arc::new(since_1970);
        let mut wallclocks = self.wallclocks();
        wallclocks.retain(|earlier| !earlier.is::<Wallclock<T>>());
        wallclocks.push(Box::new(wallclock));
    }

    pub(super) fn wallclock<T: Timestamp>(&self) -> Option<Wallclock<T>> {
        self.wallclocks().iter().find_map(|wallclock| wallclock.downcast_ref().cloned())
    }
}

/// Puts a frontier into words. That runs the host's code, whose panic must not stop this thread.
pub(super) fn describe<T: Timestamp>(times: &[T], wallclock: Option<&Wallclock<T>>) -> Frontier {
    let describe = || {
        let words = Vec::from_iter(times.iter().map(|time| format!("{time:?}"))).join(", ");
        let earliest = wallclock.and_then(|since_1970| times.iter().map(&**since_1970).min());
        let wallclock = earliest.map(|since| ledger::Timestamp::default().plus(since));
        Frontier {
            wallclock,
            ..Frontier::new(if times.is_empty() { Frontier::EMPTY.into() } else { words })
        }
    };
    catch_unwind(AssertUnwindSafe(describe)).unwrap_or_else(|_| Frontier::new("unknown"))
}

/// The frontier of each of an export's outputs. The lock is held only to copy one.
pub(super) struct Outputs<T> {
    frontiers: Mutex<Frontiers<T>>,
    pub wallclock: Option<Wallclock<T>>,
}

struct Frontiers<T> {
    by_output: Vec<Vec<T>>,
    /// One of them has moved since the [`Gauge`] was read.
    has_moved: bool,
}

impl<T: Timestamp> Outputs<T> {
    pub fn new(wallclock: Option<Wallclock<T>>) -> Self {
        Self {
            frontiers: Mutex::new(Frontiers { by_output: Vec::new(), has_moved: false }),
            wallclock,
        }
    }

    /// Gives the new output's number.
    pub fn add(&self) -> usize {
        let by_output = &mut lock(&self.frontiers).by_output;
        by_output.push(vec![T::minimum()]);
        by_output.len() - 1
    }

    #[inline]
    pub fn set(&self, output: usize, frontier: &[T]) {
        let Frontiers { by_output, has_moved } = &mut *lock(&self.frontiers);
        if by_output[output] != frontier {
            frontier.clone_into(&mut by_output[output]);
            *has_moved = true;
        }
    }

    /// The frontier of them all.
    pub fn get(&self) -> Vec<T> {
        earliest(lock(&self.frontiers).by_output.iter().flatten())
    }
}

/// The times that no other is before, in order.
pub(super) fn earliest<'a, T: Timestamp>(times: impl Iterator<Item = &'a T>) -> Vec<T> {
    let mut antichain = Antichain::new();
    for time in times {
        antichain.insert_ref(time);
    }
    antichain.sort();
    antichain.into_iter().collect()
}

impl<T> std::fmt::Debug for Outputs<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outputs").finish_non_exhaustive()
    }
}

impl<T: Timestamp> Gauge for Outputs<T> {
    fn take(&self) -> Option<Frontier> {
        let has_moved = std::mem::take(&mut lock(&self.frontiers).has_moved);
        has_moved.then(|| describe(&self.get(), self.wallclock.as_ref()))
    }
}
