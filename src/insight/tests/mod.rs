//! Answers from small ledgers, with no SQL.

mod findings;
mod gate;
mod memory;
mod page;
mod ready;
mod trouble;
mod usual;
mod watch;
mod why;

use std::sync::Arc;

use super::Why;
use super::history::Selection;
use super::lifecycle::Lifecycle;
use super::records::Records;
use crate::ledger::{
    Blocker, Cause, Details, EpisodeKey, Event, Frontier, Input, Ledger, Observation, Observed,
    Origin, RunId, Silence, Stage, Timestamp, Whereabouts, WorkerState,
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_micros(second * 1_000_000)
}

fn key(replica: &str, run: u64, id: &str) -> EpisodeKey {
    EpisodeKey::new(&Arc::new(RunId::new(replica, run)), id, 1)
}

/// A ledger whose runs have one worker each. Times are in seconds.
struct Scene(Ledger);

impl Scene {
    fn new() -> Self {
        Self(Ledger::keeping_all())
    }

    fn record(&mut self, key: &EpisodeKey, stage: Stage, second: i64, add: impl Fn(&mut Event)) {
        let mut event = Event::new(&key.export_id, key.dataflow_id, 0, stage, at(second));
        (event.run, event.workers) = (key.run.clone(), Some(1));
        add(&mut event);
        assert_eq!(self.0.record(at(second), &event).accepted, 1);
    }

    fn reach(&mut self, key: &EpisodeKey, stage: Stage, second: i64) {
        self.record(key, stage, second, |_| {});
    }

    fn start(&mut self, key: &EpisodeKey, name: Option<&str>, second: i64) {
        self.record(key, Stage::Installed, second, |event| event.name = name.map(Into::into));
        self.reach(key, Stage::Started, second);
    }

    fn hydrate(&mut self, key: &EpisodeKey, name: Option<&str>, from: i64, to: i64) {
        self.start(key, name, from);
        self.reach(key, Stage::Hydrated, to);
    }

    fn reach_with(&mut self, key: &EpisodeKey, stage: Stage, second: i64, details: &str) {
        let details = Details::new(&serde_json::from_str(details).unwrap());
        self.record(key, stage, second, |event| event.details = Some(details.clone()));
    }

    fn observe(&mut self, key: &EpisodeKey, second: i64, observation: Observation) {
        let (key, origin) = (key.clone(), Origin::Sender);
        let observed = Observed { key, worker_id: 0, at: at(second), observation, origin };
        self.0.apply(at(second), &Input::Observe(Box::new(observed)));
    }

    /// With no causes, nothing holds it any more.
    fn hold(&mut self, key: &EpisodeKey, causes: &[Cause], second: i64) {
        let blockers = Some(causes.iter().copied().map(Blocker::new).collect());
        self.observe(key, second, Observation { blockers, ..Default::default() });
    }

    /// Its frontier moves to `second`. If it `is_behind`, its inputs are past that already.
    fn advance(&mut self, key: &EpisodeKey, second: i64, is_behind: bool) {
        let frontier = Frontier {
            inputs_passed_at: is_behind.then(|| at(second)),
            is_caught_up: !is_behind,
            ..Frontier::new(second.to_string())
        };
        self.observe(key, second, Observation { frontier: Some(frontier), ..Default::default() });
    }

    fn fall_silent(&mut self, key: &EpisodeKey, second: i64, is_busy: bool) {
        self.be_seen(key, second, is_busy, Whereabouts::default());
    }

    fn be_seen(&mut self, key: &EpisodeKey, second: i64, is_busy: bool, whereabouts: Whereabouts) {
        let silence = Some(Silence {
            since: at(second),
            is_busy: Some(is_busy),
            whereabouts: whereabouts.into(),
        });
        let state = WorkerState { run: key.run.clone(), worker_id: 0, at: at(second), silence };
        self.0.apply(at(second), &Input::Worker(state));
    }

    fn kill(&mut self, key: &EpisodeKey, second: i64) {
        self.0.advance(at(second));
        self.0.note_alive(&key.run, at(second));
        self.0.note_killed(&key.run);
    }

    fn ask<T>(&mut self, second: i64, question: impl FnOnce(&Records) -> T) -> T {
        self.0.advance(at(second));
        question(&Records::new(&self.0.snapshot(), None))
    }

    fn why(&mut self, why: Why, second: i64) -> String {
        self.ask(second, |records| why.lines(records)).unwrap().unwrap().join("\n")
    }
}

fn lifecycle(records: &Records, key: &EpisodeKey) -> Lifecycle {
    records.lifecycles(&Selection::keys([key])).unwrap().remove(key).unwrap()
}
