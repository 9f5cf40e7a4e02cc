//! A monotonic clock anchored to the wall clock, which tests can stop and move.

use std::time::{Duration, Instant, SystemTime};

use crate::ledger::Timestamp;

/// The system's time of day.
pub(crate) fn wall_clock() -> Timestamp {
    Timestamp::default().plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Reads `origin` at `anchor`, and then runs with `Instant` unless it is frozen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    origin: Timestamp,
    anchor: Option<Instant>,
}

impl Clock {
    pub fn running() -> Self {
        Self { origin: wall_clock(), anchor: Some(Instant::now()) }
    }

    pub fn frozen(at: Timestamp) -> Self {
        Self { origin: at, anchor: None }
    }

    pub fn at(&self, instant: Instant) -> Timestamp {
        self.anchor.map_or(self.origin, |anchor| self.origin.plus(instant - anchor))
    }

    pub fn now(&self) -> Timestamp {
        self.at(Instant::now())
    }

    #[cfg_attr(not(feature = "testdrive"), expect(dead_code))]
    pub fn advance(&mut self, by: Duration) {
        self.origin = self.origin.plus(by);
    }
}
