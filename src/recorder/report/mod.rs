//! Sends this process's events to a collector, and rides out its absence in bounded memory.

#[path = "../../destinations/collector/outbox.rs"]
mod outbox;
#[path = "../../destinations/collector/transport.rs"]
mod transport;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use self::outbox::Outbox;
use self::transport::{Failure, Transport};
use super::Error;
use super::thread::Sink;
use crate::ledger::{Input, RunId};
use crate::sync::lock;

/// The first and the longest pause after a failed request.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));

/// Where and how to reach a collector. A bare URL converts into one.
#[derive(Clone)]
#[must_use]
pub struct Collector {
    url: String,
    token: Option<String>,
    root_certificate: Option<PathBuf>,
    buffer_bytes: usize,
}

impl Collector {
    /// The collector whose HTTP address is `url`, such as `https://collector.internal:6876`.
    ///
    /// The token and the root certificate default to the environment's `HYDRALOG_HTTP_TOKEN` and
    /// `HYDRALOG_ROOT_CERTIFICATE`.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            token: std::env::var("HYDRALOG_HTTP_TOKEN").ok(),
            root_certificate: std::env::var_os("HYDRALOG_ROOT_CERTIFICATE").map(PathBuf::from),
            buffer_bytes: 16 << 20,
        }
    }

    /// Sends this bearer token.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Trusts the certificates in this PEM file instead of the system's.
    pub fn root_certificate(mut self, path: impl Into<PathBuf>) -> Self {
        self.root_certificate = Some(path.into());
        self
    }

    /// How much memory ended episodes may hold while they wait to be sent. Default: 16 MiB.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.buffer_bytes = bytes;
        self
    }
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Collector").field("url", &self.url).finish_non_exhaustive()
    }
}

impl From<&str> for Collector {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<String> for Collector {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

struct State {
    outbox: Outbox,
    /// Live state on its way, which goes before anything else.
    sync: VecDeque<Input>,
    failure: Option<Failure>,
    /// A flush is waiting, so the pause after a failure should end.
    hurry: bool,
    stopped: bool,
}

impl State {
    fn is_delivered(&self) -> bool {
        self.sync.is_empty() && self.outbox.is_delivered()
    }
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

pub(super) struct Reporter(Arc<Shared>);

impl Reporter {
    pub fn start(collector: Collector) -> Result<Self, Error> {
        let transport = Transport::new(&collector)?;
        let outbox = Outbox::new(collector.buffer_bytes);
        let state =
            State { outbox, sync: VecDeque::new(), failure: None, hurry: false, stopped: false };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let sender = shared.clone();
        super::spawn("hydralog-report", move || send(&sender, &transport))?;
        Ok(Self(shared))
    }
}

/// Every request opens with heartbeats. After a failure it has nothing else, so that events go
/// only to a collector that has said whether it still knows this process.
fn send(shared: &Shared, transport: &Transport) {
    let (mut heartbeat, mut backoff) = (Duration::from_millis(250), BACKOFF.0);
    loop {
        let idle =
            |state: &State| state.is_delivered() && state.failure.is_none() && !state.stopped;
        let mut state = shared.wait_while(heartbeat, idle);
        if state.stopped {
            return;
        }
        let mut request = state.outbox.heartbeats();
        let (mut synced, mut batch) = (0, Vec::new());
        if state.failure.is_none() {
            if state.sync.is_empty() {
                state.sync = state.outbox.live_state().into();
            }
            synced = outbox::fill(&mut request, state.sync.iter().cloned());
            if synced == 0 {
                batch = state.outbox.batch(&mut request);
            }
        }
        state.hurry = false;
        drop(state);
        match transport.post(&request) {
            Ok(reply) => shared.update(|state| {
                heartbeat = Duration::from_millis(reply.heartbeat_ms.clamp(50, 5000));
                backoff = BACKOFF.0;
                state.failure = None;
                state.sync.drain(..synced);
                // The heartbeat that precedes live state is answered before that state is read.
                if reply.resync && synced == 0 {
                    state.outbox.resync = true;
                } else {
                    state.outbox.acknowledge(&batch);
                }
            }),
            Err(failure) => {
                let pause = failure.retry_after.unwrap_or(backoff);
                backoff = BACKOFF.1.min(backoff * 2).min(heartbeat);
                shared.update(|state| {
                    if state.failure.as_ref().is_none_or(|last| last.message != failure.message) {
                        tracing::warn!("{}", failure.message);
                    }
                    state.failure = Some(failure);
                });
                drop(shared.wait_while(pause, |state| !state.stopped && !state.hurry));
            }
        }
    }
}

impl Sink for Reporter {
    fn attach(&self, run: &Arc<RunId>, worker_id: u32, workers: u32) {
        self.0.update(|state| state.outbox.attach(run, worker_id, workers));
    }

    fn take(&self, inputs: &[Input]) {
        self.0.update(|state| state.outbox.take(inputs));
    }

    fn flush(&self, deadline: Instant) -> Result<(), Error> {
        self.0.update(|state| state.hurry = true);
        let hopeless =
            |state: &State| !state.hurry && state.failure.as_ref().is_some_and(|f| f.lasting);
        let limit = deadline.saturating_duration_since(Instant::now());
        let state = self.0.wait_while(limit, |state| !state.is_delivered() && !hopeless(state));
        match &state.failure {
            _ if state.is_delivered() => Ok(()),
            Some(failure) => Err(Error::Collector(failure.message.clone())),
            None => Err(Error::Collector("the collector did not take every event in time".into())),
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.0.update(|state| state.stopped = true);
    }
}
