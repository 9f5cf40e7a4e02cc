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
        let (mut all, new): (_, Wallclock<T>) = (self.wallclocks(), Arc::new(since_1970));
        all.retain(|own| !own.is::<Wallclock<T>>());
        all.push(Box::new(new));
    }

    pub(super) fn wallclock<T: Timestamp>(&self) -> Option<Wallclock<T>> {
        self.wallclocks().iter().find_map(|own| own.downcast_ref().cloned())
    }
}

/// This runs the host's code, whose panic must not stop the thread that asks.
pub(super) fn describe<T: Timestamp>(times: &[T], wallclock: Option<&Wallclock<T>>) -> Frontier {
    let describe = || {
        let words = Vec::from_iter(times.iter().map(|time| format!("{time:?}"))).join(", ");
        let earliest = wallclock.and_then(|own| times.iter().map(&**own).min());
        let wallclock = earliest.map(|since| ledger::Timestamp::default().plus(since));
        Frontier {
            wallclock,
            ..Frontier::new(if times.is_empty() { "empty".into() } else { words })
        }
    };
    catch_unwind(AssertUnwindSafe(describe)).unwrap_or_else(|_| Frontier::new("unknown"))
}

/// The frontier of each of an export's outputs. The lock is held only to copy one.
pub(super) struct Outputs<T> {
    /// With whether any has moved since the [`Gauge`] was read.
    frontiers: Mutex<(Vec<Vec<T>>, bool)>,
    pub wallclock: Option<Wallclock<T>>,
}

impl<T: Timestamp> Outputs<T> {
    pub fn new(wallclock: Option<Wallclock<T>>) -> Self {
        Self { frontiers: Mutex::default(), wallclock }
    }

    /// Gives the new output's number.
    pub fn add(&self) -> usize {
        let all = &mut lock(&self.frontiers).0;
        all.push(vec![T::minimum()]);
        all.len() - 1
    }

    #[inline]
    pub fn set(&self, output: usize, frontier: &[T]) {
        let (all, has_moved) = &mut *lock(&self.frontiers);
        if all[output] != frontier {
            frontier.clone_into(&mut all[output]);
            *has_moved = true;
        }
    }

    /// The frontier of them all.
    pub fn get(&self) -> Vec<T> {
        earliest(lock(&self.frontiers).0.iter().flatten())
    }
}

/// The times that no other is before, in order.
pub(super) fn earliest<'a, T: Timestamp>(times: impl Iterator<Item = &'a T>) -> Vec<T> {
    let mut antichain = Antichain::new();
    times.for_each(|time| _ = antichain.insert_ref(time));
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
        let has_moved = std::mem::take(&mut lock(&self.frontiers).1);
        has_moved.then(|| describe(&self.get(), self.wallclock.as_ref()))
    }
}
