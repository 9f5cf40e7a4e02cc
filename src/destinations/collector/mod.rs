//! Sends this process's events to a collector, and rides out its absence in bounded memory.

mod address;
mod conversation;
mod lookup;
mod observations;
mod outbox;
#[cfg(test)]
mod tests;
mod transport;

use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ureq::unversioned::resolver::DefaultResolver;

pub use self::address::Collector;
use self::conversation::Conversation;
use self::transport::Transport;
use crate::ledger::{Input, RunId};
use crate::recorder::{Builder, Clock, Destination, Error, Hydralog, warn};
use crate::sync::lock;

/// How long a flush waits for a goodbye alone. Without one, the run ends by its silence.
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(1);
/// A failure that may pass is warned of once it has lasted this long.
const OUTAGE: Duration = Duration::from_secs(30);
/// How many different warnings a process gives.
const WARNINGS: usize = 16;

struct State {
    conversation: Conversation,
    /// A flush is waiting, so the pause after a failure should end.
    hurry: bool,
    stopped: bool,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn wait_while(
        &self,
        limit: Duration,
        waiting: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited =
            self.changed.wait_timeout_while(lock(&self.state), limit, |state| waiting(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }
}

impl Builder {
    /// Also sends the host's events to a collector, from a background thread.
    pub fn collector(mut self, collector: impl Into<Collector>) -> Self {
        let collector = collector.into();
        self.collector =
            Some(Box::new(move |clock| Ok(Arc::new(Reporter::start(collector, clock)?))));
        self
    }
}

impl Hydralog {
    /// Sends events to a collector instead, such as `http://127.0.0.1:6876`.
    pub fn to_collector(collector: impl Into<Collector>) -> Result<Self, Error> {
        Self::builder().collector(collector).keep_ledger(false).start()
    }
}

struct Reporter(Arc<Shared>);

impl Reporter {
    fn start(collector: Collector, clock: Clock) -> Result<Self, Error> {
        let transport = Transport::new(&collector, DefaultResolver::default())?;
        let conversation = Conversation::new(collector.buffer_bytes);
        let state = State { conversation, hurry: false, stopped: false };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let sender = shared.clone();
        crate::recorder::spawn("hydralog-report", move || send(&sender, &transport, clock))?;
        Ok(Self(shared))
    }

    /// Asks for a request at once, and waits until `is_done`, or a failure that `is_final`.
    fn hurry(
        &self,
        deadline: Instant,
        is_done: fn(&Conversation) -> bool,
        is_final: fn(bool) -> bool,
    ) -> MutexGuard<'_, State> {
        self.0.update(|state| state.hurry = true);
        self.0.wait_while(deadline.saturating_duration_since(Instant::now()), |state| {
            let failure = state.conversation.failure.as_ref().filter(|_| !state.hurry);
            !is_done(&state.conversation)
                && !failure.is_some_and(|failure| is_final(failure.lasting))
        })
    }
}

fn send(shared: &Shared, transport: &Transport, clock: Clock) {
    let (mut warned, mut last_failure) = (HashSet::new(), None);
    let mut succeeded_at = Instant::now();
    let mut warn_once = |message: &String| {
        if warned.len() < WARNINGS && warned.insert(message.clone()) {
            warn(message);
        }
    };
    loop {
        let heartbeat = lock(&shared.state).conversation.heartbeat;
        let mut state = shared.wait_while(heartbeat, |State { conversation, stopped, .. }| {
            conversation.is_idle() && conversation.failure.is_none() && !stopped
        });
        if state.stopped {
            return;
        }
        let (request, was_hurried) = (state.conversation.request(clock.now()), state.hurry);
        drop(state);
        let (outcome, mut pause) = (transport.post(request.body()), Duration::ZERO);
        match &outcome {
            Ok(reply) => {
                succeeded_at = Instant::now();
                for warning in &reply.warnings {
                    warn_once(warning);
                }
            }
            Err(failure) if failure.is_too_large => {}
            Err(failure)
                if failure.lasting || failure.is_suspect || succeeded_at.elapsed() > OUTAGE =>
            {
                warn_once(&failure.message)
            }
            Err(failure) if last_failure.as_ref() == Some(&failure.message) => {}
            Err(failure) => tracing::warn!("{}", crate::insight::printable(&failure.message)),
        }
        last_failure = outcome.as_ref().err().map(|failure| failure.message.clone());
        shared.update(|state| {
            state.hurry &= !was_hurried;
            match outcome {
                Ok(reply) => state.conversation.succeeded(&request, &reply),
                Err(failure) => pause = state.conversation.failed(&request, failure),
            }
        });
        drop(shared.wait_while(pause, |state| !state.stopped && !state.hurry));
    }
}

impl Destination for Reporter {
    fn attach(&self, run: &Arc<RunId>, worker_id: u32, workers: u32) {
        self.0.update(|state| state.conversation.outbox.attach(run, worker_id, workers));
    }

    fn take(&self, inputs: &[Input]) {
        self.0.update(|state| state.conversation.outbox.take(inputs));
    }

    fn flush(&self, deadline: Instant) -> Result<(), Error> {
        let state = self.hurry(deadline, Conversation::is_delivered, |lasting| lasting);
        if !state.conversation.is_delivered() {
            let why = state.conversation.failure.as_ref().map(|failure| failure.message.clone());
            return Err(Error::Collector(
                why.unwrap_or("the collector did not take every event in time".into()),
            ));
        }
        drop(state);
        let deadline = deadline.min(Instant::now() + GOODBYE_TIMEOUT);
        let state = self.hurry(deadline, Conversation::is_idle, |_| true);
        state.conversation.complaint().map_or(Ok(()), |why| Err(Error::Collector(why)))
    }

    fn try_once(&self, deadline: Instant) {
        drop(self.hurry(deadline, Conversation::is_delivered, |_| true));
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.0.update(|state| state.stopped = true);
    }
}
