//! An export's output frontier: in words, as a time of day, and where another thread can read it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use super::td::progress::{Antichain, Timestamp};
use super::wallclock::Wallclock;
use crate::ledger::{Frontier, Observation};
use crate::recorder::Gauge;
use crate::sync::lock;

/// Puts a frontier into words. That runs the host's code, whose panic must not stop this thread.
pub(super) fn describe<T: Timestamp>(times: &[T], wallclock: &Wallclock<T>) -> Frontier {
    let describe = || {
        let words = Vec::from_iter(times.iter().map(|time| format!("{time:?}"))).join(", ");
        let (wallclock, unit) = times.iter().filter_map(|time| wallclock.of(time)).min().unzip();
        Frontier {
            wallclock,
            guessed_unit: unit.flatten().map(String::from),
            ..Frontier::new(if times.is_empty() { Frontier::EMPTY.into() } else { words })
        }
    };
    catch_unwind(AssertUnwindSafe(describe)).unwrap_or_else(|_| Frontier::new("unknown"))
}

/// What to say just before `hydrated`, so that an export which hydrates far behind the clock is not
/// ready until its first look.
pub(super) fn at_hydration<T: Timestamp>(
    times: &[T],
    wallclock: &Wallclock<T>,
) -> Option<Observation> {
    let is_time_of_day =
        |time: &T| matches!(wallclock, Wallclock::Given(_)) || wallclock.of(time).is_some();
    let frontier = times.iter().any(is_time_of_day).then(|| describe(times, wallclock))?;
    Some(Observation { frontier: Some(frontier), ..Default::default() })
}

/// The frontier of each of an export's outputs. The lock is held only to copy one.
pub(super) struct Outputs<T> {
    frontiers: Mutex<Frontiers<T>>,
    pub wallclock: Wallclock<T>,
}

struct Frontiers<T> {
    by_output: Vec<Vec<T>>,
    /// One of them has moved since the [`Gauge`] was read.
    has_moved: bool,
}

impl<T: Timestamp> Outputs<T> {
    pub fn new(wallclock: Wallclock<T>) -> Self {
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
        has_moved.then(|| describe(&self.get(), &self.wallclock))
    }
}
