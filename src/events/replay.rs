//! Plays a recording into a ledger, with the ledger's clock following the events.

use crate::ledger::{Assignment, Event, Input, Ledger, Population, Receipt, Timestamp};

/// How to replay a recording.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    at: Option<Timestamp>,
    keep_all: bool,
    settings: Vec<Assignment>,
}

/// The outcome of a replay.
#[derive(Debug)]
#[non_exhaustive]
pub struct Replayed {
    /// The ledger, with its clock where the replay stopped.
    pub ledger: Ledger,
    /// What became of the events up to there.
    pub receipt: Receipt,
    /// How many episodes have left by then.
    pub departed: u64,
}

impl Replay {
    /// Stops the clock at `at` and leaves later events out. The default is the last event.
    #[must_use]
    pub fn at(mut self, at: Option<Timestamp>) -> Self {
        self.at = at;
        self
    }

    /// Turns expiry and budgets off.
    #[must_use]
    pub fn keep_all(mut self, keep_all: bool) -> Self {
        self.keep_all = keep_all;
        self
    }

    /// Replays under these settings instead of the defaults.
    #[must_use]
    pub fn settings(mut self, settings: Vec<Assignment>) -> Self {
        self.settings = settings;
        self
    }

    /// Replays `events`, which may come in any order.
    pub fn run(self, mut events: Vec<Event>) -> Replayed {
        events.sort_by_key(|event| {
            (event.occurred_at, event.run.run, event.dataflow_id, event.stage)
        });
        let at = self.at.or(events.last().map(|event| event.occurred_at)).unwrap_or_default();
        let mut ledger = if self.keep_all { Ledger::keeping_all() } else { Ledger::new() };
        ledger.apply(Timestamp::MIN, &Input::Configure(self.settings));
        let mut receipt = Receipt::default();
        for event in events.iter().take_while(|event| event.occurred_at <= at) {
            receipt += ledger.record(event.occurred_at, event);
        }
        ledger.advance(at);
        let snapshot = ledger.snapshot();
        let left = Population::ALL.map(|population| snapshot.retention(population));
        Replayed { ledger, receipt, departed: left.iter().map(|r| r.expired + r.evicted).sum() }
    }
}
