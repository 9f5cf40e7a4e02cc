//! Decides what to send the collector next, and what its answer means. It has no clock, thread or
//! socket, so a test can run it on virtual time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::outbox::{self, Outbox};
use crate::events::protocol::{self, Reply};
use crate::ledger::{Input, RunId, Timestamp};

/// A request stops growing at about this many bytes.
const REQUEST_BYTES: usize = 1 << 20;
/// Bounds on the pause after a failed request, and between heartbeats.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Why a request was not taken.
#[derive(Clone, Debug, Default)]
pub(super) struct Failure {
    pub message: String,
    /// Trying again will not help until a person changes something.
    pub lasting: bool,
    /// It may pass, but is more likely a mistake.
    pub is_suspect: bool,
    pub is_too_large: bool,
    pub retry_after: Option<Duration>,
}

/// One request, and what its success settles.
#[derive(Debug, Default)]
pub(super) struct Request {
    inputs: Vec<Input>,
    /// How many of them are live state.
    synced: usize,
    batch: Vec<(u64, usize)>,
    goodbyes: Vec<Arc<RunId>>,
}

impl Request {
    pub fn body(&self) -> String {
        let mut body = String::new();
        for input in &self.inputs {
            protocol::write(input, &mut body);
        }
        body
    }

    fn events(&self) -> usize {
        self.inputs.iter().filter(|input| matches!(input, Input::Event(_))).count()
    }
}

#[derive(Debug)]
pub(super) struct Conversation {
    pub outbox: Outbox,
    /// Live state on its way, which goes before anything else.
    sync: VecDeque<Input>,
    /// Why the last request failed, if it did.
    pub failure: Option<Failure>,
    /// The longest wait between requests.
    pub heartbeat: Duration,
    backoff: Duration,
    /// Which start of the collector last answered.
    instance: Option<u64>,
    /// The size of the next request.
    pub request_bytes: usize,
    /// The most that this may grow back to.
    pub max_request_bytes: usize,
    /// How many events will never be taken.
    refused: u64,
    latest_refusal: String,
}

impl Conversation {
    pub fn new(buffer_bytes: usize) -> Self {
        Self {
            outbox: Outbox::new(buffer_bytes),
            sync: VecDeque::new(),
            failure: None,
            heartbeat: Duration::from_millis(250),
            backoff: SHORTEST_PAUSE,
            instance: None,
            request_bytes: REQUEST_BYTES,
            max_request_bytes: REQUEST_BYTES,
            refused: 0,
            latest_refusal: String::new(),
        }
    }

    /// Whether every event has had its answer.
    pub fn is_delivered(&self) -> bool {
        self.sync.is_empty() && self.outbox.is_delivered()
    }

    /// Whether there is nothing to send but heartbeats.
    pub fn is_idle(&self) -> bool {
        self.is_delivered() && !self.outbox.owes_goodbye()
    }

    /// What the collector does not have, and never will.
    pub fn complaint(&self) -> Option<String> {
        let (count, why) = (self.refused, &self.latest_refusal);
        let refused = (count > 0).then(|| format!("the collector refused {count} events: {why}"));
        let all: Vec<_> = refused.into_iter().chain(self.outbox.complaints()).collect();
        (!all.is_empty()).then(|| all.join("; "))
    }

    /// Every request opens with heartbeats. After a failure it has no events, so that those go only
    /// to a collector that has said whether it still knows this process.
    pub fn request(&mut self, now: Timestamp) -> Request {
        let mut request = Request { inputs: self.outbox.heartbeats(now), ..Request::default() };
        let (inputs, bytes) = (&mut request.inputs, self.request_bytes);
        if self.is_delivered() {
            request.goodbyes = self.outbox.goodbyes(inputs);
        } else if self.failure.is_none() {
            if self.sync.is_empty() {
                self.sync = self.outbox.live_state(now).into();
            }
            request.synced = outbox::fill(inputs, self.sync.iter().cloned(), bytes);
            if request.synced == 0 {
                request.batch = self.outbox.batch(inputs, bytes);
                inputs.extend(self.outbox.observe(now, bytes, &mut request.batch));
            }
        }
        let has_backlog =
            request.synced < self.sync.len() || !self.outbox.is_delivered_with(&request.batch);
        for input in &mut request.inputs {
            if let Input::Heartbeat(heartbeat) = input {
                heartbeat.has_backlog = has_backlog;
            }
        }
        request
    }

    pub fn succeeded(&mut self, request: &Request, reply: &Reply) {
        self.heartbeat =
            Duration::from_millis(reply.heartbeat_ms).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.failure = None;
        self.outbox.forget(&request.goodbyes);
        let is_another =
            self.instance.replace(reply.instance).is_some_and(|last| last != reply.instance);
        if is_another || reply.resync {
            self.outbox.observations.resend();
        }
        // The heartbeat that precedes live state is answered before that state is read.
        if reply.resync && request.synced == 0 {
            return self.outbox.ask_for_resync();
        }
        self.settle(request);
        if reply.refused > 0 {
            let why = reply.warnings.last().map_or("its hydralog.anomalies says why", |why| why);
            self.refused += reply.refused;
            self.latest_refusal = why.into();
        }
        // A heartbeat that gets through says nothing of the events that did not.
        if request.events() > 0 || self.is_delivered() {
            self.backoff = SHORTEST_PAUSE;
            self.request_bytes = self.max_request_bytes.min(2 * self.request_bytes);
        }
    }

    /// Says how long to wait before the next request.
    pub fn failed(&mut self, request: &Request, failure: Failure) -> Duration {
        let is_observation =
            |input: &Input| matches!(input, Input::Observe(_) | Input::Worker(_) | Input::Note(_));
        if request.inputs.iter().any(is_observation) {
            self.request_bytes = self.request_bytes.div_ceil(2);
            if failure.is_too_large && request.events() <= 1 {
                // Events matter more, so these observations are given up, and the rest is tried alone.
                let ended: Vec<_> =
                    request.batch.iter().copied().filter(|_| request.events() == 0).collect();
                self.outbox.acknowledge(&ended);
                return Duration::ZERO;
            }
            self.outbox.observations.resend();
        }
        let (events, half) = (request.events(), outbox::size_of_all(&request.inputs) / 2);
        if events > 0 {
            // A proxy may also refuse a large request by hanging up.
            self.request_bytes = half.max(1);
        }
        if failure.is_too_large && events > 0 {
            self.max_request_bytes = half.max(1);
            if events == 1 {
                self.give_up(request, failure.message);
            }
            return Duration::ZERO;
        }
        let pause = failure.retry_after.unwrap_or_default().max(self.backoff);
        self.backoff = self.heartbeat.min(2 * self.backoff);
        self.failure = Some(failure);
        pause
    }

    fn settle(&mut self, request: &Request) {
        self.sync.drain(..request.synced);
        self.outbox.acknowledge(&request.batch);
    }

    /// Drops the request's one event. The marks of live state around it still have to go.
    fn give_up(&mut self, request: &Request, why: String) {
        let event =
            self.sync.iter().take(request.synced).position(|i| matches!(i, Input::Event(_)));
        if let Some(at) = event {
            self.sync.remove(at);
        }
        self.outbox.acknowledge(&request.batch);
        for input in &request.inputs {
            if let Input::Event(event) = input {
                self.outbox.note_left_out(&event.run);
            }
        }
        self.refused += 1;
        self.latest_refusal = why;
    }
}
