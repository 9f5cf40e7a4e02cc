//! The one thread that owns the ledger. It never waits for a query, a disk or a network.

use std::any::Any;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Error;
use super::clock::Clock;
use super::queue::Drain;
use crate::ledger::{Input, Ledger, Receipt, RunId, Settings, Timestamp};
use crate::sync::lock;

/// How long the thread sleeps between looks at the queues: the first while events flow, growing
/// to the second. Readers never wait for it, since each request looks first.
const NAP: (Duration, Duration) = (Duration::from_millis(4), Duration::from_millis(50));
/// A gap between turns this long means that the process was suspended.
const STALL: Duration = Duration::from_millis(750);
/// How long events wait for the processes of a cluster to agree on their run.
const AGREEMENT: Duration = Duration::from_secs(60);

pub(super) type Command = Box<dyn FnOnce(&mut LedgerThread) + Send>;

/// Called once what was asked for is stored, or is known not to be.
pub(crate) type Done = Box<dyn FnOnce(Result<(), Error>) + Send>;

/// A destination for this process's own events, with a thread of its own.
pub(super) trait Sink: Send + Sync {
    fn attach(&self, _run: &Arc<RunId>, _worker_id: u32, _workers: u32) {}

    /// Takes inputs without waiting for anything slow.
    fn take(&self, inputs: &[Input]);

    /// Waits until everything taken has arrived.
    fn flush(&self, deadline: Instant) -> Result<(), Error>;
}

/// Makes what happens to a ledger durable.
pub(crate) trait Journal: Any + Send + Sync {
    /// Fails while nothing can be stored.
    fn check(&self) -> Result<(), Error>;

    /// Takes inputs just applied at `now`, without waiting for the disk. Called on every turn.
    fn record(&self, ledger: &mut Ledger, now: Timestamp, inputs: Vec<Input>, done: Option<Done>);

    /// Stores the final state, and waits for that.
    fn close(&self, ledger: &mut Ledger);
}

pub(crate) struct LedgerThread {
    pub(crate) ledger: Ledger,
    pub(crate) clock: Clock,
    /// Whether this process's own events go to the ledger.
    pub(super) keeps_ledger: bool,
    pub(super) sinks: Vec<Arc<dyn Sink>>,
    pub(super) journal: Option<Arc<dyn Journal>>,
    /// A copy of the ledger's settings, for other threads.
    pub(super) settings: Arc<Mutex<Settings>>,
    pub(super) drains: Vec<Drain>,
}

impl LedgerThread {
    pub(super) fn run(mut self, commands: &Receiver<Command>) {
        let (mut nap, mut last_turn) = (NAP.0, Instant::now());
        loop {
            let command = commands.try_recv();
            let refusing = self.journal.as_ref().is_some_and(|journal| journal.check().is_err());
            if last_turn.elapsed() > STALL || refusing {
                self.apply(vec![Input::Deaf], None);
            }
            last_turn = Instant::now();
            // Draining after the command arrived is what lets it see every earlier event.
            let stopping = matches!(command, Err(TryRecvError::Disconnected));
            nap = if self.drain(stopping) { NAP.0 } else { NAP.1.min(nap * 2) };
            match command {
                Ok(command) => command(&mut self),
                Err(TryRecvError::Empty) => std::thread::park_timeout(nap),
                Err(TryRecvError::Disconnected) => break,
            }
        }
        if let Some(journal) = &self.journal {
            journal.close(&mut self.ledger);
        }
    }

    pub(super) fn attach(&mut self, drain: Drain) {
        self.drains.push(drain);
    }

    /// Folds in what the workers have recorded, and says whether there was any.
    fn drain(&mut self, stopping: bool) -> bool {
        let mut inputs = Vec::new();
        self.drains.retain_mut(|drain| {
            let abandoned = drain.is_abandoned();
            let run = match drain.run.agreed.get() {
                Some(run) => run.clone(),
                None if stopping || drain.run.created.elapsed() > AGREEMENT => {
                    drain.run.settle().clone()
                }
                None => return true,
            };
            if !std::mem::replace(&mut drain.announced, true) {
                inputs.push(Input::Announce { run: run.clone(), workers: drain.workers });
                self.sinks
                    .iter()
                    .for_each(|sink| sink.attach(&run, drain.worker_id, drain.workers));
            }
            drain.take(&run, &self.clock, &mut inputs);
            !abandoned
        });
        let any = !inputs.is_empty();
        self.record(inputs);
        any
    }

    /// Passes this process's own inputs to every destination.
    pub(super) fn record(&mut self, mut inputs: Vec<Input>) {
        if !inputs.is_empty() {
            self.sinks.iter().for_each(|sink| sink.take(&inputs));
        }
        inputs.retain(|_| self.keeps_ledger);
        self.apply(inputs, None);
    }

    /// Applies inputs from outside, unless they could not be made durable.
    pub(super) fn submit(
        &mut self,
        inputs: Vec<Input>,
        reply: impl FnOnce(Result<Receipt, Error>) + Send + 'static,
    ) {
        match self.journal.as_ref().map_or(Ok(()), |journal| journal.check()) {
            Ok(()) => self.apply(inputs, Some(Box::new(reply))),
            Err(error) => reply(Err(error)),
        }
    }

    pub(super) fn apply(&mut self, inputs: Vec<Input>, reply: Option<Reply>) {
        let (now, mut receipt) = (self.clock.now(), Receipt::default());
        for input in &inputs {
            receipt += self.ledger.apply(now, input);
        }
        self.ledger.advance(now);
        if !inputs.is_empty() {
            lock(&self.settings).clone_from(self.ledger.settings());
        }
        let done = reply.map(|reply| -> Done { Box::new(move |r| reply(r.map(|()| receipt))) });
        match (&self.journal, done) {
            (Some(journal), done) => journal.record(&mut self.ledger, now, inputs, done),
            (None, Some(done)) => done(Ok(())),
            (None, None) => {}
        }
    }
}

type Reply = Box<dyn FnOnce(Result<Receipt, Error>) + Send>;
