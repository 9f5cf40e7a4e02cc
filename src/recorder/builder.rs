//! Chooses a ledger's settings and destinations.

use std::sync::Arc;
use std::time::Duration;

use super::announcer::Announcer;
use super::clock::Clock;
use super::destination::{Destination, Journal};
use super::run::RunSlot;
use super::thread::LedgerThread;
use super::{Error, Hydralog};
use crate::ledger::{Assignment, Input, Ledger, SettingError};

/// Opens a destination, for events that this clock dates.
type OpenDestination = Box<dyn FnOnce(Clock) -> Result<Arc<dyn Destination>, Error> + Send>;
/// Opens a journal, and gives the ledger that it held.
type OpenJournal = Box<dyn FnOnce() -> Result<(Ledger, Arc<dyn Journal>), Error> + Send>;

/// Configures a [`Hydralog`].
///
/// ```
/// let hydralog = hydralog::Hydralog::builder()
///     .replica("ingest-blue")
///     .set("compute_lifecycle_retraction_delay", "1 hour")
///     .start()?;
/// # Ok::<(), hydralog::Error>(())
/// ```
#[must_use]
pub struct Builder {
    replica: String,
    run: Option<u64>,
    settings: Vec<Result<Assignment, SettingError>>,
    keep_ledger: bool,
    stderr: bool,
    looks_at_workers: bool,
    pub(crate) event_file: Option<OpenDestination>,
    pub(crate) collector: Option<OpenDestination>,
    flush_timeout: Duration,
    pub(crate) journal: Option<OpenJournal>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            replica: super::program::default_replica(),
            run: None,
            settings: Vec::new(),
            keep_ledger: true,
            stderr: false,
            looks_at_workers: true,
            event_file: None,
            collector: None,
            flush_timeout: Duration::from_secs(5),
            journal: None,
        }
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").field("replica", &self.replica).finish_non_exhaustive()
    }
}

impl Builder {
    /// Names the host's replica. Default: its executable's file name.
    pub fn replica(mut self, name: impl Into<String>) -> Self {
        self.replica = name.into();
        self
    }

    /// Numbers the host's run; each start needs a larger number. Default: the start time, in
    /// microseconds since 1970.
    ///
    /// Each further `timely::execute` in this process takes the next number.
    pub fn run(mut self, run: u64) -> Self {
        self.run = Some(run);
        self
    }

    /// Gives a setting the value that `ALTER SYSTEM RESET` returns to. [`Self::start`] checks it.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push(Assignment::parse(name, value));
        self
    }

    /// As [`Self::set`], for values already checked.
    pub fn assign(mut self, assignments: impl IntoIterator<Item = Assignment>) -> Self {
        self.settings.extend(assignments.into_iter().map(Ok));
        self
    }

    /// Whether the host's events go to a ledger in this process. Default: they do.
    pub fn keep_ledger(mut self, keep: bool) -> Self {
        self.keep_ledger = keep;
        self
    }

    /// Also explains on stderr each export that is held back, as [`Hydralog::to_stderr`] does. That
    /// needs a ledger, so one is kept whatever [`Self::keep_ledger`] says.
    pub fn stderr(mut self) -> Self {
        self.stderr = true;
        self
    }

    /// Whether to look at the thread of a diagnosed worker that has stopped stepping, for its operator
    /// and its stack; and, with `Tracking`, at an arrangement's batches, for what its records point to.
    /// That reads `/proc/self`, and sends a real-time signal to a thread that is running.
    /// Default: it does.
    pub fn look_at_workers(mut self, look: bool) -> Self {
        self.looks_at_workers = look;
        self
    }

    /// How long a flush, and so stopping, waits for the file and the collector. Default: 5 s.
    pub fn flush_timeout(mut self, timeout: Duration) -> Self {
        self.flush_timeout = timeout.min(Duration::from_secs(86_400));
        self
    }

    /// Checks the settings, opens the destinations and starts the ledger's thread.
    pub fn start(mut self) -> Result<Hydralog, Error> {
        let settings = self.settings.drain(..).collect::<Result<_, _>>()?;
        let (ledger, journal) = match self.journal.take() {
            Some(open) => open().map(|(ledger, journal)| (ledger, Some(journal)))?,
            None => (Ledger::new(), None),
        };
        let opening = vec![Input::Restarted, Input::Configure(settings)];
        self.launch(ledger, Clock::running(), journal, opening)
    }

    fn launch(
        self,
        ledger: Ledger,
        clock: Clock,
        journal: Option<Arc<dyn Journal>>,
        opening: Vec<Input>,
    ) -> Result<Hydralog, Error> {
        let opened = self.event_file.into_iter().chain(self.collector).map(|open| open(clock));
        let destinations = opened.collect::<Result<_, _>>()?;
        if let Some(run) = ledger.latest_own_run() {
            RunSlot::number_after(run);
        }
        let keeps_ledger = self.keep_ledger || self.stderr;
        let mut thread = LedgerThread::new(ledger, clock, keeps_ledger, destinations, journal);
        if self.stderr {
            let (announcer, work) = Announcer::new();
            super::spawn("hydralog-stderr", work)?;
            thread.announcer = Some(announcer);
        }
        thread.apply(opening, None);
        let run = RunSlot::new(&self.replica, self.run);
        Hydralog::spawn(thread, run, self.flush_timeout, self.looks_at_workers)
    }
}

impl Hydralog {
    /// Starts a ledger in this process, with the default settings.
    pub fn start() -> Result<Self, Error> {
        Self::builder().start()
    }

    /// Starts a ledger in this process that speaks for itself. When an export has had the same root
    /// cause for five ticks, it prints the explanation on stderr, once, and a line when that clears.
    /// A healthy or idle program prints nothing.
    ///
    /// A thread of its own writes, so a stderr that nobody reads delays no worker.
    pub fn to_stderr() -> Result<Self, Error> {
        Self::builder().stderr().start()
    }

    /// Chooses settings and destinations before starting.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Serves `ledger`, such as one that `events::Replay` gives, with its clock stopped.
    pub fn frozen(ledger: Ledger) -> Result<Self, Error> {
        Self::frozen_with(ledger, None)
    }

    pub(crate) fn frozen_with(
        ledger: Ledger,
        journal: Option<Arc<dyn Journal>>,
    ) -> Result<Self, Error> {
        let clock = Clock::frozen(ledger.snapshot().now());
        Self::builder().launch(ledger, clock, journal, Vec::new())
    }
}
