//! The process-wide handle: starts the ledger's thread, talks to it, and stops it.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant};

use super::Error;
use super::destination::{Destination, Journal};
use super::panic::{Listener, Report};
use super::run::RunSlot;
use super::thread::{Command, LedgerThread, PLACES};
use crate::ledger::{Assignment, Event, Input, Receipt, Settings, Snapshot};
use crate::sync::lock;

static BEFORE_FLUSHES: OnceLock<fn(Instant)> = OnceLock::new();

/// Has each flush first call `catch_up`, which brings an adapter's counters up to date by a deadline.
#[cfg(feature = "timely-adapter")]
pub(crate) fn before_flushes(catch_up: fn(Instant)) {
    let _ = BEFORE_FLUSHES.set(catch_up);
}

/// A running ledger and the destinations of its events. Clones share them.
///
/// It stops when the last clone, recorder and export handle is gone, and flushes first.
#[derive(Clone)]
pub struct Hydralog(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    /// `None` only while dropping: closing the channel is what stops the thread.
    commands: Option<mpsc::Sender<Command>>,
    thread: Thread,
    join: Option<JoinHandle<()>>,
    settings: Arc<Mutex<Settings>>,
    destinations: Vec<Arc<dyn Destination>>,
    journal: Option<Arc<dyn Journal>>,
    flush_timeout: Duration,
    #[cfg_attr(not(feature = "timely-adapter"), expect(dead_code))]
    pub looks_at_workers: bool,
    /// The present run of the host's own replica.
    pub run: Mutex<Arc<RunSlot>>,
    /// By the worker's index.
    #[cfg(feature = "timely-adapter")]
    pub attached: Mutex<std::collections::BTreeMap<usize, WorkerIdentity>>,
}

impl fmt::Debug for Hydralog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hydralog").finish_non_exhaustive()
    }
}

impl Hydralog {
    pub(super) fn spawn(
        state: LedgerThread,
        run: Arc<RunSlot>,
        flush_timeout: Duration,
        looks_at_workers: bool,
    ) -> Result<Self, Error> {
        let (commands, inbox) = mpsc::channel();
        let (settings, destinations) = (state.settings.clone(), state.destinations.clone());
        let journal = state.journal.clone();
        let join = super::spawn("hydralog-ledger", move || state.run(&inbox))?;
        Ok(Self(Arc::new(Shared {
            commands: Some(commands),
            thread: join.thread().clone(),
            join: Some(join),
            settings,
            destinations,
            journal,
            flush_timeout,
            looks_at_workers,
            run: Mutex::new(run),
            #[cfg(feature = "timely-adapter")]
            attached: Mutex::default(),
        })))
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
    /// collector, or says which of them it could not reach within the flush timeout. Once an event
    /// has been refused, shed or lost, that is never so again, and this says why.
    pub fn flush(&self) -> Result<(), Error> {
        self.wait_for_places();
        if let Some(catch_up) = BEFORE_FLUSHES.get() {
            catch_up(Instant::now() + PLACES.min(self.0.flush_timeout));
        }
        self.run_on_thread(|thread| _ = thread.drain(false, true));
        let stored = self.submit_and_wait(Vec::new());
        let refusal = self.ask(|thread| thread.refusal.clone().map_or(Ok(()), Err));
        flush_all(&self.0.destinations, self.0.flush_timeout).and(stored).and(refusal?)
    }

    /// Waits until what has been recorded has its operators' places, which takes time only at first.
    pub(crate) fn wait_for_places(&self) {
        let began = Instant::now();
        while matches!(self.ask(|thread| thread.awaits_places()), Ok(true))
            && began.elapsed() < PLACES.min(self.0.flush_timeout)
        {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Gives what has been recorded one try at leaving the process, until `deadline`.
    pub(super) fn deliver(&self, deadline: Instant) {
        if self.0.journal.is_some() || !self.0.destinations.is_empty() {
            let (reply, answer) = mpsc::channel();
            self.submit(Vec::new(), move |result| drop(reply.send(result)));
            let _ = answer.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            for destination in &self.0.destinations {
                destination.try_once(deadline);
            }
        }
    }

    pub(crate) fn submit_and_wait(&self, inputs: Vec<Input>) -> Result<Receipt, Error> {
        let (reply, answer) = mpsc::channel();
        self.submit(inputs, move |result| drop(reply.send(result)));
        answer.recv().map_err(|_| Error::Stopped)?
    }

    /// Applies `inputs`, and calls `reply` once they are durable.
    pub(super) fn submit(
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
            let _ = commands.send((Instant::now(), Box::new(work)));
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

    #[cfg(feature = "timely-adapter")]
    pub(crate) fn has_destinations(&self) -> bool {
        !self.0.destinations.is_empty()
    }

    #[cfg(feature = "sql")]
    pub(crate) fn journal(&self) -> Option<Arc<dyn Journal>> {
        self.0.journal.clone()
    }

    /// Stops the clock where it is.
    #[cfg(feature = "testdrive-remote")]
    pub(crate) fn freeze_clock(&self) {
        self.run_on_thread(|thread| thread.clock = super::clock::Clock::frozen(thread.clock.now()));
    }
}

impl Listener for Shared {
    fn report(self: Arc<Self>, Report { thread, words, fatal }: Report, deadline: Instant) {
        let hydralog = Hydralog(self);
        hydralog.run_on_thread(move |ledger| ledger.note_panic(thread, &words, fatal.as_ref()));
        hydralog.deliver(deadline);
    }
}

fn flush_all(destinations: &[Arc<dyn Destination>], timeout: Duration) -> Result<(), Error> {
    let deadline = Instant::now() + timeout;
    destinations.iter().map(|destination| destination.flush(deadline)).fold(Ok(()), Result::and)
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.commands = None;
        self.thread.unpark();
        let join = self.join.take().filter(|_| self.thread.id() != std::thread::current().id());
        let (destinations, timeout) = (std::mem::take(&mut self.destinations), self.flush_timeout);
        self.journal = None;
        super::stopping::finish(Box::new(move || {
            if let Some(thread) = join {
                let _ = thread.join();
            }
            if let Err(error) = flush_all(&destinations, timeout) {
                // There is no caller left to tell, and a host may have no tracing subscriber.
                super::log::to_stderr(&format!("some events were not delivered: {error}"));
            }
        }));
    }
}

/// What tells a timely worker from the one that had its index in an earlier `timely::execute`.
#[cfg(feature = "timely-adapter")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WorkerIdentity {
    pub thread: std::thread::ThreadId,
    pub timer: Option<Instant>,
    pub peers: usize,
}
