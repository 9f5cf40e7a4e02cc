//! Which time of day a timestamp stands for: as the host says, or as is evident from its size.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::td::progress::Timestamp;
use crate::ledger;
use crate::recorder::{Recorder, wall_clock};

/// A time is taken for a time of day if that is at most this long ago, or this far ahead.
const BEHIND: Duration = Duration::from_secs(366 * 86_400);
const AHEAD: Duration = Duration::from_secs(86_400);
/// Each unit that a time may count, with its length in nanoseconds.
const UNITS: [(&str, i128); 3] =
    [("milliseconds", 1_000_000), ("microseconds", 1000), ("nanoseconds", 1)];

#[derive(Clone)]
pub(super) enum Wallclock<T> {
    /// The host has not said.
    Guessed,
    Not,
    Given(Arc<dyn Fn(&T) -> Duration + Send + Sync>),
}

impl<T: Timestamp> Wallclock<T> {
    /// The time of day that `time` stands for, with its unit if that is a guess.
    pub fn of(&self, time: &T) -> Option<(ledger::Timestamp, Option<&'static str>)> {
        match self {
            Self::Guessed => guess(number(time)?, wall_clock()).map(|(at, unit)| (at, Some(unit))),
            Self::Not => None,
            Self::Given(since_1970) => {
                Some((ledger::Timestamp::default().plus(since_1970(time)), None))
            }
        }
    }
}

fn guess(number: i128, now: ledger::Timestamp) -> Option<(ledger::Timestamp, &'static str)> {
    UNITS.into_iter().find_map(|(unit, nanos)| {
        let at =
            ledger::Timestamp::from_micros((number.checked_mul(nanos)? / 1000).try_into().ok()?);
        (now.minus(BEHIND)..=now.plus(AHEAD)).contains(&at).then_some((at, unit))
    })
}

/// The value of a timestamp that is an integer; of a `Duration`, in milliseconds.
pub(super) fn number(time: &dyn Any) -> Option<i128> {
    macro_rules! first_of {
        ($($integer:ty),*) => {
            None$(.or_else(|| i128::try_from(*time.downcast_ref::<$integer>()?).ok()))*
        };
    }
    first_of!(u64, usize, u32, i64, i32, isize, u128, i128, u16, i16, u8, i8)
        .or_else(|| time.downcast_ref::<Duration>()?.as_millis().try_into().ok())
}

impl Recorder {
    /// Says that timestamps of type `T` stand for times of day, so that the exports which this
    /// worker installs from now on have a `wallclock_lag`. Call it on every worker.
    ///
    /// Without this, an integer is taken for milliseconds, microseconds or nanoseconds since 1970 if
    /// that puts it within the last year, or the next day.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let hydralog = hydralog::Hydralog::start()?;
    /// timely::execute_directly(move |worker| {
    ///     let recorder = hydralog.watch_all::<u64>(worker);
    ///     recorder.set_wallclock(|seconds: &u64| Duration::from_secs(*seconds));
    /// });
    /// # Ok::<(), hydralog::Error>(())
    /// ```
    pub fn set_wallclock<T: Timestamp>(
        &self,
        since_1970: impl Fn(&T) -> Duration + Send + Sync + 'static,
    ) {
        self.put_wallclock(Wallclock::Given(Arc::new(since_1970)));
    }

    /// Says that timestamps of type `T` are no times of day, however much they look like that, or
    /// need not keep up with the clock. It holds for the exports that this worker installs from now
    /// on. Call it on every worker.
    pub fn no_wallclock<T: Timestamp>(&self) {
        self.put_wallclock(Wallclock::<T>::Not);
    }

    fn put_wallclock<T: Timestamp>(&self, wallclock: Wallclock<T>) {
        let mut wallclocks = self.wallclocks();
        wallclocks.retain(|earlier| !earlier.is::<Wallclock<T>>());
        wallclocks.push(Box::new(wallclock));
    }

    pub(super) fn wallclock<T: Timestamp>(&self) -> Wallclock<T> {
        let given =
            self.wallclocks().iter().find_map(|wallclock| wallclock.downcast_ref().cloned());
        given.unwrap_or(Wallclock::Guessed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_near_the_clock_is_taken_for_a_time_of_day() {
        let (seconds, day) = (1_800_000_000i128, 86_400);
        let now = ledger::Timestamp::from_micros(seconds as i64 * 1_000_000);
        let read =
            |number| guess(number, now).map(|(at, unit)| (now.micros_since(at) / 1_000_000, unit));
        assert_eq!(read((seconds - 3600) * 1000), Some((3600, "milliseconds")));
        assert_eq!(read((seconds + 5) * 1_000_000), Some((-5, "microseconds")));
        assert_eq!(read(seconds * 1_000_000_000), Some((0, "nanoseconds")));
        let far = [(seconds - 400 * day) * 1000, (seconds + 2 * day) * 1000];
        for number in [0, -1, seconds, 1 << 40, u64::MAX.into(), i128::MAX].into_iter().chain(far) {
            assert_eq!(read(number), None, "{number}");
        }
    }
}
