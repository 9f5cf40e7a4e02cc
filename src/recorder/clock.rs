//! A monotonic clock anchored to the wall clock, which tests can stop and move.

use std::time::{Duration, Instant, SystemTime};

use crate::ledger::Timestamp;

/// The system's time of day.
pub(crate) fn wall_clock() -> Timestamp {
    Timestamp::default().plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// The system's clock has been set if it differs by more than this from a monotonic one.
const STEP_MICROS: i64 = 5_000_000;

/// Reads `origin` at `anchor`, and then runs with `Instant` unless it is frozen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    origin: Timestamp,
    /// An instant, and what the system's clock read then.
    anchor: Option<(Instant, Timestamp)>,
    /// The sum of the [steps](Self::step) taken, in microseconds.
    pub stepped: i64,
}

impl Clock {
    pub fn running() -> Self {
        let origin = wall_clock();
        Self { origin, anchor: Some((Instant::now(), origin)), stepped: 0 }
    }

    pub fn frozen(at: Timestamp) -> Self {
        Self { origin: at, anchor: None, stepped: 0 }
    }

    /// By how many microseconds the system's clock has been set, and not followed yet.
    pub fn pending_step(&self) -> Option<i64> {
        let (anchor, read) = self.anchor?;
        let (before, wall, after) = (anchor.elapsed(), wall_clock(), anchor.elapsed());
        // The process may have been suspended between the readings.
        let [most, least] =
            [before, after].map(|at| wall.micros_since(read.plus(at)) - self.stepped);
        (least > STEP_MICROS || most < -STEP_MICROS).then_some(most)
    }

    pub fn step(&mut self, micros: i64) {
        self.origin = Timestamp::from_micros(self.origin.micros() + micros);
        self.stepped += micros;
    }

    pub fn at(&self, instant: Instant) -> Timestamp {
        self.anchor.map_or(self.origin, |(anchor, _)| self.origin.plus(instant - anchor))
    }

    pub fn now(&self) -> Timestamp {
        self.at(Instant::now())
    }

    #[cfg_attr(not(feature = "testdrive-remote"), allow(dead_code))]
    pub fn advance(&mut self, by: Duration) {
        self.origin = self.origin.plus(by);
    }
}
