//! The state machine that turns events into episodes, and decides how long each is kept.
//!
//! It is pure: time is an argument, and it knows no clock, lock or socket. `docs/soundness.md`
//! states the rules that it keeps.
//!
//! ```
//! use hydralog::ledger::{Event, Ledger, Stage, Timestamp};
//!
//! let mut ledger = Ledger::new();
//! for (stage, micros) in [(Stage::Installed, 0), (Stage::Started, 10), (Stage::Hydrated, 250)] {
//!     let at = Timestamp::from_micros(micros);
//!     ledger.record(at, &Event::new("u1", 7, 0, stage, at));
//! }
//! let snapshot = ledger.snapshot();
//! assert_eq!(snapshot.episodes().next().unwrap().hydration_micros(), Some(240));
//! ```

mod anomalies;
mod details;
mod episode;
mod event;
mod fold;
mod input;
pub mod limits;
#[path = "predecessors.rs"]
mod lineage;
mod pages;
#[path = "stage_times.rs"]
mod progress;
mod retention;
mod runs;
mod settings;
mod snapshot;
mod store;
mod summary;
#[cfg(test)]
mod tests;
mod time;
mod units;

use std::sync::Arc;

pub use anomalies::{Anomaly, AnomalyKind};
pub use details::Details;
pub use episode::{Episode, Fate};
pub use event::{Event, Population, RunId, Stage};
pub(crate) use input::Input;
pub use input::Receipt;
#[cfg(any(feature = "report", feature = "server"))]
pub(crate) use input::Sender;
pub use retention::Retention;
pub use runs::Run;
pub use settings::{Assignment, Setting, SettingError, Settings};
pub use snapshot::Snapshot;
#[cfg(feature = "server")]
pub(crate) use summary::Histogram;
pub use time::Timestamp;
pub use units::{parse_duration, parse_size};
#[cfg(feature = "sql")]
pub(crate) use {details::write_jsonb, snapshot::SavedLedger, summary::Period};

/// A change to the set of episodes that only the durable history still has.
#[derive(Debug)]
#[cfg_attr(not(feature = "sql"), expect(dead_code))]
pub(crate) enum Departure {
    /// The episode left the ledger.
    Left(Arc<Episode>),
    /// An episode with this key came in with a process's live state, and may have left before.
    Returned(Arc<Episode>),
}

/// Every live episode, and the ended ones whose delay and budget have not run out.
///
/// An event costs a hash lookup, whatever the ledger holds. Losing a run, syncing one and changing
/// the slow threshold read every episode.
#[derive(Debug)]
pub struct Ledger {
    state: snapshot::State,
    store: store::Store,
    pending: [retention::Pending; 2],
    /// No episode expires and no run falls silent before this instant.
    due: Timestamp,
    over_budget: bool,
    keep_all: bool,
    departures: Option<Vec<Departure>>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self::new()
    }
}

impl Ledger {
    /// An empty ledger with the default settings.
    pub fn new() -> Self {
        Self {
            state: snapshot::State { now: Timestamp::MIN, ..Default::default() },
            store: store::Store::default(),
            pending: Default::default(),
            due: Timestamp::MAX,
            over_budget: false,
            keep_all: false,
            departures: None,
        }
    }

    /// An empty ledger from which no episode ever leaves, for reading a recording whole.
    pub fn keeping_all() -> Self {
        Self { keep_all: true, ..Self::new() }
    }

    /// Moves the clock to `now`, unless it is already later, and lets go of what is due.
    ///
    /// The result does not depend on how often this is called on the way.
    #[inline]
    pub fn advance(&mut self, now: Timestamp) {
        if now >= self.due {
            self.catch_up(now);
        }
        self.state.now = self.state.now.max(now);
    }

    fn catch_up(&mut self, now: Timestamp) {
        loop {
            let silence = self.next_silence();
            let until = silence.as_ref().map_or(now, |(at, _)| now.min(*at));
            self.state.now = self.state.now.max(until);
            self.due = self.expire();
            match silence {
                Some((at, run)) if at <= self.state.now => {
                    self.set_status(&run, runs::Status::Silent);
                    self.evict();
                }
                Some((at, _)) => return self.due = self.due.min(at),
                None => return,
            }
        }
    }

    /// Takes an event that arrives at `now`. Odd input is counted, never fatal.
    pub fn record(&mut self, now: Timestamp, event: &Event) -> Receipt {
        self.advance(now);
        let receipt = self.fold(event);
        self.evict();
        receipt
    }

    /// Changes a setting at `now`. Episodes still lingering obey the new value at once.
    pub fn set(&mut self, now: Timestamp, assignment: Assignment) {
        self.apply(now, &Input::Set(assignment));
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    /// The ledger as it is now.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { state: self.state.clone(), pages: self.store.pages.clone() }
    }

    pub(crate) fn apply(&mut self, now: Timestamp, input: &Input) -> Receipt {
        let mut receipt = Receipt::default();
        if !matches!(input, Input::Deaf | Input::Restarted) {
            self.advance(now);
        }
        match input {
            Input::Event(event) => receipt = self.fold(event),
            Input::Heartbeat { sender, workers, shed } => {
                receipt.resync = self.heartbeat(sender, *workers, *shed);
            }
            Input::SyncBegin { sender, worker_ids } => self.sync_begin(sender, worker_ids),
            Input::SyncEnd { sender, through } => self.sync_end(sender, *through),
            Input::Announce { run, workers } => self.announce(run, *workers),
            Input::Retire(run) => self.set_status(run, runs::Status::Over),
            Input::Set(assignment) => self.change_settings(|settings| settings.set(*assignment)),
            Input::Reset(setting) => self.change_settings(|settings| settings.reset(*setting)),
            Input::Configure(all) => self.change_settings(|settings| settings.configure(all)),
            Input::Deaf => self.excuse_silence(now, false),
            Input::Restarted => self.excuse_silence(now, true),
        }
        self.evict();
        receipt
    }

    fn change_settings(&mut self, change: impl FnOnce(&mut Settings)) {
        let threshold = self.state.settings.slow_threshold();
        change(&mut self.state.settings);
        if threshold != self.state.settings.slow_threshold() {
            self.reclassify();
        }
        self.catch_up(self.state.now);
        self.over_budget = true;
    }
}

/// What the durable history needs.
#[cfg(feature = "sql")]
impl Ledger {
    /// The departures since the last call. The first call starts keeping them.
    pub(crate) fn take_departures(&mut self) -> Vec<Departure> {
        self.departures.replace(Vec::new()).unwrap_or_default()
    }

    /// How many runs are live: time alone changes this only by losing one.
    pub(crate) fn live_runs(&self) -> usize {
        self.state.replicas.runs().filter(|run| run.is_live()).count()
    }
}
