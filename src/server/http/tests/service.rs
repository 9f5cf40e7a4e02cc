//! A service and its collector, with default settings, for half an hour of virtual time.

use serde_json::{Value, json};

use crate::events::protocol;
use crate::ledger::{Input, Ledger, RunId, Timestamp};
use crate::server::http::metrics;

pub const MINUTES: i64 = 30;
/// The second at which it all begins.
const START: i64 = 1_800_000_000;

pub struct Service {
    pub ledger: Ledger,
    /// `/metrics` at each minute so far.
    pub scrapes: Vec<String>,
    /// Seconds since the start.
    pub now: i64,
    /// The run that lines are sent for.
    pub run: u64,
    /// The runs that send heartbeats.
    pub alive: Vec<u64>,
    pub shed: u64,
    /// The dataflows of the present run, by their ids.
    exports: Vec<String>,
}

impl Service {
    /// Its first run has started.
    pub fn new() -> Self {
        let (ledger, scrapes, alive, exports) = Default::default();
        let mut service = Self { ledger, scrapes, now: 0, run: 0, alive, shed: 0, exports };
        service.restart();
        service
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_micros((START + self.now) * 1_000_000)
    }

    /// Sends a line of the present run, with these members.
    pub fn post(&mut self, event: &str, members: Value) {
        let mut line = json!({"event": event, "replica": "api", "run": self.run, "worker_id": 0});
        line["occurred_at"] = json!(self.time());
        line.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        for input in protocol::read(&line.to_string()).unwrap() {
            self.ledger.apply(self.time(), &input);
        }
    }

    /// Kills the run, if it is alive, and starts the next.
    pub fn restart(&mut self) {
        (self.run, self.exports) = (self.run + 1, Vec::new());
        self.alive = vec![self.run];
        self.post("heartbeat", json!({}));
    }

    /// Sends each of `events` for the export `id`, which `installed` makes.
    pub fn report(&mut self, id: &str, events: &[&str], mut members: Value) {
        if events.contains(&"installed") {
            self.exports.push(id.into());
            members["name"] = json!(id.split_once('#').map(|(name, _)| name));
        }
        members["dataflow_id"] = json!(self.exports.iter().position(|known| known == id));
        (members["export_id"], members["workers"]) = (json!(id), json!(1));
        for event in events {
            self.post(event, members.clone());
        }
    }

    pub fn begin(&mut self, id: &str) {
        self.report(id, &["installed", "started"], json!({}));
    }

    pub fn build(&mut self, id: &str) {
        self.report(id, &["installed", "started", "hydrated"], json!({}));
    }

    /// Its frontier stands at 7, held for `cause`. If it `is_behind`, its inputs have passed that.
    pub fn stand(&mut self, id: &str, cause: &str, is_behind: bool) {
        let passed = is_behind.then(|| self.time());
        let frontier = json!({"time": "7", "inputs_passed_at": passed, "is_caught_up": !is_behind});
        self.report(
            id,
            &["observation"],
            json!({"frontier": frontier, "blockers": [{"cause": cause}]}),
        );
    }

    /// Drops every export, and says goodbye.
    pub fn exit(&mut self) {
        for id in self.exports.clone() {
            self.report(&id, &["dropped"], json!({}));
        }
        self.post("heartbeat", json!({"goodbye": true}));
        self.alive.clear();
    }

    pub fn retire(&mut self) {
        self.ledger.apply(self.time(), &Input::Dismiss(RunId::new("api", self.run).into()));
    }

    /// Lets time pass, but not beyond the end.
    pub fn wait(&mut self, seconds: i64) {
        for _ in 0..seconds.min(60 * MINUTES - self.now) {
            self.scrape();
            self.now += 1;
            self.ledger.advance(self.time());
            for run in self.alive.clone() {
                self.post("heartbeat", json!({"run": run, "shed": self.shed}));
            }
        }
        self.scrape();
    }

    fn scrape(&mut self) {
        if self.now == 60 * self.scrapes.len() as i64 {
            self.scrapes.extend(metrics::encode(self.ledger.snapshot()));
        }
    }

    pub fn is_over(&self) -> bool {
        self.now == 60 * MINUTES
    }
}
