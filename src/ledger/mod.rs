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

mod episodes;
mod health;
mod intake;
pub mod limits;
mod observations;
mod retention;
mod runs;
#[cfg(feature = "sql")]
pub(crate) mod saved;
mod settings;
mod snapshot;
mod state;
#[cfg(test)]
pub(crate) mod tests;
mod values;

pub(crate) use episodes::additions::{COMPLETED, PANIC};
pub use episodes::episode::{Episode, Fate};
#[cfg(any(test, feature = "sql"))]
pub(crate) use episodes::visibility::PerWorker;
pub use health::ready::Health;
pub(crate) use health::ready::{Standard, is_ready};
pub(crate) use health::run_trouble::RunTrouble;
pub(crate) use health::stalls::Stall;
#[cfg(feature = "server")]
pub(crate) use health::vitals::{ExportVitals, Vitals};
pub(crate) use intake::anomalies::describe;
pub use intake::anomalies::{Anomaly, AnomalyKind};
#[cfg(any(test, feature = "report", feature = "sql"))]
pub(crate) use intake::input::Heartbeat;
pub(crate) use intake::input::Input;
pub use intake::input::Receipt;
pub(crate) use intake::input::Sender;
#[cfg(feature = "sql")]
pub(crate) use intake::input::Sign;
pub(crate) use intake::refusal::Limit;
pub use observations::activity::{Activity, Merges, OperatorActivity, Rise, Stretch};
pub(crate) use observations::blocker::BLOCKERS;
pub use observations::blocker::{Blocker, Cause};
pub use observations::channels::{Channel, Channels};
pub use observations::costs::OperatorCost;
pub use observations::dependency::Dependency;
pub(crate) use observations::diagnosis::Diagnosis;
pub(crate) use observations::facts::add_known;
pub(crate) use observations::frontier::NOTICEABLE;
pub use observations::frontier::{Freshness, Frontier};
#[cfg(feature = "sql")]
pub(crate) use observations::live::Changes;
pub use observations::loops::{LoopProgress, LoopWork};
pub use observations::memory::{Climb, FailedAllocation, ProcessMemory};
pub use observations::observation::Observation;
pub(crate) use observations::observation::{Facts, Fingerprints};
pub(crate) use observations::observed::{Observed, Origin, Silence, WorkerState};
pub use observations::operator_name::OperatorName;
#[cfg(feature = "timely-adapter")]
pub(crate) use observations::places::STACK_FRAMES;
pub(crate) use observations::places::has_line;
pub use observations::sample::Sample;
pub use observations::series::{Peak, Point, Series};
pub use observations::sites::{Site, Sites};
pub(crate) use observations::whereabouts::Whereabouts;
pub use retention::pending::Retention;
#[cfg(feature = "server")]
pub(crate) use retention::summary::Histogram;
#[cfg(feature = "sql")]
pub(crate) use retention::summary::Period;
pub(crate) use runs::clocks::EVENT_TOLERANCE;
pub use runs::run::Run;
pub use settings::{Assignment, Setting, SettingError, Settings};
pub use snapshot::Snapshot;
pub(crate) use state::Departure;
pub use state::Ledger;
pub use values::details::Details;
pub(crate) use values::details::member as details_member;
#[cfg(any(feature = "client", feature = "sql"))]
pub(crate) use values::details::write_jsonb;
pub use values::ended_by::EndedBy;
pub use values::event::{Event, Population, RunId, Stage};
pub(crate) use values::key::{EpisodeKey, UNNAMED_DATAFLOW, lasting_id};
pub use values::note::Program;
pub(crate) use values::note::{News, Note, describe_panic};
pub use values::time::Timestamp;
pub(crate) use values::time_text;
pub(crate) use values::units::spell_micros;
pub use values::units::{parse_duration, parse_size};

impl Default for Ledger {
    fn default() -> Self {
        Self::new()
    }
}

impl Ledger {
    /// An empty ledger with the default settings.
    pub fn new() -> Self {
        Self {
            state: state::State { now: Timestamp::MIN, ..Default::default() },
            store: episodes::store::Store::default(),
            pending: Default::default(),
            past: Default::default(),
            to_prune: Vec::new(),
            due: Timestamp::MAX,
            over_budget: false,
            has_overdue: false,
            keep_all: false,
            live: Default::default(),
            ignores_shares: false,
            departures: None,
            to_journal: Vec::new(),
            signs: Default::default(),
        }
    }

    /// An empty ledger from which no episode ever leaves, for reading a recording whole.
    pub fn keeping_all() -> Self {
        Self { keep_all: true, ignores_shares: true, ..Self::new() }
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
            self.prune();
            match silence {
                Some((at, run)) if at <= self.state.now => {
                    self.lose(&run);
                    self.finish_step();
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
        self.finish_step();
        receipt
    }

    #[inline]
    fn finish_step(&mut self) {
        if std::mem::take(&mut self.has_overdue) {
            self.due = self.due.min(self.expire());
        }
        self.evict();
        self.prune();
    }

    /// Changes a setting at `now`. Episodes still lingering obey the new value at once.
    pub fn set(&mut self, now: Timestamp, assignment: Assignment) {
        self.apply(now, &Input::Set(assignment));
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    /// Ends a run whose writer is known to have died.
    #[cfg(any(test, feature = "replay"))]
    pub(crate) fn note_killed(&mut self, id: &RunId) {
        self.lose(id);
        self.finish_step();
    }

    /// Says why nothing can be stored, or that that is over.
    pub(crate) fn set_storage_failure(&mut self, message: Option<String>) {
        let since = self.state.storage_failure.as_ref().map_or(self.state.now, |known| known.since);
        self.state.storage_failure =
            message.map(|message| state::StorageFailure { since, message: message.into() });
    }

    /// The highest number among the held runs of the ledger's own process.
    pub(crate) fn latest_own_run(&self) -> Option<u64> {
        self.state.replicas.runs().filter(|run| run.in_process).map(|run| run.id.run).max()
    }

    /// The ledger as it is now.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            state: self.state.clone(),
            pages: self.store.pages.clone(),
            held_readers: Default::default(),
            latest_builds: Default::default(),
        }
    }

    pub(crate) fn apply(&mut self, now: Timestamp, input: &Input) -> Receipt {
        let mut receipt = Receipt::default();
        if !matches!(
            input,
            Input::CollectorWasDown | Input::Restarted | Input::ClockSet(_) | Input::Sign(_)
        ) {
            self.advance(now);
        }
        match input {
            Input::Event(event) => receipt = self.fold(event),
            Input::Observe(observed) => _ = self.observe(observed, &mut receipt),
            Input::Worker(state) => self.note_worker(state),
            Input::Note(note) => _ = self.take_note(note),
            Input::Heartbeat(heartbeat) => receipt = self.heartbeat_with_sign(heartbeat),
            Input::SyncBegin { sender, worker_ids, id } => self.sync_begin(sender, worker_ids, *id),
            Input::SyncEnd { sender, through, id } => self.sync_end(sender, *through, *id),
            Input::Goodbye(sender) => self.goodbye(sender),
            Input::Announce { run, workers } => self.announce(run, *workers),
            Input::Narrow { run, first_worker, workers } => {
                self.narrow(run, *first_worker, *workers)
            }
            Input::Retire(run) => {
                self.retire(run);
                self.dismiss(run);
            }
            Input::Dismiss(run) => self.dismiss(run),
            Input::Sign(sign) => self.restore_sign(sign),
            Input::Set(assignment) => {
                if assignment.setting == Setting::HISTORY_RETENTION {
                    self.trust_clock();
                }
                self.change_settings(|settings| settings.set(*assignment));
            }
            Input::Reset(setting) => self.change_settings(|settings| settings.reset(*setting)),
            Input::Configure(all) => self.change_settings(|settings| settings.configure(all)),
            Input::CollectorWasDown => {
                self.excuse_silence(now);
                self.advance(now);
            }
            Input::Restarted => self.restart(now),
            Input::ClockSet(from) => self.set_clock(*from, now),
            Input::Unauthorized(count) => {
                let example = "a request to /v1/events with a wrong token, or none".into();
                self.state.anomalies.note(AnomalyKind::Unauthorized, *count, now, example);
            }
        }
        self.finish_step();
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
#[cfg(any(feature = "sql", all(test, feature = "report")))]
impl Ledger {
    /// The departures since the last call. The first call starts keeping them.
    pub(crate) fn take_departures(&mut self) -> Vec<Departure> {
        self.departures.replace(Vec::new()).unwrap_or_default()
    }

    /// What to journal in place of the observations since the last call.
    #[cfg(feature = "sql")]
    pub(crate) fn take_settled_observations(&mut self) -> impl Iterator<Item = Input> + use<> {
        std::mem::take(&mut self.to_journal)
            .into_iter()
            .map(|observed| Input::Observe(Box::new(observed)))
    }

    /// How many runs are live: time alone changes this only by losing one.
    #[cfg(feature = "sql")]
    pub(crate) fn live_runs(&self) -> usize {
        self.state.replicas.live_runs().count()
    }
}
