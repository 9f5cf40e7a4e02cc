//! The one thread that owns the ledger. It never waits for a query, a disk or a network.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::Error;
use super::announcer::Announcer;
use super::clock::Clock;
use super::destination::{Destination, Done, Journal, Moment};
use super::drain::{Drain, Turn};
use super::log::{self, AnomalyLog};
use super::program::this_program;
use super::usage::last_word::{DELIVERY, Failure, Listener};
use super::usage::reader::UsageReader;
use crate::insight::findings::findings_of;
use crate::ledger::{
    Details, Input, Ledger, Limit, News, Note, Receipt, RunId, Sender, Settings, Timestamp,
    describe,
};
use crate::sync::lock;

/// How long the thread sleeps between looks at the queues while events flow. Readers never wait for
/// it, since each request looks first.
const BUSY_POLL: Duration = Duration::from_millis(4);
/// What that grows to while none do.
const IDLE_POLL: Duration = Duration::from_millis(50);
/// A gap this long, between turns or between a listener's signs, means that its thread stood still.
const STALL: Duration = Duration::from_millis(750);
/// How long events wait for the processes of a cluster to agree on their run.
const AGREEMENT: Duration = Duration::from_secs(60);
/// While the host has exports, the data directory shows this often that it is still alive.
const SIGN_OF_LIFE: Duration = Duration::from_secs(1);

/// How long stopping, a flush or a question waits for symbols to be read.
pub(super) const PLACES: Duration = Duration::from_secs(5);

/// Work for the thread, and when it was asked for.
pub(super) type Command = (Instant, Box<dyn FnOnce(&mut LedgerThread) + Send>);

pub(crate) struct LedgerThread {
    pub(crate) ledger: Ledger,
    pub(crate) clock: Clock,
    /// Whether this process's own events go to the ledger.
    pub(super) keeps_ledger: bool,
    pub(super) announcer: Option<Announcer>,
    pub(super) destinations: Vec<Arc<dyn Destination>>,
    pub(super) journal: Option<Arc<dyn Journal>>,
    /// A copy of the ledger's settings, for other threads.
    pub(super) settings: Arc<Mutex<Settings>>,
    /// Set once the ledger has refused one of this process's own events.
    pub(super) refusal: Option<Error>,
    drains: Vec<Drain>,
    usage: UsageReader,
    listener: Listener,
    /// An allocation that has failed, until the exports have been read.
    failure: Option<Failure>,
    /// The newest run of each of this process's replicas that is not retired.
    own_runs: BTreeMap<Arc<str>, Arc<RunId>>,
    anomaly_log: AnomalyLog,
    /// Every command sent before this has been carried out.
    read_through: Instant,
    /// When a collector's HTTP port last showed that it reads requests, while there is one.
    listened_at: Option<Instant>,
}

impl LedgerThread {
    pub(super) fn new(
        ledger: Ledger,
        clock: Clock,
        keeps_ledger: bool,
        destinations: Vec<Arc<dyn Destination>>,
        journal: Option<Arc<dyn Journal>>,
    ) -> Self {
        let settings = Arc::new(ledger.settings().clone().into());
        let (refusal, drains, usage, listener, failure, own_runs, anomaly_log) = Default::default();
        Self {
            ledger,
            clock,
            keeps_ledger,
            announcer: None,
            destinations,
            journal,
            settings,
            refusal,
            drains,
            usage,
            listener,
            failure,
            own_runs,
            anomaly_log,
            read_through: Instant::now(),
            listened_at: None,
        }
    }

    pub(super) fn run(mut self, commands: &Receiver<Command>) {
        let (mut poll_interval, mut last_turn) = (BUSY_POLL, Instant::now());
        let mut last_sign = last_turn;
        loop {
            let (looked_at, command) = (Instant::now(), commands.try_recv());
            self.read_through = command.as_ref().map_or(looked_at, |(sent_at, _)| *sent_at);
            // A destination keeps a copy of the clock, and its reader judges that for itself.
            if let Some(micros) = self.clock.pending_step().filter(|_| self.destinations.is_empty())
            {
                self.step_clock(micros);
            }
            let failure = self.journal.as_ref().and_then(|journal| journal.check(&[]).err());
            self.ledger.set_storage_failure(failure.map(|error| error.to_string()));
            if last_turn.elapsed() > STALL {
                for watchdog in self.drains.iter_mut().flat_map(|drain| &mut drain.watchdog) {
                    watchdog.restart_count();
                }
            }
            last_turn = Instant::now();
            // Draining after the command arrived is what lets it see every earlier event.
            let stopping = matches!(command, Err(TryRecvError::Disconnected));
            if stopping {
                self.wait_for_places();
            }
            poll_interval = if self.drain(stopping, stopping) {
                BUSY_POLL
            } else {
                IDLE_POLL.min(poll_interval * 2)
            };
            if last_sign.elapsed() > SIGN_OF_LIFE {
                last_sign = last_turn;
                if let Some(journal) = &self.journal
                    && self.keeps_ledger
                    && self.drains.iter().any(Drain::has_open_exports)
                {
                    journal.note_alive(&self.ledger);
                }
            }
            // A worker that has only just attached is among the commands.
            if let Some(failure) = command.is_err().then(|| self.listener.take()).flatten() {
                self.deliver_last_word(failure);
            }
            self.offer_to_announcer();
            match command {
                Ok((_, work)) => work(&mut self),
                Err(TryRecvError::Empty) => std::thread::park_timeout(poll_interval),
                Err(TryRecvError::Disconnected) => break,
            }
        }
        // Ending the runs would make every export that is still open look lost.
        let last = self.announcer.take().map(|announcer| (announcer, self.moment()));
        self.say_goodbye();
        if let Some(journal) = &self.journal {
            journal.close(&mut self.ledger);
        }
        if let Some((announcer, moment)) = last {
            announcer.finish(moment);
        }
    }

    pub(super) fn awaits_places(&self) -> bool {
        self.usage.awaits_places() || self.drains.iter().any(Drain::awaits_places)
    }

    /// A short program may end before its symbols have been read. Nobody else now waits for this thread.
    fn wait_for_places(&mut self) {
        let began = Instant::now();
        self.drain(false, true);
        let has_findings =
            || self.ledger.snapshot().episodes().any(|it| !findings_of(it).is_empty());
        let is_read = self.journal.is_some()
            || !self.destinations.is_empty()
            || self.announcer.is_some() && self.awaits_places() && has_findings();
        while is_read && self.awaits_places() && began.elapsed() < PLACES {
            std::thread::sleep(BUSY_POLL);
            self.drain(false, true);
        }
    }

    /// Ends this process's runs. Its own ledger keeps them, as a collector does, for their successors.
    fn say_goodbye(&mut self) {
        let runs = std::mem::take(&mut self.own_runs).into_values();
        let (retired, goodbyes): (Vec<_>, Vec<_>) = runs
            .map(|run| (Input::Retire(run.clone()), Input::Goodbye(Sender { run, process: 0 })))
            .unzip();
        for destination in &self.destinations {
            destination.take(&retired);
        }
        if self.keeps_ledger {
            self.apply(goodbyes, None);
        }
    }

    pub(super) fn moment(&self) -> Moment {
        let history = self.journal.as_ref().map(|journal| journal.history());
        Moment { snapshot: self.ledger.snapshot(), history }
    }

    fn offer_to_announcer(&mut self) {
        let tick = self.ledger.settings().interval();
        if let Some(mut announcer) = self.announcer.take_if(|announcer| announcer.is_due(tick)) {
            // A finding is said once, so it is worth waiting for its line.
            if !self.awaits_places() || announcer.is_due(2 * PLACES) {
                announcer.offer(self.moment());
            }
            self.announcer = Some(announcer);
        }
    }

    /// Follows the system's clock, which has been set.
    pub(crate) fn step_clock(&mut self, micros: i64) {
        let from = self.clock.now();
        self.clock.step(micros);
        self.apply(vec![Input::ClockSet(from)], None);
    }

    /// Notes that the HTTP port is reading requests, or has closed. A port that stood still, as in
    /// a suspended process, could hear nobody.
    #[cfg(feature = "server")]
    pub(crate) fn note_listening(&mut self, at: Option<Instant>) {
        let before = std::mem::replace(&mut self.listened_at, at);
        if before.zip(at).is_some_and(|(before, at)| at > before + STALL) {
            self.apply(vec![Input::CollectorWasDown], None);
        }
    }

    /// The time at which to apply `inputs`. It stops short of a sender's silence while that sender's
    /// heartbeat may still be waiting, here or at the port.
    fn time_for(&self, inputs: &[Input]) -> Timestamp {
        if let [Input::CollectorWasDown | Input::Restarted | Input::ClockSet(_), ..] = inputs {
            return self.clock.now();
        }
        let heard =
            self.listened_at.map_or(self.read_through, |at| self.read_through.min(at + STALL));
        self.ledger.safe_time(self.clock.at(heard), self.clock.now())
    }

    pub(super) fn attach(&mut self, drain: Drain) {
        self.drains.push(drain);
    }

    /// Folds in what the workers have recorded, and says whether there was any.
    pub(super) fn drain(&mut self, stopping: bool, is_flushing: bool) -> bool {
        let failure = self.failure.take();
        let (mut inputs, clock) = (Vec::new(), &self.clock);
        let mut turn = Turn::new(clock, self.ledger.settings(), is_flushing);
        self.drains.retain_mut(|drain| {
            let abandoned = drain.is_abandoned();
            let run = match drain.run.agreed.get() {
                Some(run) => run.clone(),
                None if stopping || drain.run.created.elapsed() > AGREEMENT => {
                    drain.run.fix_number().clone()
                }
                None => return true,
            };
            if !std::mem::replace(&mut drain.announced, true) {
                inputs.push(Input::Announce { run: run.clone(), workers: drain.workers });
                for destination in &self.destinations {
                    destination.attach(&run, drain.worker_id, drain.workers);
                }
                if drain.run.process.set(drain.worker_id).is_ok() {
                    let began_at = clock.at(drain.run.created);
                    inputs.extend(drain.note(began_at, News::Began(this_program())));
                }
            }
            if let Some((first_worker, workers)) = lock(&drain.run.local_workers).take_news() {
                inputs.push(Input::Narrow { run: run.clone(), first_worker, workers });
            }
            drain.take(&run, &mut turn, &mut inputs);
            if drain.refused() > 0 {
                let (count, worker) = (drain.refused(), drain.worker_id);
                let message =
                    format!("worker {worker} left out {count} exports: its queue was full");
                self.refusal = Some(Error::Refused(message));
                if !std::mem::replace(&mut drain.has_left_out, true) {
                    inputs.extend(drain.note(clock.now(), News::LeftOut));
                }
            }
            // An export that outlives its recorder was left open until the end.
            if abandoned && stopping {
                drain.drop_all(None, &turn, &mut inputs);
            }
            !abandoned || drain.has_open_exports() || drain.awaits_places()
        });
        let pace = (self.ledger.settings().interval(), is_flushing);
        self.usage.read(&mut self.drains, &self.clock, pace, failure, &mut inputs);
        let any = !inputs.is_empty();
        self.record(inputs);
        any
    }

    /// An allocation has failed, and the process is likely to abort. Only now does this thread wait.
    fn deliver_last_word(&mut self, failure: Failure) {
        let (began, deadline) = (Instant::now(), Instant::now() + DELIVERY);
        self.failure = Some(failure);
        self.drain(false, true);
        while self.awaits_places() && began.elapsed() < DELIVERY / 2 {
            std::thread::sleep(BUSY_POLL);
            self.drain(false, false);
        }
        if let Some(journal) = &self.journal {
            journal.store_observations(&self.ledger, deadline - DELIVERY / 4);
        }
        let moment = self.moment();
        if let Some(announcer) = &mut self.announcer {
            announcer.say_now(moment, deadline - DELIVERY / 8);
        }
        for destination in &self.destinations {
            destination.try_once(deadline);
        }
        self.listener.answer();
    }

    /// Notes a panic of `thread`. With `fatal`, the details of a drop, nothing will unwind: so this drops
    /// that worker's exports, or all if the thread is no worker.
    pub(super) fn note_panic(&mut self, thread: ThreadId, words: &str, fatal: Option<&Details>) {
        let is_worker = self.drains.iter().any(|drain| drain.thread == thread);
        let is_struck =
            |drain: &&mut Drain| drain.thread == thread || fatal.is_some() && !is_worker;
        let (turn, mut inputs) = (Turn::new(&self.clock, self.ledger.settings(), true), Vec::new());
        let now = self.clock.now();
        for drain in self.drains.iter_mut().filter(is_struck) {
            let note = drain.note(now, News::Panicked(words.into()));
            inputs.extend(note.filter(|note| !inputs.contains(note)));
            if fatal.is_some() {
                drain.drop_all(fatal, &turn, &mut inputs);
            }
        }
        self.record(inputs);
    }

    /// Passes this process's own inputs to every destination.
    pub(super) fn record(&mut self, mut inputs: Vec<Input>) {
        if !inputs.is_empty() {
            for destination in &self.destinations {
                destination.take(&inputs);
            }
        }
        for input in &inputs {
            match input {
                Input::Announce { run, .. } if self.own_runs.get(&run.replica) < Some(run) => {
                    self.own_runs.insert(run.replica.clone(), run.clone());
                }
                Input::Retire(run) => self.own_runs.retain(|_, live| live != run),
                _ => {}
            }
        }
        if !self.keeps_ledger {
            inputs.clear();
        }
        if let Some(event) = self.apply(inputs, None) {
            let message = format!("the ledger refused {event}");
            self.refusal.get_or_insert(Error::Refused(message));
        }
    }

    /// Applies inputs from outside, unless they could not be made durable. Heartbeats count even
    /// then, so that a death still shows.
    pub(super) fn submit(
        &mut self,
        mut inputs: Vec<Input>,
        reply: impl FnOnce(Result<Receipt, Error>) + Send + 'static,
    ) {
        match self.journal.as_ref().map_or(Ok(()), |journal| journal.check(&inputs)) {
            Ok(()) => drop(self.apply(inputs, Some(Box::new(reply)))),
            Err(error) => {
                inputs.retain(|input| matches!(input, Input::Heartbeat(_)));
                self.apply(inputs, None);
                reply(Err(error));
            }
        }
    }

    /// Describes the first event that was refused, and the limit that it met, if any.
    pub(super) fn apply(&mut self, mut inputs: Vec<Input>, reply: Option<Reply>) -> Option<String> {
        let (now, mut receipt, mut refused) = (self.time_for(&inputs), Receipt::default(), None);
        let (has_inputs, mut left_out) = (!inputs.is_empty(), BTreeSet::new());
        inputs.retain_mut(|input| {
            let before = self.ledger.state.now;
            let outcome = self.ledger.apply(now, input);
            receipt += outcome;
            match input {
                Input::Event(event)
                    if outcome.refused > 0 || outcome.limits.contains(Limit::LiveBytes) =>
                {
                    refused.get_or_insert_with(|| match outcome.limits.iter().next() {
                        Some(limit) => format!("{}: {limit}", describe(event)),
                        None => format!("{}; hydralog.anomalies says why", describe(event)),
                    });
                    // A replay of the journal takes all that is there, whatever the shares.
                    let shares = [Limit::LiveBytes, Limit::LiveEpisodes];
                    if shares.into_iter().any(|limit| outcome.limits.contains(limit)) {
                        event.details = None;
                        if outcome.accepted == 0 {
                            let (run, news) = (event.run.clone(), News::LeftOut);
                            let is_first = left_out.insert(run.clone());
                            *input =
                                Input::Note(Box::new(Note { run, process: 0, at: None, news }));
                            return is_first;
                        }
                    }
                }
                Input::Restarted | Input::ClockSet(_) => {
                    log::clock_moved(&self.ledger, before, now)
                }
                _ => {}
            }
            true
        });
        self.ledger.advance(now);
        if has_inputs {
            lock(&self.settings).clone_from(self.ledger.settings());
            self.anomaly_log.update(&self.ledger, now);
        }
        let done = reply.map(|reply| -> Done { Box::new(move |r| reply(r.map(|()| receipt))) });
        match (&self.journal, done) {
            (Some(journal), done) => journal.record(&mut self.ledger, now, inputs, done),
            (None, Some(done)) => done(Ok(())),
            (None, None) => {}
        }
        refused
    }
}

type Reply = Box<dyn FnOnce(Result<Receipt, Error>) + Send>;

/// Starts a named thread.
pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<std::thread::JoinHandle<()>, Error> {
    std::thread::Builder::new().name(name.into()).spawn(work).map_err(|_| Error::Stopped)
}
