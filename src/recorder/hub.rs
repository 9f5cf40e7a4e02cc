//! The process-wide handle: starts the ledger's thread, talks to it, and stops it.

use std::fmt;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant};

use super::replica::RunSlot;
use super::thread::{Command, Journal, LedgerThread, Sink};
use super::{Builder, Error, Recorder, Replica};
use crate::ledger::{Assignment, Event, Input, Receipt, Settings, Snapshot};
use crate::sync::lock;

/// A running ledger and the destinations of its events. Clones share them.
///
/// It stops when the last clone, recorder and export handle is gone, and flushes first.
#[derive(Clone)]
pub struct Hydralog(pub(super) Arc<Shared>);

pub(super) struct Shared {
    /// `None` only while dropping: closing the channel is what stops the thread.
    commands: Option<mpsc::Sender<Command>>,
    thread: Thread,
    join: Option<JoinHandle<()>>,
    settings: Arc<Mutex<Settings>>,
    sinks: Vec<Arc<dyn Sink>>,
    journal: Option<Arc<dyn Journal>>,
    flush_timeout: Duration,
    /// The present run of the host's own replica.
    pub run: Mutex<Arc<RunSlot>>,
    #[cfg(feature = "timely")]
    pub attached: Mutex<super::timely::Attached>,
}

impl fmt::Debug for Hydralog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hydralog").finish_non_exhaustive()
    }
}

impl Hydralog {
    /// Starts a ledger in this process, with the default settings.
    pub fn start() -> Result<Self, Error> {
        Self::builder().start()
    }

    /// Appends events to a JSON Lines file instead, for `hydralog query --events` to read.
    pub fn to_file(path: impl Into<std::path::PathBuf>) -> Result<Self, Error> {
        Self::builder().event_file(path).keep_ledger(false).start()
    }

    /// Sends events to a collector instead, such as `http://127.0.0.1:6876`.
    #[cfg(feature = "report")]
    pub fn to_collector(collector: impl Into<super::Collector>) -> Result<Self, Error> {
        Self::builder().collector(collector).keep_ledger(false).start()
    }

    /// Chooses settings and destinations before starting.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn spawn(
        state: LedgerThread,
        run: Arc<RunSlot>,
        flush_timeout: Duration,
    ) -> Result<Self, Error> {
        let (commands, inbox) = mpsc::channel();
        let (settings, sinks) = (state.settings.clone(), state.sinks.clone());
        let journal = state.journal.clone();
        let join = super::spawn("hydralog-ledger", move || state.run(&inbox))?;
        Ok(Self(Arc::new(Shared {
            commands: Some(commands),
            thread: join.thread().clone(),
            join: Some(join),
            settings,
            sinks,
            journal,
            flush_timeout,
            run: Mutex::new(run),
            #[cfg(feature = "timely")]
            attached: Mutex::default(),
        })))
    }

    /// The recorder for worker `worker_id` of `workers`, in the host's own replica.
    pub fn recorder(&self, worker_id: u32, workers: u32) -> Recorder {
        let run = lock(&self.0.run).clone();
        Replica { hydralog: self.clone(), run }.recorder(worker_id, workers)
    }

    /// Starts a new run of the replica called `name`, for a host that has several.
    pub fn replica(&self, name: &str) -> Replica {
        Replica { hydralog: self.clone(), run: RunSlot::new(name, None) }
    }

    /// The ledger now, with every event recorded before this call.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        self.ask(|thread| thread.ledger.snapshot())
    }

    /// The settings in force.
    pub fn settings(&self) -> Settings {
        lock(&self.0.settings).clone()
    }

    /// Changes a setting, as `ALTER SYSTEM SET` does.
    pub fn set(&self, name: &str, value: &str) -> Result<(), Error> {
        self.submit_and_wait(vec![Input::Set(Assignment::parse(name, value)?)]).map(drop)
    }

    /// Applies events from elsewhere, in order. With a data directory, returns once they are
    /// durable.
    pub fn ingest(&self, events: impl IntoIterator<Item = Event>) -> Result<Receipt, Error> {
        self.submit_and_wait(events.into_iter().map(Input::Event).collect())
    }

    /// Waits until every event recorded so far is in the file, the data directory and the
    /// collector, or says which of them it could not reach within the flush timeout.
    pub fn flush(&self) -> Result<(), Error> {
        let stored = self.submit_and_wait(Vec::new());
        self.0.flush_sinks().and(stored.map(drop))
    }

    fn submit_and_wait(&self, inputs: Vec<Input>) -> Result<Receipt, Error> {
        let (reply, answer) = mpsc::channel();
        self.submit(inputs, move |result| drop(reply.send(result)));
        answer.recv().map_err(|_| Error::Stopped)?
    }

    /// Applies `inputs`, and calls `reply` once they are durable.
    pub(crate) fn submit(
        &self,
        inputs: Vec<Input>,
        reply: impl FnOnce(Result<Receipt, Error>) + Send + 'static,
    ) {
        self.run_on_thread(move |thread| thread.submit(inputs, reply));
    }

    /// As [`Self::submit`], for a task that must not block.
    #[cfg(feature = "sql")]
    pub(crate) async fn submit_async(&self, inputs: Vec<Input>) -> Result<Receipt, Error> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        self.submit(inputs, move |result| drop(reply.send(result)));
        answer.await.map_err(|_| Error::Stopped)?
    }

    /// Runs `work` on the ledger's thread, after every event recorded so far. It must be quick.
    pub(crate) fn run_on_thread(&self, work: impl FnOnce(&mut LedgerThread) + Send + 'static) {
        if let Some(commands) = &self.0.commands {
            let _ = commands.send(Box::new(work));
            self.0.thread.unpark();
        }
    }

    /// As [`Self::run_on_thread`], and waits for the result.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut LedgerThread) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        self.run_on_thread(move |thread| drop(reply.send(work(thread))));
        answer.recv().map_err(|_| Error::Stopped)
    }

    #[inline]
    pub(super) fn thread(&self) -> &Thread {
        &self.0.thread
    }

    #[cfg(feature = "timely")]
    pub(super) fn has_sinks(&self) -> bool {
        !self.0.sinks.is_empty()
    }

    #[cfg(feature = "sql")]
    pub(crate) fn journal(&self) -> Option<Arc<dyn Journal>> {
        self.0.journal.clone()
    }

    /// Stops the clock where it is.
    #[cfg(feature = "testdrive")]
    pub(crate) fn freeze_clock(&self) {
        self.run_on_thread(|thread| thread.clock = super::clock::Clock::frozen(thread.clock.now()));
    }
}

impl Shared {
    fn flush_sinks(&self) -> Result<(), Error> {
        let deadline = Instant::now() + self.flush_timeout;
        self.sinks.iter().map(|sink| sink.flush(deadline)).fold(Ok(()), Result::and)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.commands = None;
        self.thread.unpark();
        if let Some(join) =
            self.join.take().filter(|_| self.thread.id() != std::thread::current().id())
        {
            let _ = join.join();
        }
        self.journal = None;
        if let Err(error) = self.flush_sinks() {
            // There is no caller left to tell, and a host may have no tracing subscriber.
            use std::io::Write;
            let _ =
                writeln!(std::io::stderr(), "hydralog: some events were not delivered: {error}");
        }
    }
}
